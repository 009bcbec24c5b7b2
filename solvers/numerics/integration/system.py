"""Equations of the form dy/dt = S·g(y): fluxes g, each of which moves some unknowns.

S is constant, and both it and G = ∂g/∂y are sparse. Any system has this form, with S = I. The
integrals of the fluxes are found beside y, so that Δy = S·∫g dt.

Where many fluxes depend on every unknown through a few quantities, such as a temperature, those
are *dependents*. They follow the unknowns as columns of G, and each adds one row and one column to
the matrix, which would otherwise be full.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, padded_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, load, out_of_line, splat, store
from wardian.solvers.numerics.integration.sparse_lu import (
    Factors,
    Layout,
    factorise,
    lay_out,
    new_factors,
)
from wardian.solvers.numerics.integration.sparse_lu import clear as clear
from wardian.solvers.numerics.integration.tableaux import MOST_STAGES
from wardian.solvers.numerics.summation import two_sum

_TERM = np.dtype([("unknown", np.uint32), ("flux", np.uint32), ("coefficient", np.float64)])
_PLACE = np.dtype([("flux", np.uint32), ("column", np.uint32)])
# Where a term's coefficient times an entry of G is added to the Jacobian S·G.
_PRODUCT = np.dtype([(name, np.uint32) for name in ("term", "entry", "slot")])
_Pairs = tuple[tuple[int, int], ...]


class Pattern(NamedTuple):
    places: Array
    """Of the entries of G."""
    products: Array
    diagonal_slots: Ints
    chain_slots: Ints


class System(NamedTuple):
    """The arrays of a step, to be packed. Vectors are padded with zeros."""

    unknowns: int
    terms: Array
    """The entries of S."""
    pattern: Pattern
    jacobian: Floats
    """The entries of G where the step begins."""
    chain: Floats
    """The derivatives of the dependents by the unknowns, likewise."""
    rates: Floats
    """g, by stage, and a spare row."""
    stages: Floats
    change: Floats
    """The offset from y at which to evaluate, and after the last stage the step's result."""
    scratch: Floats
    cancels: Floats
    """One flag, for the caller to raise while large fluxes all but undo each other."""
    remainders: Floats
    factors: Factors


def new_system(
    unknowns: int,
    fluxes: int,
    terms: Sequence[tuple[int, int, float]],
    entries: Sequence[tuple[int, int]],
    dependents: int = 0,
    is_explicit: bool = False,
) -> System:
    """Terms are (unknown, flux, coefficient), and G's entries (flux, column). Both may repeat.

    One that `is_explicit` has no room for an LU, whose fill can be far larger than all else.
    """
    moved = () if is_explicit else tuple((unknown, flux) for unknown, flux, _ in terms)
    pattern, layout = _analysed(unknowns, dependents, moved, tuple(entries))
    size = unknowns + dependents
    return System(
        unknowns=unknowns,
        terms=np.array(list(terms), _TERM),
        pattern=pattern,
        jacobian=np.zeros(len(entries)),
        chain=np.zeros((dependents, unknowns)),
        rates=padded_zeros(MOST_STAGES + 1, fluxes),
        stages=padded_zeros(MOST_STAGES, size),
        change=padded_zeros(size),
        scratch=padded_zeros(size),
        cancels=np.zeros(1),
        remainders=np.zeros(unknowns),
        factors=new_factors(layout),
    )


@functools.lru_cache(maxsize=16)
def _analysed(
    unknowns: int, dependents: int, moved: _Pairs, entries: _Pairs
) -> tuple[Pattern, Layout]:
    (rows, term_fluxes), (fluxes, columns) = _unzipped(moved), _unzipped(entries)
    # Each entry with every term of its flux.
    by_flux = np.argsort(term_fluxes, kind="stable")
    first = np.searchsorted(term_fluxes[by_flux], fluxes, "left")
    end = np.searchsorted(term_fluxes[by_flux], fluxes, "right")
    entry = np.repeat(np.arange(len(entries)), end - first)
    term = by_flux[first[entry] + np.arange(len(entry)) - np.searchsorted(entry, entry)]
    size = unknowns + dependents
    diagonal = np.tile(np.arange(size), (2, 1))
    border = np.indices((dependents, unknowns)).reshape(2, -1) + np.array([[unknowns], [0]])
    first_product = size + dependents * unknowns
    layout, slots = lay_out(size, np.hstack([diagonal, border, [rows[term], columns[entry]]]).T)
    products = np.zeros(len(entry), _PRODUCT)
    products["term"], products["entry"], products["slot"] = term, entry, slots[first_product:]
    pattern = Pattern(
        places=np.array(list(entries), _PLACE),
        products=products,
        diagonal_slots=slots[:size],
        chain_slots=slots[size:first_product].reshape(dependents, unknowns),
    )
    return pattern, layout


def _unzipped(pairs: _Pairs) -> tuple[Ints, Ints]:
    numbers = np.fromiter(itertools.chain.from_iterable(pairs), np.int64)
    return numbers[0::2], numbers[1::2]


@out_of_line
def factorise_shifted(system: System, shift: float) -> bool:
    """The matrix shift·I − S·G, bordered by the dependents."""
    values, pattern = system.factors.values, system.pattern
    for slot in range(len(values)):
        values[slot] = 0.0
    for product in pattern.products:
        values[product.slot] -= (
            system.terms[product.term].coefficient * system.jacobian[product.entry]
        )
    for index in range(len(pattern.diagonal_slots)):
        values[pattern.diagonal_slots[index]] += shift if index < system.unknowns else 1.0
    for dependent in range(len(system.chain)):
        for index in range(system.unknowns):
            values[pattern.chain_slots[dependent, index]] = -system.chain[dependent, index]
    return factorise(system.factors)


@inlined
def add_flows(system: System, rates: Floats, flows: Floats) -> None:
    """flows += S·rates."""
    for term in system.terms:
        flows[term.unknown] += term.coefficient * rates[term.flux]


@kernel
def add_cancelling_flows(system: System, rates: Floats, flows: Floats) -> None:
    """Likewise, with what rounding drops, which at a steady state would be a steady leak."""
    remainders = system.remainders
    for term in system.terms:
        moved = term.coefficient * rates[term.flux]
        flows[term.unknown], dropped = two_sum(flows[term.unknown], moved)
        remainders[term.unknown] += dropped
    for index in range(len(remainders)):
        flows[index] += remainders[index]
        remainders[index] = 0.0


@kernel
def add_responses(system: System, offset: Floats, scale: float, rates: Floats) -> None:
    """rates += scale·G·offset."""
    for index in range(len(system.jacobian)):
        place = system.pattern.places[index]
        rates[place.flux] += scale * system.jacobian[index] * offset[place.column]


@inlined
def combine(rows: Floats, weights: Floats, count: int, scale: float, total: Floats) -> None:
    """total = scale·Σ weight·row over the first rows, which are padded."""
    for first in range(0, len(total), LANES):
        partial = splat(0.0)
        for row in range(count):
            partial = partial + weights[row] * load(rows[row], first)
        store(total, first, scale * partial)
