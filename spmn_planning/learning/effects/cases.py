"""A table's rows one by one, in a random order, and in folds for cross-fitting."""

import functools
import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.table import Table

FOLDS = 5
MODELS = FOLDS + 1
"""Whatever is fitted has a model without each fold, and then one of all the rows."""
_MOST_ROWS, _MOST_CELLS = 250_000, 10_000_000


@dataclass(frozen=True, eq=False)
class Cases:
    table: Table
    """Every count is 1."""

    @classmethod
    def of(cls, table: Table, seed: int | None, most: int = _MOST_ROWS) -> Self:
        """A sample, if the table is very large."""
        count = min(len(table), most, _MOST_CELLS // len(table.codes))
        drawn = np.random.default_rng(seed).choice(len(table), count, replace=False)
        return cls(
            table.take(table.counts.cumsum().searchsorted(drawn, "right"), np.ones(count, int))
        )

    def __len__(self) -> int:
        return len(self.table.counts)

    @functools.cached_property
    def folds(self) -> list[slice]:
        ends = np.linspace(0, len(self), FOLDS + 1).astype(int).tolist()
        return [slice(*each) for each in itertools.pairwise(ends)]

    @property
    def held_out(self) -> list[slice]:
        """For each model, the rows that it has not seen."""
        return [*self.folds, slice(0, 0)]

    def crossed(self, by_model: Floats | list[Floats]) -> Floats:
        """From [models, rows, ...], each row's entry under the model that has not seen it."""
        return np.concatenate(
            [each[fold] for each, fold in zip(by_model, self.folds, strict=False)]
        )

    def compared(self, by_model: list[Ints]) -> Ints:
        """[2, rows]: each row's choice by the model that has not seen it, and by another fold's."""
        return np.array([self.crossed(by_model), self.crossed([*by_model[1:FOLDS], by_model[0]])])

    def without(self, fold: slice) -> Table:
        kept = np.delete(np.arange(len(self)), fold)
        return self.table.take(kept, self.table.counts[kept])

    def gained(self, stage: int) -> Floats:
        """The utility that follows one decision, up to the next."""
        return self.table.utilities[self.table.schema.utilities_at(stage + 1)].sum(axis=0)
