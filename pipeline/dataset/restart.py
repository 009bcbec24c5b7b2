"""The state in a result or a checkpoint, and the revisions of the solvers that made it.

Format 1 has no revisions, which makes them 1, and its `state_digest` is that of the stored arrays.
"""

import json
from collections.abc import Iterable, Mapping

import netCDF4

from wardian.pipeline.dataset.contents import Attributes, Sections
from wardian.pipeline.dataset.netcdf import read_sections, write_sections
from wardian.solvers.compiler.arrays import digest

EARLIER_REVISIONS = "earlier_revisions"


def digest_of(state: Sections) -> str:
    return digest({f"{b}.{name}": array for b in state for name, array in state[b].items()})


def write_restart(file: netCDF4.Dataset, state: Sections, compression: int) -> None:
    group = file.createGroup("restart")
    group.setncattr("digest", digest_of(state))
    write_sections(group, state, compression, share_dimensions=True)


def read_restart(file: netCDF4.Dataset) -> Sections:
    return read_sections(file["restart"])


def is_intact(state: Sections, file: netCDF4.Dataset) -> bool:
    """Whether the state that was read from a file is the one that was written to it."""
    written = file.state_digest if file.format_version == 1 else file["restart"].digest
    return digest_of(state) == str(written)


def revision_attributes(revisions: Mapping[str, int], earlier: Mapping[str, int]) -> Attributes:
    """`earlier` has the blocks whose first snapshots come from an older revision."""
    attributes: dict[str, str | float] = {f"{b}_revision": n for b, n in revisions.items()}
    return attributes | ({EARLIER_REVISIONS: json.dumps(earlier)} if earlier else {})


def last_revisions(file: netCDF4.Dataset, blocks: Iterable[str]) -> dict[str, int]:
    return {block: int(getattr(file, f"{block}_revision", 1)) for block in blocks}


def first_revisions(file: netCDF4.Dataset, blocks: Iterable[str]) -> dict[str, int]:
    """They differ from the last if the run was resumed across revisions."""
    earlier = json.loads(getattr(file, EARLIER_REVISIONS, "{}"))
    return {b: int(earlier.get(b, last)) for b, last in last_revisions(file, blocks).items()}
