import errno
import fcntl
import os
from pathlib import Path

import netCDF4
import pytest
import xarray as xr

import wardian
from wardian import InputError
from wardian.pipeline.dataset import machine
from wardian.pipeline.files import io_errors
from wardian.pipeline.files.locks import claimed


def failing_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("compression", [0, 1])
def test_zeroed_bytes_are_called_damage_and_never_extended(command, compression):
    scenario = ["experiment=trail", "output.every=2", f"output.compression={compression}"]
    path = command(*scenario, "ticks=80", "hydra.run.dir=run").path
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(512))
    resumed = command("resume", "run", "ticks=90")
    assert resumed.status == 0
    assert "damaged" in resumed.err
    xr.testing.assert_equal(resumed.dataset, command(*scenario, "ticks=90").dataset)


def test_an_edited_snapshot_is_never_extended(command):
    with netCDF4.Dataset(command("ticks=4", "output.every=2", "hydra.run.dir=run").path, "a") as f:
        f["surface_concentration"][1, 3, 4] = 7
    assert "its snapshots are damaged" in command("resume", "run", "ticks=6").err


@pytest.mark.parametrize("name, cause", [("a\\b", "backslash"), ("a\udcffb", "not UTF-8")])
def test_a_name_that_netcdf_cannot_take_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        wardian.run("trail", ["ticks=1"], name)
    assert not list(Path().iterdir())


def test_a_result_that_was_moved_under_a_backslash_is_not_called_damaged(command):
    command("ticks=1", "hydra.run.dir=run")
    Path("run").rename("a\\b")
    for action in ("resume", "report"):
        assert "has a backslash" in command(action, "a\\b").err


def test_a_read_only_folder_is_named(command, monkeypatch):
    command("ticks=1", "hydra.run.dir=run")
    # Permissions do not bind the superuser, who may be running this.
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    assert "is read-only" in command("resume", "run", "ticks=2").err
    assert "is read-only" in command("ticks=1").err


@pytest.mark.parametrize(
    "number, remedy",
    [(errno.EROFS, "allow"), (errno.EDQUOT, "make room"), (errno.ESTALE, "that cause")],
)
def test_a_failure_to_write_names_the_file_and_the_remedy(monkeypatch, number, remedy):
    monkeypatch.setattr(os, "fsync", failing_with(number))
    with pytest.raises(wardian.RunFailed, match=rf"^r\.nc.*{os.strerror(number)}.*{remedy}"):
        wardian.run("trail", ["ticks=1"], "r.nc")


def test_hdf5_is_told_how_to_do_without_locks(monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    monkeypatch.setattr(fcntl, "flock", failing_with(errno.ENOLCK))
    monkeypatch.setattr(netCDF4, "Dataset", failing_with(errno.EACCES))
    with pytest.raises(wardian.RunFailed, match="no locks; set HDF5_USE_FILE_LOCKING"):
        wardian.run("trail", ["ticks=1"], "r.nc")


@pytest.mark.parametrize("action", ["resume", "verify", "report"])
def test_a_file_that_another_program_is_writing_is_not_called_damaged(command, action):
    path = command("ticks=1").path
    with path.open("rb+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "open for writing in another program" in command(action, path).err


@pytest.mark.parametrize("number", io_errors.NO_LOCKS)
def test_a_file_system_without_locks(command, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", failing_with(number))
    path = command("ticks=2", "hydra.run.dir=run").path
    with claimed(path):
        assert "still being written" in command("resume", "run", "ticks=3").err
    Path("run/result.nc.owner").write_text(f"{os.getpid()} 1.0 elsewhere")
    assert command("resume", "run", "ticks=3").status == 0
    assert sorted(file.name for file in Path("run").iterdir()) == [".hydra", "result.nc"]


@pytest.mark.parametrize(
    "membership, folder, limit, use, unlimited, prefix",
    [
        ("0::/job/step", "job", "memory.max", "memory.current", "max", ""),
        (
            "4:memory:/job/step",
            "memory/job",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            str(2**63 - 4096),
            "total_",
        ),
    ],
)
def test_free_memory_keeps_within_a_cgroup_above_the_process(
    monkeypatch, membership, folder, limit, use, unlimited, prefix
):
    Path(folder, "step").mkdir(parents=True)
    Path("cgroup").write_text(f"3:cpu:/\n{membership}\n")
    Path(folder, "step", limit).write_text(f"{unlimited}\n")
    Path(folder, limit).write_text("9000\n")
    Path(folder, use).write_text("5000\n")
    Path(folder, "memory.stat").write_text(f"anon 4700\n{prefix}inactive_file 300\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", Path("cgroup"))
    monkeypatch.setattr(machine, "_CGROUPS", Path())
    monkeypatch.setattr(machine, "_limited_cgroups", machine._limited_cgroups.__wrapped__)
    assert machine.free_memory() == 9000 - 5000 + 300
