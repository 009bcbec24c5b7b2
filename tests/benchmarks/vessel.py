import numpy as np
from references.cantera_twin import fill, gas_like, moles_in, reactor_for
from vessels import reaction, vessel

from benchmarks.timing import Result, best_seconds


def vessel_tick_against_cantera():
    ticks, rows = 5000, {"split": reaction("N2O4 <=> 2 NO2", 2e-5)}
    ours = vessel(charge={"N2O4": 0.04}, reactions=rows)
    start, gas = {name: array.copy() for name, array in ours.state().items()}, gas_like(ours)

    def in_one_call():
        ours.restore(start)
        ours.advance(ticks)

    def tick_by_tick():
        ours.restore(start)
        for _ in range(ticks):
            ours.advance()
            ours.read("temperature"), ours.read("moles")

    def cantera():
        fill(gas, 298.15, {"N2O4": 0.04}, 1e-3)
        network = reactor_for(gas, rtol=1e-4, atol=1e-12)
        for tick in range(1, ticks + 1):
            network.advance(3.0 * tick)
            _ = gas.T, gas.concentrations

    seconds = best_seconds(
        {"one call": in_one_call, "read every tick": tick_by_tick, "cantera": cantera}
    )
    np.testing.assert_allclose(ours.read("moles"), moles_in(gas, ["N2O4", "NO2"], 1e-3), rtol=1e-3)
    for way, target in ("one call", "≥ 3"), ("read every tick", "≥ 1"):
        detail = (
            f"{seconds[way] / ticks * 1e6:.2f} against {seconds['cantera'] / ticks * 1e6:.2f} µs"
        )
        ratio = seconds["cantera"] / seconds[way]
        yield Result(
            f"explicit vessel tick, {way}", "Cantera, read every tick", ratio, target, detail
        )


BENCHMARKS = [vessel_tick_against_cantera]
