"""Distributions over next states in which some bits are fixed and the others are independent."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_common.kernels import kernel
from spmn_common.row_index import RowIndex
from spmn_envs.compiler.assembly import unpack_bits

if TYPE_CHECKING:
    from scipy import sparse

_STATES_AT_ONCE = 1 << 18
_MOST_CUBE_BITS = 24


def support_sizes(chances: Floats) -> Floats:
    """How many states each product can give."""
    return np.exp2(np.count_nonzero(chances, axis=1))


def list_states(bases: Ints, chances: Floats, positions: Ints) -> Iterator[tuple[Ints, Floats]]:
    """The states of all the products, one product after another, with their probabilities.

    `chances` gives the chance, below 1, that the bit at each of `positions` is added to the base.
    """
    ends = offsets(support_sizes(chances).astype(np.int64))
    start = 0
    while start < len(bases):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + _STATES_AT_ONCE)) - 1)
        part = [np.ascontiguousarray(array[start:stop]) for array in (bases, chances)]
        yield _expand(*part, positions, ends[stop] - ends[start])
        start = stop


class _Contraction(NamedTuple):
    """The products in an order in which neighbours share a prefix of chances, and so its work."""

    corners: Ints
    """Each state's place in the cube of all values of the varying bits."""
    order: Ints
    chances: Floats
    """[products in that order, varying bits]"""
    shared: Ints
    """How many chances each has in common with the one before."""


class _Entries(NamedTuple):
    """The chance of each listed state under each product that can give it."""

    product: Ints
    state: Ints
    probability: Floats


class Products:
    """Expectations under many products, by a sparse matrix or, if cheaper, by contraction."""

    def __init__(self, bases: Ints, chances: Floats, positions: Ints, states: RowIndex) -> None:
        self._bases = bases
        self._chances = chances
        self._positions = positions
        self._states = states
        self.transitions = float(support_sizes(chances).sum())
        """The most entries in `matrix`."""
        self.work = self.transitions
        """Multiplications in one call of `expect`."""
        self._contraction: _Contraction | None = None
        reached = np.vstack([states.rows, bases])
        changing = np.bitwise_or.reduce(reached ^ reached[0], axis=0)
        varying = np.flatnonzero(unpack_bits(changing, 64 * len(changing)))
        varying = np.union1d(varying, positions[chances.any(axis=0)])
        # Sorting the products costs about as much as sixteen entries each.
        is_dense = self.transitions > 2 ** len(varying) + 16 * len(bases)
        if len(varying) <= _MOST_CUBE_BITS and is_dense:
            self._plan_contraction(varying)

    def __len__(self) -> int:
        return len(self._bases)

    @property
    def needs_matrix(self) -> bool:
        return self._contraction is None

    @functools.cached_property
    def matrix(self) -> "sparse.csr_array":
        """The probability of each state (column) under each product (row)."""
        from scipy import sparse

        product, state, probability = self._entries
        starts = np.searchsorted(product, np.arange(len(self) + 1))
        return sparse.csr_array((probability, state, starts), (len(self), len(self._states)))

    def expect(self, values: Floats) -> Floats:
        """The mean of `values`, which has one entry per state, under each product."""
        if self._contraction is None:
            return scatter_add(*self._entries, values, len(self))
        corners, order, chances, shared = self._contraction
        cube = np.zeros(2 << chances.shape[1])
        cube[corners] = values
        means = np.empty(len(order))
        means[order] = _contract(cube, chances, shared)
        return means

    @functools.cached_property
    def _entries(self) -> _Entries:
        parts = [(np.zeros(0, np.int32), np.zeros(0))]
        for rows, probabilities in list_states(self._bases, self._chances, self._positions):
            parts.append((self._states.find(rows), probabilities))
        state, probability = map(np.concatenate, zip(*parts, strict=True))
        sizes = support_sizes(self._chances).astype(np.int64)
        entries = _Entries(np.arange(len(self), dtype=np.int32).repeat(sizes), state, probability)
        is_listed = state >= 0
        return entries if is_listed.all() else _Entries(*(each[is_listed] for each in entries))

    def _plan_contraction(self, varying: Ints) -> None:
        def bit(rows: Ints, position: int) -> Ints:
            return rows[:, position // 64] >> np.uint64(position % 64) & np.uint64(1)

        chances = np.array([bit(self._bases, position) for position in varying], float)
        for column, position in zip(self._chances.T, self._positions, strict=True):
            chances[varying == position] += column
        order = np.lexsort(chances[::-1])
        chances = np.ascontiguousarray(chances.T[order])
        shared = np.concatenate([[0], np.argmax(chances[1:] != chances[:-1], axis=1)])
        work = float(np.exp2(len(varying) - shared).sum())
        if work < self.transitions:
            corners = np.zeros(len(self._states), np.uint64)
            for position in varying:
                corners = corners << np.uint64(1) | bit(self._states.rows, position)
            self._contraction = _Contraction(corners, order, chances, shared)
            self.work = work


@kernel
def scatter_add(rows: Ints, columns: Ints, weights: Floats, values: Floats, size: int) -> Floats:
    """A sparse matrix times a vector. SciPy's takes longer to import than a small solution does."""
    sums = np.zeros(size)
    entry = 0
    while entry < len(rows):
        row = rows[entry]
        total = 0.0
        while entry < len(rows) and rows[entry] == row:
            total += weights[entry] * values[np.uint32(columns[entry])]
            entry += 1
        sums[row] += total
    return sums


@kernel
def _expand(bases: Ints, chances: Floats, positions: Ints, total: int) -> tuple[Ints, Floats]:
    states = np.empty((total, bases.shape[1]), np.uint64)
    probabilities = np.empty(total)
    start = 0
    for product in range(len(bases)):
        for word in range(bases.shape[1]):
            states[start, word] = bases[product, word]
        probabilities[start] = 1.0
        size = 1
        for index in range(len(positions)):
            chance = chances[product, index]
            if chance > 0:
                bit = np.uint64(1) << np.uint64(positions[index] % 64)
                for row in range(start, start + size):
                    for word in range(bases.shape[1]):
                        states[row + size, word] = states[row, word]
                    states[row + size, positions[index] // 64] |= bit
                    probabilities[row + size] = probabilities[row] * chance
                    probabilities[row] *= 1 - chance
                size *= 2
        start += size
    return states, probabilities


@kernel
def _contract(cube: Floats, chances: Floats, shared: Ints) -> Floats:
    """Average out one bit after another. Each level's result follows the one before in `cube`."""
    bits = chances.shape[1]
    means = np.empty(len(chances))
    for product in range(len(chances)):
        for level in range(shared[product], bits):
            half = np.uint64(1 << bits - level - 1)
            low = np.uint64(len(cube) - (2 << bits - level))
            high = low + half
            result = low + half + half
            chance = chances[product, level]
            for i in range(half):
                cube[result + i] = cube[low + i] + chance * (cube[high + i] - cube[low + i])
        means[product] = cube[-2]
    return means
