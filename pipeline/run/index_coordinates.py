"""Coordinates such as `age` along `species`, by which a result can be grouped."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wardian.pipeline.dataset.contents import Contents
from wardian.pipeline.run.layout import variables_of
from wardian.pipeline.run.simulation import Simulation
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.errors import NO_VALUE, bad_input

INDEX = "index"
"""The attribute that marks such a coordinate, and names its index."""
ROW = "name"
"""Stands there for the coordinate that names each element's row, such as `species_name`."""


def indices_of(block: str, simulation: Simulation) -> dict[str, dict[str, Sequence[str | float]]]:
    """By the dataset's names of dimension and coordinate. Both have the same prefix, if any."""
    own = simulation.processes[block].variables().values()
    if not any(variable.by_index for variable in own):
        return {}
    found = {}
    for variable, named in zip(own, variables_of(block, simulation).values(), strict=True):
        if variable.by_index:
            prefix = named.dimensions[1].removesuffix(variable.dimensions[1])
            found[named.dimensions[1]] = {prefix + n: row for n, row in variable.by_index.items()}
    return found


def with_index_coordinates(contents: Contents, simulation: Simulation) -> Contents:
    for block in simulation.processes:
        for dimension, indices in indices_of(block, simulation).items():
            if dimension in contents.coordinates:
                contents = _with_indices(contents, block, dimension, indices)
    return contents


def _index_of(name: str, dimension: str) -> str:
    """`age`, for `age`, `reaction_age` and `network_b_age` alike."""
    prefix = dimension[: dimension.rfind("_") + 1]
    return name.removeprefix(f"{dimension}_" if name.startswith(f"{dimension}_") else prefix)


def _with_indices(
    contents: Contents, block: str, dimension: str, indices: Mapping[str, Sequence[str | float]]
) -> Contents:
    def naming(variables: Mapping[str, Variable]) -> dict[str, Variable]:
        named = dict(variables)
        for name, variable in variables.items():
            if dimension in variable.dimensions and not name.startswith(f"{dimension}_"):
                listed = " ".join([str(variable.attributes.get("coordinates", "")), *indices])
                attributes = {**variable.attributes, "coordinates": listed.strip()}
                named[name] = replace(variable, attributes=attributes)
        return named

    variables = {**contents.history, **contents.closing, **contents.steps}
    used = {
        *variables,
        *contents.coordinates,
        *(d for v in variables.values() for d in v.dimensions),
    }
    if taken := used & indices.keys():
        remedy = f"would write '{min(taken)}', which the result has already; rename that index"
        raise bad_input(f"{block}.indices", NO_VALUE, remedy)
    coordinates = {
        name: Variable(
            (dimension,),
            "",
            f"{_index_of(name, dimension)} of each {dimension}",
            functools.partial(np.array, row, object if isinstance(row[0], str) else None),
            {INDEX: _index_of(name, dimension)},
            may_be_nan=True,
        )
        for name, row in indices.items()
    }
    return replace(
        contents,
        history=naming(contents.history),
        closing=naming(contents.closing) | coordinates,
        steps=naming(contents.steps),
    )
