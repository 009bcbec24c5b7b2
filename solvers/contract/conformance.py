"""The checks that every process must pass."""

import copy
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import digest
from wardian.solvers.contract.exchange import EXCHANGE_TOLERANCE, exchanges_of
from wardian.solvers.contract.process import Process
from wardian.solvers.contract.samples import Samples
from wardian.solvers.contract.saving import described, is_plainly_built, rebuilt
from wardian.solvers.contract.state import copied

_World = list[Process[Any]]


def check_process(build: Callable[[], Process[Any]], ticks: int = 12) -> None:
    """Raise `AssertionError` unless the process that `build` makes keeps the contract.

    `build` must return a new process, with new partners, each time. Choose a config under which
    something happens within `ticks`. Partners take each tick before the process does.
    """
    stepped = _world(build())
    process = stepped[-1]
    declared, start = _declarations(process), _digest(stepped)
    for tick in range(1, ticks + 1):
        _advance(stepped, 1)
        _require(process.tick == tick, f"stands at tick {process.tick} after {tick} ticks")
        _require(_declarations(process) == declared, "changed its variables, labels or budgets")
        for name, budget in process.budgets().items():
            fault = f"has an error of {budget.error:.3g} in the budget '{name}' at tick {tick}"
            _require(budget.error <= budget.tolerance, fault)
        for exchange in exchanges_of(process):
            _require(
                exchange.error <= EXCHANGE_TOLERANCE, f"{exchange.disagreement} at tick {tick}"
            )
    _check_variables(process)
    expected, outputs = _digest(stepped), _outputs(process)
    _require(_digest(_world(build())) == start, "starts from other bits when it is built again")

    whole = _world(build())
    _advance(whole, ticks)
    _require(_digest(whole) == expected, "gives other bits in one call than tick by tick")

    first_half, second_half = _world(build()), _world(build())
    _advance(first_half, ticks // 2)
    for saved, restored in zip(first_half, second_half, strict=True):
        restored.restore(copied(saved.state()))
    same_outputs = _outputs(second_half[-1]) == _outputs(first_half[-1])
    _require(same_outputs, "has outputs that its state does not restore")
    _advance(second_half, ticks - ticks // 2)
    same_end = _digest(second_half) == expected and _outputs(second_half[-1]) == outputs
    _require(same_end, "gives other bits after a round trip of its state")

    for saved, rewound in zip(first_half, whole, strict=True):
        rewound.restore(copied(saved.state()))
    _advance(whole, ticks - ticks // 2)
    _require(_digest(whole) == expected, "gives other bits when it is restored to an earlier tick")

    twin = _world(copy.deepcopy(first_half[-1]))
    _advance(twin, ticks - ticks // 2)
    _require(_digest(twin) == expected, "gives other bits as a copy")

    if all(map(is_plainly_built, first_half)):
        loaded = _saved_and_loaded(first_half)
        _advance(loaded, ticks - ticks // 2)
        same_end = _digest(loaded) == expected and _outputs(loaded[-1]) == outputs
        _require(same_end, "gives other bits after it is saved and loaded")

    for name in filter(process.can_sample, process.variables()):
        _check_samples(build, name, ticks)


def _saved_and_loaded(world: _World) -> _World:
    """As through a file, but a solver need not be installed."""
    solvers = {repr(type(process)): type(process) for process in world}
    document, chunks = described(world, repr)
    document, reader = json.loads(json.dumps(document)), world[-1].context.reader
    return list(rebuilt(document, b"".join(chunks), solvers.__getitem__, lambda _: reader))


def _check_samples(build: Callable[[], Process[Any]], name: str, ticks: int) -> None:
    stepped, whole = _world(build()), _world(build())
    elements = np.arange(whole[-1].read(name).size)
    read, noted = (Samples(elements, np.full((ticks, len(elements)), np.nan), 1) for _ in range(2))
    whole[-1].samples = {name: noted}
    _advance(whole, ticks)
    for tick in range(1, ticks + 1):
        _advance(stepped, 1)
        read.note(tick, stepped[-1].read(name))
    same = np.array_equal(read.values, noted.values, equal_nan=True)
    _require(same, f"gives other samples of '{name}' than reading it after each tick")


def _world(process: Process[Any]) -> _World:
    partners = [other for partner in process.partners for other in _world(partner)]
    return [*dict.fromkeys(partners), process]


def _advance(world: _World, ticks: int) -> None:
    for count in [ticks] if len(world) == 1 else [1] * ticks:
        for process in world:
            refusal = process.advance(count)
            _require(refusal is None, f"was refused a tick: {refusal}")


def _declarations(process: Process[Any]) -> object:
    history = {
        name: (variable.dimensions, process.read(name).shape, process.read(name).dtype)
        for name, variable in process.variables().items()
        if variable.dimensions[:1] == ("tick",)
    }
    budgets = {name: (list(b.flows), b.initial) for name, b in process.budgets().items()}
    return history, list(process.variables()), budgets, dict(process.labels())


def _check_variables(process: Process[Any]) -> None:
    sizes = {name: len(labels) for name, labels in process.labels().items()}
    for name, variable in process.variables().items():
        _require(bool(variable.long_name), f"does not describe '{name}'")
        dimensions = [dimension for dimension in variable.dimensions if dimension != "tick"]
        if {"z", "x"} & set(dimensions):
            sizes["z"], sizes["x"] = process.inputs.grid.shape
        shape = np.shape(variable.read())
        matches = len(shape) == len(dimensions) and all(
            sizes.setdefault(dimension, size) == size
            for dimension, size in zip(dimensions, shape, strict=True)
        )
        _require(matches, f"gives '{name}' the shape {shape} on {variable.dimensions}")
        values = process.read(name)
        has_nan = values.dtype.kind == "f" and np.isnan(values).any()
        _require(variable.may_be_nan or not has_nan, f"gives '{name}' a NaN without `may_be_nan`")


def _outputs(process: Process[Any]) -> str:
    outputs = {name: process.read(name) for name in process.variables()}
    return digest({n: a.astype(str) if a.dtype == object else a for n, a in outputs.items()})


def _digest(world: _World) -> list[str]:
    return [digest(process.state()) for process in world]


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(f"the process {fault}")
