"""Poisson's equation on the cells of a plane, of which any may be cut off from their neighbours.

Flexible conjugate gradients are preconditioned by aggregation multigrid in Notay's K-cycle. An
aggregate is what is connected within a block of 2 × 2, so no level joins cells through a thin wall.
All sums are in a fixed order, so the same problem gives the same bits on any machine.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.summation import sum_flat

TOLERANCE = 1e-10
"""Of the residual's 2-norm, as a share of the right-hand side's."""
_MOST_ITERATIONS = 1000
_FEW_NODES = 64
"""On a level with no more, a second iteration costs more in calls than it gains."""


class Links(NamedTuple):
    """Node n is linked to `others[starts[n] : starts[n + 1]]`, and each of those to it."""

    starts: Array
    others: Array
    weights: Array

    @staticmethod
    def of(neighbours: Array) -> "Links":
        """From a row for each node, with −1 for no neighbour. Each link has the weight 1."""
        exists = neighbours >= 0
        starts = np.zeros(len(neighbours) + 1, np.uint32)
        np.cumsum(np.count_nonzero(exists, axis=1), out=starts[1:])
        return Links(starts, neighbours[exists].astype(np.uint32), np.ones(starts[-1], np.float32))


def regions_of(links: Links) -> tuple[Array, Array]:
    """The number of each node's connected region, and each region's first node."""
    labels, members, firsts = _groups(links, np.zeros(len(links.starts) - 1, np.int64))
    return labels, members[firsts[:-1]]


def solve_poisson(links: Links, leaks: Floats, sources: Floats, width: int) -> Floats:
    """The φ for which, at each node, leak·φ + Σ weight·(φ − the other's φ) is its source.

    Nodes lie in rows of `width`. Each connected region needs a leak above 0.
    """
    rows, columns = np.divmod(np.arange(len(leaks)), width)
    scale = float(np.abs(sources).max())
    level = _Level(links, leaks, rows, columns)
    return level.solve(sources / scale, _MOST_ITERATIONS, TOLERANCE) * scale


class _Level:
    def __init__(self, links: Links, leaks: Floats, rows: Array, columns: Array) -> None:
        self._links, self._diagonal = tuple(links), leaks.copy()
        _add_weights(self._links, self._diagonal)
        self._inverse = 1 / self._diagonal
        self._vectors = np.empty((7, len(leaks)))
        self._coarser: _Level | None = None
        if not len(links.others):
            return
        # The smoother solves a node without links exactly, so it needs no aggregate.
        blocks = np.where(np.diff(links.starts), (rows // 2 << 32) + columns // 2, -1)
        labels, members, firsts = _groups(links, blocks)
        count, heads = len(firsts) - 1, members[firsts[:-1]]
        self._labels = np.where(labels < 0, count, labels).astype(np.uint32)
        starts, places = np.zeros(count + 1, np.uint32), np.full(count, -1)
        others, weights = np.empty_like(links.others), np.empty_like(links.weights)
        end = _merge_links(self._links, labels, members, firsts, places, (starts, others, weights))
        self._coarser = _Level(
            Links(starts, others[:end].copy(), weights[:end].copy()),
            np.asarray(np.bincount(self._labels, leaks)[:count], np.float64),
            rows[heads] // 2,
            columns[heads] // 2,
        )
        self._coarse_sources = np.empty(count + 1)
        # Two visits to each level cost no more than the finest only while levels halve.
        self._visits = 2 if _FEW_NODES < count < len(leaks) / 2 else 1

    def solve(self, sources: Floats, most: int, tolerance: float = 0.0) -> Floats:
        """Up to `most` iterations from 0. The result holds until the next call."""
        solution, residual, guess, direction, image, last_image, products = self._vectors
        solution[:], residual[:] = 0.0, sources
        enough = tolerance * tolerance * _dot(residual, residual, products) if tolerance else 0.0
        energy = 0.0
        for iteration in range(most):
            if iteration:
                self._cycle(residual, guess)
                _turn(direction, guess, _dot(guess, last_image, products) / energy)
            else:
                self._cycle(residual, direction)
            _apply(self._links, self._diagonal, direction, image)
            if not (energy := _dot(direction, image, products)) > 0:
                break
            length = _dot(direction, residual, products) / energy
            _advance(solution, residual, direction, image, length)
            if tolerance and _dot(residual, residual, products) <= enough:
                break
            image, last_image = last_image, image
        else:
            if tolerance:
                raise ArithmeticError(f"multigrid has not converged in {most} iterations")
        return np.asarray(solution)

    def _cycle(self, sources: Floats, guess: Floats) -> None:
        """A Gauss–Seidel sweep, the coarser level's correction, and a sweep back."""
        guess[:] = 0.0
        _sweep(self._links, self._inverse, sources, guess, False)
        if self._coarser:
            coarse = self._coarse_sources
            _restrict(self._links, self._diagonal, sources, guess, self._labels, coarse)
            _prolong(self._coarser.solve(coarse[:-1], self._visits), self._labels, guess)
            _sweep(self._links, self._inverse, sources, guess, True)


def _groups(links: Links, blocks: Array) -> tuple[Array, Array, Array]:
    """What is connected within each block that is not −1.

    Returns each node's group or −1, the nodes in order of group, and where each group begins.
    """
    labels, members = np.full(len(blocks), -1), np.empty(len(blocks), np.int64)
    firsts = np.zeros(len(blocks) + 1, np.int64)
    count = _flood(tuple(links), blocks, labels, members, firsts)
    return labels, members, firsts[: count + 1]


_Parts = tuple[Array, ...]
"""Those of `Links`. A plain tuple crosses from Python far faster than a named one."""


@kernel
def _flood(links: _Parts, blocks: Array, labels: Array, members: Array, firsts: Array) -> int:
    (starts, others, _), count, done, found = links, 0, 0, 0
    for seed in range(len(blocks)):
        if labels[seed] >= 0 or blocks[seed] < 0:
            continue
        labels[seed], members[found] = count, seed
        found += 1
        while done < found:
            node = members[done]
            done += 1
            for link in range(starts[node], starts[node + 1]):
                other = others[link]
                if labels[other] < 0 and blocks[other] == blocks[seed]:
                    labels[other], members[found] = count, other
                    found += 1
        count += 1
        firsts[count] = found
    return count


@kernel
def _merge_links(
    links: _Parts, labels: Array, members: Array, firsts: Array, places: Array, merged: _Parts
) -> int:
    """Galerkin's operator: a link between aggregates has the sum of the weights between them."""
    (starts, others, weights), (new_starts, new_others, new_weights), end = links, merged, 0
    for group in range(len(places)):
        begin = end
        for node in members[firsts[group] : firsts[group + 1]]:
            for link in range(starts[node], starts[node + 1]):
                other = labels[others[link]]
                if other == group:
                    continue
                if places[other] < begin:
                    places[other], new_others[end], new_weights[end] = end, other, 0.0
                    end += 1
                new_weights[places[other]] += weights[link]
        new_starts[group + 1] = end
    return end


@kernel
def _add_weights(links: _Parts, diagonal: Floats) -> None:
    starts, _, weights = links
    for node in range(len(diagonal)):
        for link in range(starts[node], starts[node + 1]):
            diagonal[node] += weights[link]


@inlined
def _from_neighbours(links: _Parts, values: Floats, node: int) -> float:
    (starts, others, weights), inflow = links, 0.0
    for link in range(starts[np.uintp(node)], starts[np.uintp(node + 1)]):
        inflow += weights[np.uintp(link)] * values[others[np.uintp(link)]]
    return inflow


@kernel
def _apply(links: _Parts, diagonal: Floats, values: Floats, image: Floats) -> None:
    for node in range(len(values)):
        image[node] = diagonal[node] * values[node] - _from_neighbours(links, values, node)


@kernel
def _sweep(links: _Parts, inverse: Floats, sources: Floats, values: Floats, is_back: bool) -> None:
    for index in range(len(values)):
        node = len(values) - 1 - index if is_back else index
        own = np.uintp(node)
        values[own] = (sources[own] + _from_neighbours(links, values, node)) * inverse[own]


@kernel
def _restrict(
    links: _Parts, diagonal: Floats, sources: Floats, values: Floats, labels: Array, coarse: Floats
) -> None:
    """Each aggregate's sum of residuals. The last entry takes those of the nodes in none."""
    coarse[:] = 0.0
    for node in range(len(values)):
        outflow = diagonal[node] * values[node] - _from_neighbours(links, values, node)
        coarse[labels[node]] += sources[node] - outflow


@kernel
def _prolong(coarse: Floats, labels: Array, values: Floats) -> None:
    for node in range(len(values)):
        if labels[node] < len(coarse):
            values[node] += coarse[labels[node]]


@kernel
def _dot(first: Floats, second: Floats, products: Floats) -> float:
    for node in range(len(first)):
        products[node] = first[node] * second[node]
    return sum_flat(products)


@kernel
def _turn(direction: Floats, guess: Floats, overlap: float) -> None:
    for node in range(len(direction)):
        direction[node] = guess[node] - overlap * direction[node]


@kernel
def _advance(
    solution: Floats, residual: Floats, direction: Floats, image: Floats, length: float
) -> None:
    for node in range(len(solution)):
        solution[node] += length * direction[node]
        residual[node] -= length * image[node]
