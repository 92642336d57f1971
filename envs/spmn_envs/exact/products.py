"""Distributions over next states in which some bits are fixed and the others are independent."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from spmn_common.arrays import Floats, Ints, offsets
from spmn_common.kernels import kernel
from spmn_common.row_index import RowIndex
from spmn_envs.compiler.assembly import unpack_bits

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


class Products:
    """Expectations under many products, by a sparse matrix or, if cheaper, by contraction."""

    def __init__(self, bases: Ints, chances: Floats, positions: Ints, states: RowIndex) -> None:
        self._bases, self._chances, self._positions, self._states = (
            bases,
            chances,
            positions,
            states,
        )
        self.transitions = float(support_sizes(chances).sum())
        """The number of entries in `matrix`."""
        self.work = self.transitions
        """Multiplications in one call of `expect`."""
        self._contraction: tuple[Ints, Ints, Floats, Ints] | None = None
        changing = np.bitwise_or.reduce(states.rows ^ states.rows[0], axis=0)
        varying = np.flatnonzero(unpack_bits(changing, 64 * len(changing)))
        if len(varying) <= _MOST_CUBE_BITS and self.transitions > 2 ** len(varying) + 16 * len(
            bases
        ):
            self._plan_contraction(varying)

    @property
    def needs_matrix(self) -> bool:
        return self._contraction is None

    @functools.cached_property
    def matrix(self) -> sparse.csr_array:
        """The probability of each state (column) under each product (row)."""
        parts = [(np.zeros(0, np.int32), np.zeros(0))]
        for rows, probabilities in list_states(self._bases, self._chances, self._positions):
            parts.append((self._states.find(rows), probabilities))
        columns, values = map(np.concatenate, zip(*parts, strict=True))
        starts = offsets(support_sizes(self._chances).astype(np.int64)).astype(np.int32)
        return sparse.csr_array((values, columns, starts), (len(self._bases), len(self._states)))

    def expect(self, values: Floats) -> Floats:
        """The mean of `values`, which has one entry per state, under each product."""
        if self._contraction is None:
            return self.matrix @ values
        corners, order, chances, shared = self._contraction
        cube = np.zeros(2 << chances.shape[1])
        cube[corners] = values
        means = np.empty(len(order))
        means[order] = _contract(cube, chances, shared)
        return means

    def _plan_contraction(self, varying: Ints) -> None:
        """Sort the products so that neighbours share a prefix of chances, and so its work."""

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
            self._contraction, self.work = (corners, order, chances, shared), work


@kernel
def _expand(bases: Ints, chances: Floats, positions: Ints, total: int) -> tuple[Ints, Floats]:
    states = np.empty((total, bases.shape[1]), np.uint64)
    probabilities = np.empty(total)
    start = 0
    for product in range(len(bases)):
        for word in range(bases.shape[1]):
            states[start, word] = bases[product, word]
        probabilities[start], size = 1.0, 1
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
            high, result = low + half, low + half + half
            chance = chances[product, level]
            for i in range(half):
                cube[result + i] = cube[low + i] + chance * (cube[high + i] - cube[low + i])
        means[product] = cube[-2]
    return means
