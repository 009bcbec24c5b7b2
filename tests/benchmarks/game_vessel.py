"""Many vessels in a game's frame: a rack against as many lone vessels."""

import numpy as np
from vessels import reaction

from benchmarks.timing import Result, best_seconds
from wardian.solvers.vessel import Rack, Vessel, VesselConfig

COUNT, FRAMES = 1000, 20


def rack_of_vessels():
    rows = {"split": reaction("N2O4 <=> 2 NO2", 2e-5)}
    cheap = {"reactions": rows, "integrator": "auto"}
    moles, kelvin = np.linspace(0.02, 0.06, COUNT), np.linspace(300, 340, COUNT)

    def build_rack(keys=cheap):
        config = VesselConfig(**keys)
        return Rack(config, COUNT, charge={"N2O4": moles}, temperature=kelvin)

    def build_lone():
        return [
            Vessel(VesselConfig(**cheap, charge={"N2O4": n}, temperature=t))
            for n, t in zip(moles.tolist(), kelvin.tolist(), strict=True)
        ]

    seconds = best_seconds({"rack": build_rack, "lone": build_lone}, rounds=2)
    detail = f"{seconds['rack']:.3f} against {seconds['lone']:.2f} s"
    ratio = seconds["lone"] / seconds["rack"]
    yield Result(f"building a rack of {COUNT}", "lone vessels", ratio, "0.1 s", detail)

    rack, handled, lone = build_rack(), build_rack(), build_lone()
    assert len(list(handled)) == COUNT

    def frames_of(rack):
        for _ in range(FRAMES):
            rack.advance()
            rack.read("temperature")

    def frames_of_lone():
        for _ in range(FRAMES):
            for vessel in lone:
                vessel.advance()
                vessel.read("temperature")

    racks = {"a rack": rack, "a rack whose members have all been handled": handled}
    work = {name: lambda each=each: frames_of(each) for name, each in racks.items()}
    implicit = build_rack({"reactions": rows})
    work |= {"lone": frames_of_lone, "implicit": lambda: frames_of(implicit)}
    seconds = best_seconds(work, rounds=15)
    ours, theirs = (seconds[key] / FRAMES * 1e3 for key in ("a rack", "implicit"))
    detail = f"{ours:.2f} against {theirs:.2f} ms"
    yield Result(f"a tick of {COUNT} under `auto`", "`implicit`", theirs / ours, "", detail)
    for (name, each), target in zip(racks.items(), ("1 ms", ""), strict=True):
        assert each.read("temperature").tolist() == [v.read("temperature") for v in lone]
        ours, theirs = (seconds[key] / FRAMES * 1e3 for key in (name, "lone"))
        detail = f"{ours:.2f} against {theirs:.2f} ms"
        work = f"a tick of {COUNT} and their temperatures, in {name}"
        yield Result(work, "lone vessels", theirs / ours, target, detail)


BENCHMARKS = [rack_of_vessels]
