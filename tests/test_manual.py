"""Every `sh`, `python` and `yaml` block of the manual runs, in the order of its page."""

import re
import shlex
from pathlib import Path

import config_reference
import pytest

import wardian

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_page_runs_and_its_links_hold(page, command):
    text, names = page.read_text("utf-8"), {}
    for name, table in re.findall(r"`([\w.]+)`:\n\n```csv\n(.*?)^```", text, re.M | re.S):
        Path(name).write_text(table, "utf-8")
    for language, block in re.findall(r"^```(sh|python|yaml)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path("scenario.yaml").write_text(block, "utf-8")
            assert wardian.run("scenario.yaml").conservation_status == "passed"
        else:
            for line in block.splitlines():
                program, *words = shlex.split(line.removeprefix("uv run "), comments=True)
                assert program in ("wardian", "pytest")
                if program == "wardian":
                    done = command(*words)
                    assert done.status == 0, done.err
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_config_reference_is_current():
    assert config_reference.PAGE.read_text("utf-8") == config_reference.reference(), (
        config_reference.__doc__
    )
