"""One column of a user's table to labels and codes."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.data.schema import MISSING, Label, Variable, as_number, fold

MAX_LABELS = 5_000
_MOST_EXACT_NUMBERS = 64
_RANGES = 64
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([,\s]\d{3})+)(\.\d*)?([eE][-+]?\d+)?")


class Column(NamedTuple):
    """A column's distinct values, tidied, and which of them each row has (-1 if it is empty)."""

    name: str
    values: list[Any]
    rows: Ints
    row_names: Any

    @classmethod
    def of(cls, name: str, series: pd.Series) -> "Column":
        rows, distinct = pd.factorize(series)
        values = [
            value.strip().replace("\u2212", "-") if isinstance(value, str) else value
            for value in distinct.tolist()
        ]
        if "" in values:
            rows[np.isin(rows, [i for i, value in enumerate(values) if value == ""])] = -1
        column = cls(name, values, rows, series.index)
        return column._replace(values=column._with_commas_read())

    def complain(self, row: int, problem: str) -> InputError:
        return InputError(f"Row {self.row_names[row]}, column '{self.name}': {problem}")

    def require_complete(self) -> None:
        if (self.rows < 0).any():
            raise self.complain(
                int(np.argmin(self.rows)), "the cell is empty. Fill it in or remove the row."
            )

    def numbers(self) -> Floats:
        """The column as numbers, all of which must be there."""
        self.require_complete()
        numbers = np.array([as_number(value) for value in self.values], float)
        if np.isnan(numbers).any():
            bad = int(np.argmax(np.isnan(numbers)))
            raise self.complain(
                int(np.argmax(self.rows == bad)), f"'{self.values[bad]}' is not a number."
            )
        return numbers[self.rows]

    def variable(self, is_decision: bool) -> Variable:
        self.require_complete()
        numbers = {as_number(value) for value in self.values}
        mostly_numbers = len(numbers) > max(_MOST_EXACT_NUMBERS, len(self.values) // 2)
        if mostly_numbers and not is_decision:
            return measurement(self.name, self.numbers())
        labels: list[Label] = list(self._spellings())
        if None not in numbers:
            labels = [
                int(x) if x.is_integer() else x for x in sorted(x for x in numbers if x is not None)
            ]
        if len(labels) > MAX_LABELS:
            raise InputError(
                f"Column '{self.name}' has {len(labels):,} different values, and the limit is "
                f"{MAX_LABELS:,}. If it only identifies rows, leave it out of the order."
            )
        return Variable(self.name, tuple(labels), is_decision)

    def codes(self, variable: Variable) -> Ints:
        """MISSING stands for an empty cell, or a value that the variable does not have."""
        return np.array([*map(variable.encode, self.values), MISSING], np.int16)[self.rows]

    def _spellings(self) -> list[str]:
        """The commonest spelling of each word. Short codes such as `Aa` and `AA` stay apart."""
        counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for value, count in zip(map(str, self.values), np.bincount(self.rows), strict=True):
            folded = fold(value)
            counts[folded if len(value) > 2 or folded == "no" else value][value] += count
        return sorted(
            (max(each, key=each.__getitem__) for each in counts.values()),
            key=lambda s: (s.casefold(), s),
        )

    def _with_commas_read(self) -> list[Any]:
        """Read `1,5` and `1,200.5` as numbers where the column leaves no doubt which it uses."""
        texts = [value for value in self.values if isinstance(value, str) and value]
        commas = [text for text in texts if "," in text]
        if not commas:
            return self.values
        decimal, grouped = (
            all(map(each.fullmatch, texts)) for each in (_DECIMAL_COMMA, _DECIMAL_POINT)
        )
        if decimal and grouped:
            raise self.complain(
                int(np.argmax(self.rows == self.values.index(commas[0]))),
                f"the comma in '{commas[0]}' could mark decimals or thousands. Save the column "
                "without thousands separators, or with decimal points.",
            )
        if not (decimal or grouped):
            return self.values
        plain = str.maketrans({",": ".", ".": None} if decimal else {",": None})
        return [
            "".join(v.split()).translate(plain) if isinstance(v, str) else v for v in self.values
        ]


def measurement(name: str, numbers: np.ndarray) -> Variable:
    """A variable for a numeric column: its own values if they are few, or else quantile ranges."""
    distinct = np.sort(pd.unique(numbers))
    if len(distinct) <= _MOST_EXACT_NUMBERS:
        return Variable(name, tuple(distinct.tolist()))
    levels = np.arange(1, _RANGES) / _RANGES
    cuts = np.unique(np.quantile(numbers, levels, method="inverted_cdf")).tolist()
    labels = [*(f"up to {cut:.10g}" for cut in cuts), f"over {cuts[-1]:.10g}"]
    return Variable(name, tuple(labels), cuts=tuple(cuts))
