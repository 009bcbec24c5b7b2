import shutil
from contextlib import nullcontext
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import wardian
from wardian import WardianWarning
from wardian.pipeline.run.resume import resume
from wardian.pipeline.run.verify import verify
from wardian.solvers.surface import Surface
from wardian.solvers.transfer import Transfer
from wardian.solvers.vessel import Vessel

RESULT = Path("result.nc")
RELEASED = Path(__file__).parents[1] / "dataset/formats/1"
SCENARIO = {
    "ticks": 4,
    "output": {"every": 2},
    "grid": {"nx": 3, "nz": 3},
    "processes": ["surface", "transfer", "surface_b", "surface_apart"],
    "surface": {"initial": 1, "decay": 0.1},
    "surface_apart": {"initial": 1, "decay": 0.1},
    "transfer": {"from": "surface", "to": "surface_b", "rate": 0.1},
}


def quietly(*_):
    return nullcontext(lambda _: None)


def revise(patch, solver, tolerance=1e-6):
    patch.setattr(solver, "revision", solver.revision + 1)
    patch.setattr(solver, "revision_tolerance", tolerance)
    patch.setattr(solver, "corrections", {solver.revision: "the rate was too low"})


def write_with_rate(share):
    """The file of a transfer that ran faster by a share than its config says."""
    rate = 0.1 * (1 + share)
    wardian.run(SCENARIO, [f"transfer.rate={rate!r}"], RESULT).close()
    with netCDF4.Dataset(RESULT, "a") as file:
        file.config = file.config.replace(repr(rate), "0.1")


def scale(name, index, share):
    with netCDF4.Dataset(RESULT, "a") as file:
        file[name][index] *= 1 + share


def test_at_equal_revisions_the_bits_are_demanded():
    write_with_rate(1e-12)
    verdict = verify(RESULT, quietly)
    assert (bool(verdict.difference), verdict.exact, verdict.notes) == (True, True, ())


def test_across_revisions_the_tolerance_holds_for_the_block_and_those_coupled(command, monkeypatch):
    write_with_rate(1e-7)
    revise(monkeypatch, Transfer)
    done = command("verify", RESULT)
    assert done.status == 0
    said = " ".join((done.out + done.err).split())
    assert (
        "transfer has gone from revision 2 to 3, so it was compared within a relative 1e-06" in said
    )
    assert "surface_b is coupled" in said
    assert "surface_apart" not in said
    assert "bit for bit" not in said


def test_past_the_tolerance_the_correction_is_named(monkeypatch):
    write_with_rate(1e-5)
    revise(monkeypatch, Transfer)
    verdict = verify(RESULT, quietly)
    assert verdict.difference
    assert "Revision 3 of transfer: the rate was too low." in verdict.notes


@pytest.mark.parametrize(
    "name, index, share",
    [
        ("surface_apart_concentration", (1, 1, 1), 1e-15),
        ("budget_stock", (1, -1), 1e-15),
        ("budget_stock", (1, 0), 1e-5),
        ("surface_b_concentration", (2, 1, 1), np.nan),
        ("restart/surface_apart__concentration", (1, 1), 1e-15),
        ("restart/surface__concentration", (1, 1), 1e-15),
    ],
)
def test_a_revision_excuses_neither_other_blocks_nor_damage(monkeypatch, name, index, share):
    write_with_rate(1e-7)
    scale(name, index, share)
    revise(monkeypatch, Transfer)
    assert name.partition("/")[0] in verify(RESULT, quietly).difference


def test_a_revision_does_not_excuse_another_verdict_of_the_audit(monkeypatch):
    write_with_rate(0)
    with netCDF4.Dataset(RESULT, "a") as file:
        file.conservation_status = "failed"
    revise(monkeypatch, Transfer)
    assert "conservation_status" in verify(RESULT, quietly).difference


