"""Parameters that follow another block's variable, as it stands when the network takes its turn."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.process import Process
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.series import Series
from wardian.solvers.values.varying import Varying


class _WatchedField(Varying):
    def __init__(self, read: Callable[[], Array]) -> None:
        self._read = read

    def at(self, tick: int) -> Floats:
        return np.asarray(self._read(), np.float64)

    def steady_for(self, tick: int) -> int:
        return 1

    @property
    def largest(self) -> float:
        return np.inf


class _WatchedNumber(Series):
    def __init__(self, read: Callable[[], Array]) -> None:
        super().__init__(np.zeros(1, np.int64), np.zeros(1))
        self._read = read

    def at(self, tick: int) -> float:
        return float(self._read().item())

    def steady_for(self, tick: int) -> int:
        return 1


def watched(network: Process[Any], key: str, address: str, on_grid: bool) -> Series | Varying:
    """`address` is `<block>_<variable>` or `<block>.<variable>`, and then any `.<label>`."""
    full_key, blocks = network.inputs.full_key(key), network.context.partners
    named = [b for b in blocks if address.startswith((f"{b}_", f"{b}.")) or address == b]
    if not named:
        remedy = f"does not begin with a block in `processes`; {suggest(address, blocks)}"
        raise bad_input(full_key, address, remedy)
    block = max(named, key=len)
    partner: Process[Any] = network.link(key, block, Process)  # type: ignore[type-abstract]
    readers = dict(_readers(partner))
    name = address[len(block) + 1 :]
    if not name and len(stocks := partner.stocks()) == 1:
        [name] = stocks
    if name not in readers:
        known = [f"{block}_{name}" for name in readers]
        raise bad_input(full_key, address, f"is no number or field; {suggest(address, known)}")
    read = readers[name]
    if read().size == 1:
        return _WatchedNumber(read)
    if not on_grid or read().shape != network.inputs.grid.shape:
        raise bad_input(full_key, address, "is a field; run the network on the same grid")
    return _WatchedField(read)


def _readers(partner: Process[Any]) -> Iterator[tuple[str, Callable[[], Array]]]:
    """Each stock, and each number or field among the variables and their labels."""
    for name, stock in partner.stocks().items():
        yield name, stock.read
    for name, variable in partner.variables().items():
        others = [d for d in variable.dimensions[1:] if d not in ("z", "x")]
        if variable.dimensions[:1] != ("tick",):
            continue
        if not others:
            yield name, _reader(variable.read, ...)
        elif others == [variable.dimensions[1]]:
            for index, label in enumerate(partner.labels().get(others[0], ())):
                yield f"{name}.{label}", _reader(variable.read, index)


def _reader(read: Callable[[], Any], index: Any) -> Callable[[], Array]:
    return lambda: np.asarray(np.asarray(read())[index])
