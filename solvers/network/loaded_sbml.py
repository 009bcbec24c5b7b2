"""An SBML model that a script has read, as a config holds it."""

import hashlib
from collections.abc import Mapping

from pydantic import Field, model_validator

from wardian.solvers.values.schema import Config


def sealed(name: str, model: str) -> dict[str, str]:
    """Only the reader of SBML checks a model, so a checksum shows that it is still as read."""
    checksum = hashlib.sha256(model.encode(errors="replace")).hexdigest()
    return {"name": name, "model": model, "checksum": checksum}


class LoadedSbml(Config):
    name: str
    """The file's name, for messages."""
    model: str = Field(repr=False)
    """What `Reader.sbml` gives."""
    checksum: str
    """Of `model`."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_edits(cls, given: object) -> object:
        if isinstance(given, Mapping) and given != sealed(
            str(given.get("name")), str(given.get("model"))
        ):
            raise ValueError("give a file's name, or what wardian.load_sbml returned, unchanged")
        return given
