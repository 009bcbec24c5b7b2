"""All that is needed to run a study again, and to tell whether that would be the same study."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy

from wardian import __version__
from wardian.pipeline.dataset.cf import FORMAT_VERSION
from wardian.pipeline.dataset.folder import STUDY_FILES
from wardian.pipeline.dataset.stored import reading
from wardian.pipeline.inputs.paths import followed, route, split_at_folders
from wardian.pipeline.inputs.text.reading import Numeral, Text, matching_files, spelt
from wardian.pipeline.scenario import format_2
from wardian.pipeline.scenario.tree.editing import leaves
from wardian.pipeline.scenario.tree.extent import check_mapping
from wardian.pipeline.scenario.tree.interpolation import resolved_in_part
from wardian.pipeline.studies.model import Model
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input

ATTRIBUTE = "study_plan"
_BLOCK = "the block "


@dataclass(frozen=True)
class StudyPlan:
    kind: str
    scenario: Any
    """As composed, since a parameter may act through a reference, and then `_tagged`."""
    folders: Sequence[str]
    """Those that its paths start from, the scenario's first. They are stored as routes."""
    inputs: Mapping[str, str]
    """The digest of what each key reads from a file."""
    versions: Mapping[str, str]
    """Of the libraries and the blocks that decide the bits."""
    format: int = FORMAT_VERSION

    @classmethod
    def for_study(cls, kind: str, model: Model) -> Self:
        simulation = model.unchanged()
        inputs = simulation.reader.digests()
        if kind == "fit":
            section = model.scenario.settings.study
            inputs |= dict(_files_named("study", section.model_dump() if section else {}))
        versions = {"wardian": __version__, "SciPy": scipy.__version__, "NumPy": np.__version__}
        for name, process in simulation.processes.items():
            versions[_BLOCK + name] = f"revision {process.revision}"
        folders = {model.scenario.files.folder: 0}
        scenario = _tagged(model.tree, folders)
        # Where nothing was read, such as in the installed package, is nobody's business.
        used = _folders_read_from(model)
        names = [str(folder) if folder in used else "" for folder in folders]
        return cls(kind, scenario, names, inputs, versions)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        if (kind := fields["kind"]) not in STUDY_FILES:
            raise bad_input("study", kind, "is a kind that this version lacks; upgrade wardian")
        inputs, versions = dict(fields["inputs"]), dict(fields["versions"])
        folders, number = list(fields["folders"]), int(fields.get("format", 2))
        return cls(kind, fields["scenario"], folders, inputs, versions, number)

    def as_data(self, folder: Path) -> dict[str, Any]:
        """For a study's file in that folder, or for its journal."""
        routes = [name and route(Path(name), folder) for name in self.folders]
        return asdict(replace(self, folders=routes))

    def model(self, source: Path) -> Model:
        """`source` is the study's file or its journal."""
        with reading(source):
            folders = [followed(name, source.resolve().parent) for name in self.folders]
            tree = dict(_untagged(self.scenario, folders))
        check_mapping(tree)
        if self.format <= 2:
            tree = format_2.upgraded(tree)
        return Model.of_tree(tree, folders[0] if folders else None)

    def require_inputs_of(self, earlier: "StudyPlan", model: Model) -> None:
        remedy = "its file has changed since the study began; put it back, or start the study anew"
        changed = [key for key, digest in earlier.inputs.items() if self.inputs.get(key) != digest]
        if changed:
            reader = model.unchanged().reader
            same = reader.contents.keys() - reader.changed_since(earlier.inputs)
            changed = [key for key in changed if key not in same]
        if changed:
            raise InputError(*(Problem(key, NO_VALUE, remedy) for key in changed))

    def revised_since(self, earlier: "StudyPlan") -> dict[str, int]:
        """By block, the earlier revision of each solver that has another now."""
        return {
            name.removeprefix(_BLOCK): int(version.removeprefix("revision "))
            for name, version in earlier.versions.items()
            if name.startswith(_BLOCK) and self.versions.get(name, version) != version
        }

    def changes_since(self, earlier: "StudyPlan") -> list[str]:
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
        case Text() if len(pieces := split_at_folders(tree)) > 1:
            numbered = [
                folders.setdefault(Path(piece), len(folders)) if index % 2 else piece
                for index, piece in enumerate(pieces)
            ]
            return ["pieces", numbered, folders.setdefault(tree.folder, len(folders))]
        case Text():
            return ["text", str(tree), folders.setdefault(tree.folder, len(folders))]
        case Numeral():
            return ["numeral", float(tree), tree.spelling]
        case str():
            return ["text", tree, 0]
    return tree


def _untagged(tree: Any, folders: Sequence[Path]) -> Any:
    match tree:
        case dict():
            return {key: _untagged(value, folders) for key, value in tree.items()}
        case ["list", *values]:
            return [_untagged(value, folders) for value in values]
        case ["text", text, folder]:
            return Text.from_folder(text, folders[folder])
        case ["pieces", pieces, folder]:
            texts = (piece if isinstance(piece, str) else str(folders[piece]) for piece in pieces)
            return Text.from_folder("".join(texts), folders[folder])
        case ["numeral", value, spelling]:
            return spelt(value, spelling)
        case str():
            # Only a `Text` is looked for on disk before it is opened.
            return Text.from_folder(tree, folders[0] if folders else Path.cwd())
        case list():
            raise ValueError("a list has no tag")
    return tree


def _folders_read_from(model: Model) -> set[Path]:
    """And those that the scenario spells in full."""
    used = {
        Path(folder)
        for _, text in leaves(model.tree)
        if isinstance(text, Text)
        for folder in split_at_folders(text)[1::2]
    }
    study = model.scenario.settings.study
    settings = [data.set for data in study.data.values()] if study else []
    for _, text in leaves([resolved_in_part(model.tree)[0], settings]):
        is_relative = isinstance(text, Text) and not Path(text).is_absolute()
        with contextlib.suppress(ValueError):
            if is_relative and os.path.isfile(text.folder / matching_files(text)[0]):  # noqa: PTH113
                used.add(text.folder)
    own = model.scenario.files.folder
    return used | {own for folder in used if folder.is_relative_to(own)}


def _files_named(key: str, tree: object) -> Iterator[tuple[str, str]]:
    """Observations, and what their `set` names, are read apart from the scenario's own files."""
    if isinstance(tree, Mapping):
        for name, value in tree.items():
            yield from _files_named(f"{key}.{name}", value)
    elif key.endswith(".file") and isinstance(tree, str) and Path(tree).is_file():
        with Path(tree).open("rb") as file:
            yield key, hashlib.file_digest(file, "sha256").hexdigest()
