"""Transport and storage from a table of species."""

from pathlib import Path

import numpy as np
import pytest

import wardian


def run(table):
    Path("species.csv").write_text(table, encoding="utf-8")
    network = {"parameters": {"speed": 2}, "species": {"file": "species.csv"}}
    clock, grid = {"unit": "d", "tick": 1, "end": 0}, {"nx": 4}
    walls = {"boundary": {"west": {"value": 1}}}
    scenario = {"clock": clock, "grid": grid, "processes": ["network"], "network": network | walls}
    return wardian.run(scenario).isel(tick=0, species=0)


@pytest.mark.parametrize(
    "table",
    [
        "name,initial,porosity,retardation,diffusion,drift_x\nA,0.5,0.25,1 + x,6/speed,speed\n",
        "name;initial;porosity;retardation;diffusion;drift_x\nA;0,5;0,25;1 + x;0,125 m2/h;2\n",
        "name,initial,porosity,retardation,diffusion,drift_x\n,,,,m2/h,cm/d\n"
        "A,0.5,0.25,1 + x,0.125,200\n",
    ],
)
def test_a_table_gives_storage_and_transport_as_numbers_or_expressions(table):
    start = run(table)
    np.testing.assert_allclose(start.network_amount, 0.5 * 0.25 * 12)
    inflow = 0.25 * (2 * 1 + 3 * (1 - 0.5) / 0.5)
    np.testing.assert_allclose(start.network_boundary_flow.sel(side="west"), inflow)


@pytest.mark.parametrize("cell", ["speed", "2 m/d"])
def test_a_unit_below_the_header_needs_plain_numbers(cell):
    with pytest.raises(wardian.InputError, match=f"line 3, column 'drift_x' holds '{cell}'"):
        run(f"name,drift_x\n,cm/d\nA,{cell}\n")
