"""The package `comp`: a model that is made of others, which may lie in other files.

Those are read here and copied into the one document, so libSBML opens nothing itself.
"""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from wardian.pipeline.inputs.sbml.mathml import Unreadable

MOST_SUBMODELS = 10_000
DEEPEST_SUBMODEL = 50


def file_beside(file: Path, source: str, line: int) -> Path:
    """The file that `file`, whose path is resolved, names as an external model's `source`."""
    name = _name(source)
    remedy = "put the file beside the model, and give only its name"
    outside = Unreadable(f"takes a model from '{source}' on line {line}; {remedy}")
    if name.is_absolute() or ".." in name.parts or re.search(r"[:\\\0]", str(name)):
        raise outside
    try:
        path = (file.parent / name).resolve()
        if not path.is_relative_to(file.parent):
            raise outside
        if path.is_file():
            return path
    except (OSError, RuntimeError):
        pass
    raise Unreadable(f"takes a model from '{source}' on line {line}, which is missing; {remedy}")


def _name(source: str) -> PurePosixPath:
    return PurePosixPath(unquote(source.strip().removeprefix("file:")))


def flatten(libsbml: Any, documents: Mapping[Path, Any]) -> bool:
    """Leaves the first document with one plain model, or else with errors in its log."""
    file, document = next(iter(documents.items()))
    _Gathering(libsbml, documents).submodels(file, document.getModel())
    document.getPlugin("comp").getListOfExternalModelDefinitions().clear()
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    # It would refuse faults in units and the like, which a plain model may have.
    options.addOption("performValidation", False)
    return bool(document.convert(options) == libsbml.LIBSBML_OPERATION_SUCCESS)


class _Gathering:
    """Makes each submodel refer to a definition in the first document."""

    def __init__(self, libsbml: Any, documents: Mapping[Path, Any]) -> None:
        self._libsbml, self._documents = libsbml, documents
        self._main = next(iter(documents))
        self._gathered: dict[tuple[Path, str], tuple[str, int]] = {}
        self._within: list[tuple[Path, str]] = []

    def submodels(self, file: Path, model: Any) -> int:
        """How many the model has, at any depth."""
        count, plugin = 0, model.getPlugin("comp")
        for submodel in plugin.getListOfSubmodels() if plugin else ():
            name, inner = self._definition(file, submodel.getModelRef())
            submodel.setModelRef(name)
            count += 1 + inner
        if count > MOST_SUBMODELS:
            raise Unreadable(f"has over {MOST_SUBMODELS:,} submodels; use a smaller model")
        return count

    def _definition(self, file: Path, name: str) -> tuple[str, int]:
        """Its id in the first document, and how many submodels it has."""
        if (file, name) in self._within or len(self._within) >= DEEPEST_SUBMODEL:
            raise Unreadable(
                f"has a model '{name}' that contains itself, or lies over {DEEPEST_SUBMODEL} "
                "submodels deep; fix its `modelRef`"
            )
        if (file, name) not in self._gathered:
            self._within.append((file, name))
            self._gathered[file, name] = self._gather(file, name)
            self._within.pop()
        return self._gathered[file, name]

    def _gather(self, file: Path, name: str) -> tuple[str, int]:
        document = self._documents[file]
        plugin, model = document.getPlugin("comp"), document.getModel()
        if plugin and (external := plugin.getExternalModelDefinition(name)) is not None:
            other = (file.parent / _name(external.getSource())).resolve()
            main = self._documents[other].getModel()
            return self._definition(other, external.getModelRef() or main.getId())
        if plugin and model.getId() != name:
            model = plugin.getModelDefinition(name)
        if model is None or model.getId() != name:
            raise Unreadable(f"needs the model '{name}', which {file.name} lacks; fix `modelRef`")
        count = self.submodels(file, model)
        if file == self._main:
            return name, count
        definitions = self._documents[self._main].getPlugin("comp")
        name = f"external_{len(self._gathered)}"
        while definitions.getModel(name) is not None:
            name += "_"
        copy = self._libsbml.ModelDefinition(model)
        copy.setId(name)
        if definitions.addModelDefinition(copy) != self._libsbml.LIBSBML_OPERATION_SUCCESS:
            raise Unreadable(f"takes a model from {file.name}; export that as SBML Level 3")
        return name, count
