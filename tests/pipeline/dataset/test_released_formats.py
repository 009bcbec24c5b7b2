"""Files of each released format stay usable. Never write them anew: add those of a new format."""

import shutil
from pathlib import Path

import pytest

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(params=sorted(path.name for path in FORMATS.iterdir()))
def files(request):
    return shutil.copytree(FORMATS / request.param, Path("files"))


def test_a_result_verifies_and_is_shown(command, files):
    assert [
        command(action, files / "finished").status for action in ("verify", "report", "plot")
    ] == [0] * 3


def test_a_checkpoint_goes_on_to_the_result(command, files):
    resumed = command("resume", files / "killed")
    assert "starts again" not in resumed.err
    assert (
        resumed.dataset.state_digest == command("resume", files / "finished").dataset.state_digest
    )
