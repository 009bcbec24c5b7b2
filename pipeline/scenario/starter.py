"""A scenario to start from: an experiment's text, with each key explained, and its schema."""

import errno
import json
import os
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from wardian.pipeline.files.atomic import write_text
from wardian.pipeline.files.io_errors import WriteError, naming_failures
from wardian.pipeline.inputs.text.reading import read_text
from wardian.pipeline.scenario.compose.composer import YAML_SUFFIXES, Composer
from wardian.pipeline.scenario.json_schema import scenario_schema
from wardian.pipeline.scenario.outline import SCENARIO, Outline
from wardian.solvers.values.errors import WardianWarning, bad_input, suggest

SCHEMA_NAME = "wardian.schema.json"
_WIDTH = 100
_GROUPS = "Groups that this file builds on; `wardian list` shows them. The keys below prevail."
_ADVICE = (
    "# Edit this file, and run it with `wardian FILE --plot`.\n"
    "# `wardian FILE --cfg job` shows every key, with the defaults that are left out here.\n"
)


def write_starter(name: str, experiment: str) -> Path:
    """Write the scenario, and the schema beside it. No file is replaced."""
    if os.path.basename(name) in ("", ".", "..", *YAML_SUFFIXES):  # noqa: PTH119
        raise bad_input("NAME", name, "give the scenario a name, such as pond")
    path = Path(name if name.lower().endswith(YAML_SUFFIXES) else f"{name}.yaml")
    experiments = Composer().options("experiment")
    if experiment not in experiments:
        remedy = f"is no experiment; {suggest(experiment, experiments)}"
        raise bad_input("--from", experiment, remedy)
    text = f"# yaml-language-server: $schema=./{SCHEMA_NAME}\n{_ADVICE}\n"
    text += _explained(experiments[experiment])
    schema = json.dumps(scenario_schema(), ensure_ascii=False) + "\n"
    if os.path.lexists(path):
        raise bad_input("NAME", str(path), "exists already; choose another name")
    with naming_failures(path, "NAME"):
        path.parent.mkdir(parents=True, exist_ok=True)
    # The scenario comes last, so that a command which has failed can be given again.
    beside = path.with_name(SCHEMA_NAME)
    with suppress(FileNotFoundError):
        if beside.read_text("utf-8", "replace") != schema:
            caution = "does not match this installation; delete it, and `new` writes it anew"
            warnings.warn(f"{beside}: {caution}", WardianWarning, stacklevel=2)
    try:
        write_text(beside, schema, replace=False, internal=True)
    except WriteError as error:
        if error.errno != errno.EEXIST:
            raise bad_input("NAME", str(path), str(error)) from error
    write_text(path, text, "NAME", replace=False)
    return path


def _explained(source: Path) -> str:
    text = _with_whole_paths(read_text("--from", source), source.parent)
    lines = text.splitlines()
    above: dict[int, str] = {}
    told: set[str] = set()
    for key, meaning in _keys(yaml.compose(text, yaml.SafeLoader), SCENARIO):
        row, column = key.start_mark.line, key.start_mark.column
        if column == 0 and key.value == "name":
            lines[row] = f"# {lines[row]}"
        # A key inside braces shares its line, and a row's keys need explaining only once.
        if meaning and meaning not in told and not lines[row][:column].strip():
            told.add(meaning)
            margin = " " * column + "# "
            comment = textwrap.fill(
                meaning, _WIDTH, initial_indent=margin, subsequent_indent=margin
            )
            follows_key = row > 0 and lines[row - 1].strip()
            above[row] = ("\n" if column == 0 and follows_key else "") + comment + "\n"
    return "".join(f"{above.get(row, '')}{line}\n" for row, line in enumerate(lines))


def _keys(node: yaml.Node | None, outline: Outline) -> Iterator[tuple[yaml.Node, str]]:
    """Each key in order, with its meaning if it has just one."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        child = outline.child(key.value)
        meanings: set[str | None] = {
            field.description
            for model in outline.models
            for name, field in model.model_fields.items()
            if field.description and (field.alias or name) == key.value
        }
        if outline is SCENARIO and not meanings:
            meanings = {model.__doc__ for model in child.models} or {_GROUPS}
        yield key, " ".join((meanings.pop() or "").split()) if len(meanings) == 1 else ""
        yield from _keys(value, child)


def _with_whole_paths(text: str, folder: Path) -> str:
    """A path starts from the file that names it, so the copy must spell it in full."""
    for token in reversed(list(yaml.scan(text, yaml.SafeLoader))):
        if isinstance(token, yaml.ScalarToken) and os.path.isfile(folder / token.value):  # noqa: PTH113
            whole = json.dumps(str((folder / token.value).resolve()), ensure_ascii=False)
            assert token.start_mark and token.end_mark
            text = text[: token.start_mark.index] + whole + text[token.end_mark.index :]
    return text
