"""All that is needed to run a study again, and to tell whether that would be the same study."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy

from wardian import __version__
from wardian.pipeline.dataset.folder import STUDY_FILES
from wardian.pipeline.dataset.stored import reading
from wardian.pipeline.inputs.text import Numeral, Text, spelt
from wardian.pipeline.scenario.extent import check_mapping
from wardian.pipeline.studies.model import Model
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input

ATTRIBUTE = "study_plan"


@dataclass(frozen=True)
class Plan:
    kind: str
    scenario: Any
    """As composed, since a parameter may act through a reference, and then `_tagged`."""
    folders: Sequence[str]
    """Those that its paths start from."""
    inputs: Mapping[str, str]
    """The digest of what each key reads from a file."""
    versions: Mapping[str, str]
    """Of the libraries and the blocks that decide the bits."""

    @classmethod
    def for_study(cls, kind: str, model: Model) -> Self:
        simulation = model.unchanged()
        inputs = simulation.reader.digests()
        if kind == "fit":
            section = model.scenario.settings.study
            inputs |= dict(_files_named("study", section.model_dump() if section else {}))
        versions = {"wardian": __version__, "SciPy": scipy.__version__, "NumPy": np.__version__}
        for name, process in simulation.processes.items():
            versions[f"the block {name}"] = f"revision {process.revision}"
        folders: dict[Path, int] = {}
        scenario = _tagged(model.tree, folders)
        return cls(kind, scenario, list(map(str, folders)), inputs, versions)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        if (kind := fields["kind"]) not in STUDY_FILES:
            raise bad_input("study", kind, "is a kind that this version lacks; upgrade wardian")
        inputs, versions = dict(fields["inputs"]), dict(fields["versions"])
        return cls(kind, fields["scenario"], list(fields["folders"]), inputs, versions)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def model(self, source: Path) -> Model:
        with reading(source):
            tree = dict(_untagged(self.scenario, [Path(name) for name in self.folders]))
        check_mapping(tree)
        return Model.of_tree(tree)

    def require_inputs_of(self, earlier: "Plan") -> None:
        remedy = "its file has changed since the study began; put it back, or start the study anew"
        changed = [key for key, digest in earlier.inputs.items() if self.inputs.get(key) != digest]
        if changed:
            raise InputError(*(Problem(key, NO_VALUE, remedy) for key in changed))

    def changes_since(self, earlier: "Plan") -> list[str]:
        return [
            f"{name} has gone from {earlier.versions.get(name)} to {version}"
            for name, version in self.versions.items()
            if earlier.versions.get(name) != version
        ]


def _tagged(tree: Any, folders: dict[Path, int]) -> Any:
    """Plain JSON that keeps the folder of each text and the spelling of each numeral."""
    match tree:
        case dict():
            return {key: _tagged(value, folders) for key, value in tree.items()}
        case list():
            return ["list", *(_tagged(value, folders) for value in tree)]
        case Text():
            return ["text", str(tree), folders.setdefault(tree.folder, len(folders))]
        case Numeral():
            return ["numeral", float(tree), tree.spelling]
    return tree


def _untagged(tree: Any, folders: Sequence[Path]) -> Any:
    match tree:
        case dict():
            return {key: _untagged(value, folders) for key, value in tree.items()}
        case ["list", *values]:
            return [_untagged(value, folders) for value in values]
        case ["text", text, folder]:
            return Text.from_folder(text, folders[folder])
        case ["numeral", value, spelling]:
            return spelt(value, spelling)
    return tree


def _files_named(key: str, tree: object) -> Iterator[tuple[str, str]]:
    """Observations, and what their `set` names, are read apart from the scenario's own files."""
    if isinstance(tree, Mapping):
        for name, value in tree.items():
            yield from _files_named(f"{key}.{name}", value)
    elif key.endswith(".file") and isinstance(tree, str) and Path(tree).is_file():
        with Path(tree).open("rb") as file:
            yield key, hashlib.file_digest(file, "sha256").hexdigest()
