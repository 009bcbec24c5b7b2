from pathlib import Path

import numpy as np
import pytest

import wardian
from wardian import InputError, WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.contract.samples import Samples
from wardian.solvers.surface import Surface, SurfaceConfig

STILL = {"diffusion": 0, "decay": 0, "scheme": "upwind", "boundary": "closed"}


def strip(cells=4, **settings):
    return Surface(SurfaceConfig(**STILL | settings), Grid(nx=cells, nz=1))


def history(process, ticks):
    rows = []
    for _ in range(ticks):
        process.advance()
        rows.append(process.read("concentration")[0].tolist())
    return rows


@pytest.mark.filterwarnings("ignore:.*upwinding")
def test_a_deposit_first_moves_in_the_next_tick():
    process = strip(3, wind={"x": 0.5}, deposits={"a": {"at": [0, 0], "amount": 1, "stop": 1}})
    assert history(process, 2) == [[1, 0, 0], [0.5, 0.5, 0]]


def test_capacity_limits_only_new_deposits():
    process = strip(3, initial=[[6, 4.875, 0]])
    added = process.deposit([[0, 0], [1, 0], [1, 0], [2, 0]], capacity=5)
    assert added.tolist() == [0, 0.125, 0, 0.25]
    assert history(process, 1) == [[6, 5, 0.25]]
    assert process.budgets()["mass"].flows["deposited"] == 0.375


def test_start_stop_and_every():
    row = {"at": [0, 0], "amount": 1, "start": 2, "stop": 8, "every": 3}
    totals = [cells[0] for cells in history(strip(deposits={"a": row}), 11)]
    assert totals == [0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3]


def test_carriers_are_evenly_spaced_and_start_again_at_the_end():
    row = {"path": [[0.5, 0], [2.5, 0], [6.5, 0]], "speed": 0.5, "carriers": 2, "amount": 1}
    rows = history(strip(7, deposits={"a": row}, tick_duration=2), 4)
    drops = [np.flatnonzero(gain).tolist() for gain in np.diff(rows, axis=0, prepend=0)]
    assert drops == [[1, 4], [2, 5], [0, 3], [1, 4]]


def test_positions_map_to_cells_and_clamping_warns_once():
    grid = Grid(nx=40, nz=26, spacing=0.5, origin={"x": -10, "z": -6.5})
    process = Surface(SurfaceConfig(**STILL), grid)
    process.deposit([[-10, -6.5], [0, 0], [-0.01, 6.49]])
    with pytest.warns(WardianWarning, match="outside the grid"):
        process.deposit([1e300, -99])
    process.deposit([1e300, -99])
    cells = np.argwhere(process.read("concentration")).tolist()
    assert cells == [[0, 0], [0, 39], [13, 20], [25, 19]]


def test_a_stray_drop_warns_only_once_it_falls():
    process = strip(deposits={"a": {"path": [[9, 0], [10, 0]], "speed": 0, "start": 4}})
    history(process, 3)
    with pytest.warns(WardianWarning, match="outside the grid"):
        process.advance()


@pytest.mark.parametrize(
    "arguments",
    [([[0, np.nan]],), ([1, 2, 3],), ([[0, 0]], -1), ([[0, 0]], [1, 2]), ([[0, 0]], 1, np.nan)],
)
def test_a_bad_deposit_changes_nothing(arguments):
    process = strip()
    with pytest.raises(InputError):
        process.deposit(*arguments)
    assert not process.read("concentration").any()


def run_log(text):
    Path("drops.csv").write_text(text)
    block = STILL | {"deposits": {"ants": {"file": "drops.csv"}}}
    grid = {"nx": 2, "nz": 1}
    return wardian.run({"ticks": 2, "grid": grid, "processes": ["surface"], "surface": block})


def test_a_log_drops_at_its_ticks_in_any_order_of_lines():
    lines = ["2,1.5,0.5,", "1,0.5,0.5,0.1", "1,0.5,0.5,0.2", "1,0.5,0.5,0.3", "7,0.5,0.5,1"]
    result = run_log("\n".join(["tick,x,z,amount", *lines]))
    expected = np.array([[0, 0], [0.6, 0], [0.6, 0.25]])
    assert result.surface_concentration.values[:, 0] == pytest.approx(expected)
    assert run_log("\n".join(["tick,x,z,amount", *lines[::-1]])).state_digest == result.state_digest


def test_a_log_at_tick_zero_is_refused_rather_than_lost():
    with pytest.raises(InputError, match="line 3, column 'tick' holds 0"):
        run_log("tick,x,z\n1,0,0\n0,0,0\n")


@pytest.mark.parametrize("scheme", ["upwind", "limited"])
@pytest.mark.parametrize("boundary, threads", [("open", 1), ("periodic", 1), ("periodic", 3)])
@pytest.mark.parametrize("speeds", [[0.4], [0.1, -2.5, 0.0, 0.9]])
def test_a_batch_with_drops_equals_a_script_that_drops_tick_by_tick(
    scheme, boundary, threads, speeds
):
    places = [[0.5, 0.5], [0.5, 0.5], [3.5, 4.5], [10.5, 8.5]]
    wind = {"ticks": list(range(1, len(speeds) + 1)), "values": speeds, "period": len(speeds)}
    shared = {"scheme": scheme, "boundary": boundary, "diffusion": 1.2, "decay": 0.01}
    shared["wind"], grid = {"x": 0.2, "z": wind}, Grid(nx=11, nz=9)
    rows = {f"p{n}": {"at": at, "amount": 0.3, "capacity": 0.5} for n, at in enumerate(places)}
    batched = Surface(SurfaceConfig(**shared, deposits=rows), grid, Context(threads=threads))
    samples = batched.samples["concentration"] = Samples(np.arange(99), np.zeros((40, 99)), 1)
    batched.advance(40)
    scripted = Surface(SurfaceConfig(**shared), grid)
    for sampled in samples.values:
        scripted.advance(1)
        scripted.deposit(places, 0.3, 0.5)
        assert sampled.tolist() == scripted.arrays()["concentration"].ravel().tolist()
    np.testing.assert_equal(dict(batched.arrays()), dict(scripted.arrays()))