def test_another_method_for_the_vessel_verifies_but_a_wrong_trace_does_not(monkeypatch):
    wardian.run("dimer", ["ticks=20"], RESULT).close()
    revise(monkeypatch, Vessel)
    with netCDF4.Dataset(RESULT, "a") as file:
        file["vessel_substeps"][3] += 1
        file["vessel_mass_drift"][3] = 3e-16
        file["budget_residual"][3] = 1e-17
        file["vessel_moles"][:] *= 1 + 1e-8
    verdict = verify(RESULT, quietly)
    assert verdict.difference is None
    assert "vessel_substeps, vessel_mass_drift" in verdict.notes[-1]
    smallest = int(xr.load_dataset(RESULT).vessel_moles.max("tick").argmin("substance"))
    scale("vessel_moles", (slice(None), smallest), 1.5e-6)
    assert "vessel_moles" in verify(RESULT, quietly).difference


def test_resuming_across_revisions_upgrades_the_state_and_is_never_forgotten(monkeypatch):
    write_with_rate(0)
    revise(monkeypatch, Transfer)
    upgraded = []
    monkeypatch.setattr(Transfer, "upgrade", lambda _, state, old: upgraded.append(old) or state)
    with pytest.warns(WardianWarning, match="revision 2 to 3.* at tick 4.* rate was too low"):
        resume(RESULT, 6, quietly)
    resume(RESULT, 8, quietly)
    result = xr.load_dataset(RESULT)
    assert upgraded == [2]
    assert result.history.count("(transfer has gone from revision 2 to 3)") == 1
    assert (result.transfer_revision, result.earlier_revisions) == (3, '{"transfer": 2}')
    verdict = verify(RESULT, quietly)
    assert (verdict.difference, verdict.exact) == (None, False)


def test_a_run_that_starts_again_has_one_revision(monkeypatch):
    write_with_rate(0)
    scale("restart/surface__concentration", (0, 0), 1)
    revise(monkeypatch, Surface)
    monkeypatch.setattr(Surface, "upgrade", None)
    with pytest.warns(WardianWarning, match="starts again"):
        resume(RESULT, 6, quietly)
    verdict = verify(RESULT, quietly)
    assert (verdict.difference, verdict.exact) == (None, True)


@pytest.mark.parametrize("action", [["verify"], ["resume", "ticks=6"]])
def test_a_file_of_a_newer_revision_is_refused_and_left_alone(command, monkeypatch, action):
    with monkeypatch.context() as patch:
        revise(patch, Surface)
        write_with_rate(0)
    before = RESULT.read_bytes()
    done = command(action[0], RESULT, *action[1:])
    assert (done.status, RESULT.read_bytes()) == (2, before)
    assert "upgrade" in done.err


@pytest.mark.filterwarnings("ignore:surface.supply. the file ends at tick 3")
def test_files_of_format_1_have_revision_1(monkeypatch):
    shutil.copytree(RELEASED, "files")
    revise(monkeypatch, Surface)
    verdict = verify(Path("files/finished/result.nc"), quietly)
    assert (verdict.difference, verdict.exact) == (None, False)
    with pytest.warns(WardianWarning, match="has gone from revision 1") as caught:
        assert resume(Path("files/killed/result.nc"), None, quietly)[0].status == "complete"
    assert any("surface has gone from revision 1" in str(each.message) for each in caught)


@pytest.mark.parametrize(("share", "differs"), [(1e-3, False), (1e6, True)])
def test_what_a_tab_holds_is_judged_by_what_passed_through_it(monkeypatch, share, differs):
    pool = {"resources": {"water": {"initial": 1}}}
    transfer = {"from": "surface", "to": "pool", "rate": 0.5}
    blocks = {"surface": {"initial": 7}, "transfer": transfer, "pool": pool}
    scenario = {"ticks": 2, "grid": SCENARIO["grid"], "processes": [*blocks], **blocks}
    with wardian.run(scenario, ["stepping=fixed"], RESULT) as result:
        tab = result.budget.values.tolist().index("transfer_mass")
    scale("budget_stock", (-1, tab), share)
    revise(monkeypatch, Transfer)
    assert bool(verify(RESULT, quietly).difference) == differs
