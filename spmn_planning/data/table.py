"""Data as the learners take it: distinct rows of codes, each with a count."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, narrowest
from spmn_common.errors import TooLargeError
from spmn_common.row_index import RowIndex
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING

MAX_UTILITY = 1e100
"""Sums of squares of utilities must stay far inside a float."""
_PROBED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Table:
    schema: Schema
    codes: Ints
    """[variables, distinct rows]"""
    utilities: Floats
    """[utilities, distinct rows]"""
    counts: Ints
    """How often each distinct row occurs."""
    chances: Floats | None = None
    """For a lone decision, the chance that each row's choice had, if that is known."""
    positions: Ints | None = None
    """If the rows were kept in order, where each stood in the user's table."""

    @classmethod
    def from_columns(
        cls,
        schema: Schema,
        codes: Iterable[Ints],
        utilities: Iterable[Floats],
        in_order: bool = False,
        chances: Floats | None = None,
    ) -> "Table":
        """If `in_order`, every row keeps its place, repeats included."""
        codes, utilities = list(codes), list(utilities)
        keys = [*codes, *(numbered(each.astype(float)) for each in utilities)]
        keys += [] if chances is None else [numbered(chances)]
        rows = len(keys[0])
        example: Ints | slice = slice(None)
        counts = np.ones(rows, np.int64)
        if not in_order and (rows < 10 * _PROBED_ROWS or repeats_often(keys)):
            group, example = group_rows(keys, rows)
            counts = np.bincount(group)
        matrix = np.empty((len(codes), len(counts)), narrowest(MISSING, schema.sizes.max()))
        for row, column in zip(matrix, codes, strict=True):
            row[:] = column[example]
        values = np.array([column[example] for column in utilities], float)
        if (np.abs(values) > MAX_UTILITY).any():
            raise TooLargeError(f"A utility is past the limit of {MAX_UTILITY:g}.")
        chances = None if chances is None else chances[example]
        return cls(schema, matrix, values.reshape(-1, len(counts)), counts, chances)

    def __len__(self) -> int:
        return int(self.counts.sum())

    @functools.cached_property
    def has_gaps(self) -> Bools:
        """For each variable, whether it is missing in some row."""
        return self.codes.min(axis=1) == MISSING

    @functools.cached_property
    def rows(self) -> Ints:
        """[distinct rows, variables], as the passes over a network take them."""
        return np.ascontiguousarray(self.codes.T, np.int16)

    @functools.cached_property
    def _ends(self) -> Ints:
        return self.counts.cumsum()

    def take(self, rows: Ints, counts: Ints) -> "Table":
        codes, utilities = self.codes.take(rows, axis=1), self.utilities.take(rows, axis=1)
        chances, positions = (
            None if each is None else each[rows] for each in (self.chances, self.positions)
        )
        return Table(self.schema, codes, utilities, counts, chances, positions)

    def grouped(self) -> "Table":
        """With equal rows as one."""
        group, example = group_rows([*self.codes, *map(numbered, self.utilities)], len(self.counts))
        return self.take(example, np.bincount(group, self.counts).astype(np.int64))

    def recounted(self, counts: Ints) -> "Table":
        kept = np.flatnonzero(counts)
        return self.take(kept, counts[kept])

    def at_most(self, rows: int, rng: np.random.Generator) -> "Table":
        """The table if it has no more distinct rows than this, and otherwise a sample of it."""
        if len(self.counts) <= rows:
            return self
        drawn = np.sort(rng.choice(self._ends[-1], rows, replace=False, shuffle=False))
        return self.take(*np.unique(self._ends.searchsorted(drawn, "right"), return_counts=True))

    def fold(self, index: int, folds: int, seed: int | None) -> tuple["Table", "Table"]:
        """Deal the rows into folds at random, and return the others and fold number `index`."""
        dealt = np.random.default_rng(seed).multinomial(self.counts, np.full(folds, 1 / folds))[
            :, index
        ]
        if not 0 < dealt.sum() < len(self):
            return self, self
        return self.recounted(self.counts - dealt), self.recounted(dealt)


def repeats_often(columns: Sequence[Ints]) -> bool:
    """Whether a sample of the rows suggests that grouping equal ones would save work."""
    probe = [column[:: len(column) // _PROBED_ROWS + 1] for column in columns]
    return len(group_rows(probe, len(probe[0]))[1]) < 0.9 * len(probe[0])


def group_rows(columns: Iterable[Ints], rows: int) -> tuple[Ints, Ints]:
    """Number the distinct combinations of values of -1 or more.

    Returns each row's group, and one row of each group.
    """
    key, span = np.zeros(rows, np.int64), 1
    for column in columns:
        low, high = int(column.min(initial=0)), int(column.max(initial=0))
        if span * (high - low + 1) >= 2**63:
            key = numbered(key)
            span = int(key.max()) + 1
        key *= high - low + 1
        key += column
        span *= high - low + 1
    group = numbered(key)
    example = np.empty(group.max(initial=-1) + 1, np.int64)
    example[group] = np.arange(rows)
    return group, example


def numbered(values: np.ndarray) -> Ints:
    """Number 64-bit integers or floats in the order of their first appearance."""
    return RowIndex(1).add((values + 0).view(np.uint64)[:, None]).astype(np.int64)
