"""What a tree or a reward term may ask about."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.kernels import kernel
from spmn_planning.data.questions import Question

_RANGES = 48
"""A fine scale is asked about at so many quantiles, and at as many even steps for its tails."""


@dataclass(frozen=True, eq=False)
class Inputs:
    codes: Ints
    """[inputs, rows]. Those of a fine scale are ranges of its own codes."""
    edges: tuple[Ints, ...]
    """For each input, the first of its own codes in each range, and then their number."""
    action: int

    @classmethod
    def of(cls, codes: Ints, sizes: list[int], is_fine: list[bool], action: int) -> Self:
        inputs = cls(codes[:0], (), action)
        return inputs.joined(codes, sizes, is_fine)

    @functools.cached_property
    def sizes(self) -> Ints:
        return np.array([len(each) - 1 for each in self.edges])

    @functools.cached_property
    def has_thresholds(self) -> Bools:
        return (self.sizes > 2) & (np.arange(len(self.sizes)) != self.action)

    @functools.cached_property
    def flags_first(self) -> Ints:
        return np.argsort(self.sizes > 2, kind="stable")

    @functools.cached_property
    def by_row(self) -> Ints:
        """[rows, inputs], with the inputs in the order `flags_first`."""
        return _transposed(self.codes.astype(np.int16, copy=False), self.flags_first)

    def joined(self, codes: Ints, sizes: list[int], is_fine: list[bool]) -> Self:
        """With further inputs."""
        codes = np.vstack([self.codes, codes], dtype=np.int16)
        edges = [np.arange(size + 1) for size in sizes]
        for index in np.flatnonzero(is_fine):
            own = codes[len(self.edges) + index]
            edges[index] = coarse_edges(own, sizes[index])
            own[:] = edges[index].searchsorted(own, "right") - 1
        return replace(self, codes=codes, edges=(*self.edges, *edges))

    def rows(self, chosen: Ints | Bools | slice) -> Self:
        # Plain indexing would lay the codes out by row, which makes every question slow.
        return replace(self, codes=self.codes.take(np.arange(self.codes.shape[1])[chosen], axis=1))

    def only(self, kept: list[int]) -> Self:
        action = kept.index(self.action) if self.action in kept else -1
        return type(self)(self.codes[kept], tuple(self.edges[each] for each in kept), action)

    def in_own_codes(self, question: Question) -> Question:
        variable, low, high = question
        edges = self.edges[variable]
        return Question(variable, edges.item(low), edges.item(high + 1) - 1)


def coarse_edges(codes: Ints, size: int, ranges: int = _RANGES) -> Ints:
    """The two outermost codes, which may lie beyond the data, are ranges of their own."""
    shares = np.bincount(codes, minlength=size).cumsum() / max(1, len(codes))
    quantiles = shares.searchsorted(np.arange(1, ranges) / ranges)
    even = np.linspace(0, size, ranges + 1).round().astype(int)
    return np.unique([*quantiles, *even, 1, size - 1])


@kernel
def _transposed(codes: Ints, order: Ints) -> Ints:
    """In blocks that stay in the processor's cache, which is several times as fast as NumPy."""
    by_row = np.empty((codes.shape[1], len(order)), np.int16)
    for start in range(0, len(by_row), 128):
        for column, own in enumerate(order):
            for row in range(start, min(start + 128, len(by_row))):
                by_row[row, column] = codes[own, row]
    return by_row
