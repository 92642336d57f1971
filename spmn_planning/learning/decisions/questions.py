"""The yes-or-no questions on which a sum node above a decision may split."""

from dataclasses import dataclass

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.data.questions import Question, answers
from spmn_planning.data.table import Table

_MOST_UNORDERED_NUMBERS = 8
"""A numeric variable with more values than this is asked "at most?" rather than "equal to?"."""


@dataclass(frozen=True)
class Questions:
    """Question q asks whether `variable[q]` is from `low[q]` to `high[q]`. Sorted by variable."""

    variable: Ints
    low: Ints
    high: Ints
    is_coarse: Ints
    """Marks a few of each variable's thresholds, for searches that cannot afford all of them."""

    @classmethod
    def about(cls, table: Table) -> "Questions":
        found: list[tuple[int, int, int, bool]] = []
        for index, (variable, codes) in enumerate(
            zip(table.schema.variables, table.codes, strict=True)
        ):
            rows = np.bincount(codes)
            present = np.flatnonzero(rows).tolist()
            if len(present) == 2:
                # Asking for the rarer value keeps the answers sparse.
                rarer = min(present, key=rows.__getitem__)
                found.append((index, rarer, rarer, True))
            elif len(present) > _MOST_UNORDERED_NUMBERS and variable.is_ordered:
                gap = len(present) // _MOST_UNORDERED_NUMBERS
                ranked = enumerate(present[:-1], 1)
                found += [(index, 0, code, rank % gap == 0) for rank, code in ranked]
            elif len(present) > 2:
                found += [(index, code, code, True) for code in present]
        return cls(*np.array(found, np.int64).reshape(-1, 4).T)

    def on(self, variables: range) -> Ints:
        return np.arange(*np.searchsorted(self.variable, [variables.start, variables.stop]))

    def answers(self, table: Table, asked: Ints, rows: Ints | slice = slice(None)) -> np.ndarray:
        """[rows, asked], as 0 or 1."""
        questions = map(Question, self.variable[asked], self.low[asked], self.high[asked])
        return np.ascontiguousarray(answers(questions, table.codes, rows).T).view(np.uint8)
