"""The files that a scenario names, and what its stored `config` calls them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wardian.pipeline.inputs.given_arrays import is_given
from wardian.pipeline.inputs.paths import label, meant, without_folders
from wardian.pipeline.inputs.text.reading import Text, existing_file


@dataclass(frozen=True)
class NamedFiles:
    folder: Path = field(default_factory=Path.cwd)
    """The scenario's."""
    labels: dict[str, str] = field(default_factory=dict)
    """By absolute path."""

    def existing(self, name: str) -> str:
        return self._noted(name, existing_file(name))

    def expected(self, name: str) -> str:
        """One that need not exist yet."""
        if isinstance(name, Text) and not is_given(name):
            return self._noted(name, os.path.realpath(meant(name, name.folder)))
        return self._noted(name, name)

    def labelled(self, tree: dict[str, Any]) -> dict[str, Any]:
        """A validated scenario's tree, with no absolute path."""
        tree = renamed(tree, self.labels) if self.labels else dict(tree)
        # What these hold is not known to be a path until something uses it.
        for key in tree.keys() & {"vars", "study"}:
            tree[key] = without_folders(tree[key], self.folder)
        return tree

    def _noted(self, name: str, path: str) -> str:
        if isinstance(name, Text) and not is_given(name):
            is_own = name.folder.is_relative_to(self.folder) and not name.startswith("~/")
            is_as_written = not Path(name).is_absolute()
            if is_as_written and is_own:
                self.labels[path] = label(name.folder / name, self.folder)
            elif is_as_written and not Path(path).is_relative_to(self.folder.resolve()):
                self.labels[path] = str(name)
            else:
                self.labels[path] = label(Path(path), self.folder)
        elif Path(path).is_absolute():
            self.labels[path] = Path(path).name  # An earlier release stored it.
        return path


def renamed(tree: Any, names: dict[str, str]) -> Any:
    if isinstance(tree, dict):
        return {key: renamed(value, names) for key, value in tree.items()}
    if isinstance(tree, list):
        return [renamed(value, names) for value in tree]
    return names.get(tree, tree) if isinstance(tree, str) else tree
