"""Data as the learners take it: distinct rows of codes, each with a count."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Table:
    schema: Schema
    codes: Ints
    """[variables, distinct rows]"""
    utilities: Floats
    """[utilities, distinct rows]"""
    counts: Ints
    """How often each distinct row occurs."""

    @classmethod
    def from_columns(
        cls, schema: Schema, codes: Iterable[Ints], utilities: Iterable[Floats]
    ) -> "Table":
        codes, utilities = list(codes), list(utilities)
        keys = [*codes, *(pd.factorize(column)[0] for column in utilities)]
        group, example = group_rows(keys, len(keys[0]))
        return cls(
            schema,
            np.array([column[example] for column in codes], np.int16),
            np.array([column[example] for column in utilities], float).reshape(-1, len(example)),
            np.bincount(group),
        )

    def __len__(self) -> int:
        return int(self.counts.sum())

    def recounted(self, counts: Ints) -> "Table":
        kept = np.flatnonzero(counts)
        return Table(
            self.schema,
            self.codes.take(kept, axis=1),
            self.utilities.take(kept, axis=1),
            counts[kept],
        )

    def fold(self, index: int, folds: int, seed: int | None) -> tuple["Table", "Table"]:
        """Deal the rows into folds at random, and return the others and fold number `index`."""
        dealt = np.random.default_rng(seed).multinomial(self.counts, np.full(folds, 1 / folds))[
            :, index
        ]
        if not 0 < dealt.sum() < len(self):
            return self, self
        return self.recounted(self.counts - dealt), self.recounted(dealt)


def group_rows(columns: Iterable[Ints], rows: int) -> tuple[Ints, Ints]:
    """Number the distinct combinations of values of -1 or more.

    Returns each row's group, and one row of each group.
    """
    key, span = np.zeros(rows, np.int64), 1
    for column in columns:
        low, high = int(column.min(initial=0)), int(column.max(initial=0))
        if span * (high - low + 1) >= 2**63:
            key, distinct = pd.factorize(key)
            span = len(distinct)
        key *= high - low + 1
        key += column
        span *= high - low + 1
    group, distinct = pd.factorize(key)
    example = np.empty(len(distinct), np.int64)
    example[group] = np.arange(rows)
    return group, example
