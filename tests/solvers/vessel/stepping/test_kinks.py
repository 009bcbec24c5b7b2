import math

import pytest
from benchmarks.kinks import outcome
from vessels import advanced, isomer, moles, reaction, vessel, with_isomers

SOLID = isomer(phase="solid", molar_volume=1e-5)


@pytest.mark.parametrize("speed", [1e3, 1e12])
def test_a_solid_runs_out_beside_a_slow_reaction(speed):
    rows = {"slow": reaction("A => C", 0.1), "burn": reaction("S => B", speed, surface=1)}
    substances = {"S": SOLID} | {name: isomer() for name in "ABC"}
    given = {"charge": {"A": 1, "S": 0.5}, "isothermal": True, "metastable": True}
    found = moles(advanced(vessel(substances=substances, reactions=rows, **given), 3))
    expected = {"A": math.exp(-0.9), "B": 0.5, "C": -math.expm1(-0.9), "S": 0}
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-11)


def test_rivals_of_order_zero_share_what_runs_out():
    rows = {
        "one": reaction("A => B", 1e9, orders={"A": 0}),
        "other": reaction("A => C", 3e9, orders={"A": 0}),
    }
    found = moles(advanced(with_isomers("ABC", charge={"A": 1}, reactions=rows), 2))
    assert found == pytest.approx({"A": 0, "B": 0.25, "C": 0.75}, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("order", [0.25, 0.5])
def test_a_fractional_order_burns_out_on_time(order):
    """c^(1 − order) falls in a straight line, to 0 at 2.5 s."""
    rows = {"r": reaction("A => B", 0.4 / (1 - order), orders={"A": order})}
    burning = with_isomers("AB", charge={"A": 1}, reactions=rows, volume=1, tick_seconds=1)
    for left in (0.6, 0.2, 0, 0):
        expected = pytest.approx(left ** (1 / (1 - order)), rel=1e-5, abs=1e-11)
        assert moles(advanced(burning))["A"] == expected


@pytest.mark.parametrize("seed", [1, 4, 155, 378])
def test_a_harsh_vessel_agrees_with_scipy(seed):
    """In the last two, a solid that is absent must not form while a stage overdraws another."""
    assert outcome(seed) == ("agreed", "")
