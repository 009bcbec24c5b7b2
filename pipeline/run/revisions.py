"""How the solvers have changed since a file was written, and which blocks that reaches."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from wardian.pipeline.run.simulation import coupled_blocks
from wardian.solvers.contract.process import Process
from wardian.solvers.values.errors import bad_input

Processes: TypeAlias = Mapping[str, Process[Any]]


@dataclass(frozen=True)
class RevisionChange:
    block: str
    stored: int
    process: Process[Any]

    def __str__(self) -> str:
        return f"{self.block} has gone from revision {self.stored} to {self.process.revision}"

    @property
    def corrections(self) -> list[str]:
        """One sentence for each revision since."""
        return [
            f"Revision {number} of {self.block}: {text.rstrip('.')}."
            for number, text in sorted(self.process.corrections.items())
            if self.stored < number <= self.process.revision
        ]


def changes_since(stored: Mapping[str, int], processes: Processes) -> list[RevisionChange]:
    return [
        RevisionChange(b, stored[b], p) for b, p in processes.items() if stored[b] != p.revision
    ]


def refuse_newer(path: Path, stored: Mapping[str, int], processes: Processes) -> None:
    for block, process in processes.items():
        if stored[block] > process.revision:
            fault = f"has revision {stored[block]} of {block}, but {process.revision} is installed"
            raise bad_input("path", str(path), f"{fault}; upgrade wardian or the plug-in")


def tolerances_after(changes: list[RevisionChange], processes: Processes) -> dict[str, float]:
    """By block, for those that were revised or are coupled to one, however indirectly."""
    tolerances: dict[str, float] = {}
    for group in coupled_blocks(processes):
        if own := [c.process.tolerance_since(c.stored) for c in changes if c.block in group]:
            tolerances |= dict.fromkeys(group, max(own))
    return {block: tolerances[block] for block in processes if block in tolerances}
