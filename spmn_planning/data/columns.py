"""One column of a user's table as its distinct values, and what they mean."""

import contextlib
import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from spmn_common.arrays import Bools, Floats, Ints, narrowest
from spmn_common.errors import InputError
from spmn_planning.data.binning import MOST_EXACT_NUMBERS
from spmn_planning.data.cells import (
    NOT_AVAILABLE,
    TWO_WAY,
    WHOLE_FLOATS,
    Doubt,
    Kind,
    read_cells,
    spell,
)
from spmn_planning.data.table import MAX_UTILITY
from spmn_planning.data.variable import MISSING, Variable

MAX_LABELS = 5_000
PADDED = re.compile(r"0\d+")
"""A code such as 007."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column's distinct values, and which of them each row has."""

    name: str
    values: np.ndarray
    """As they came, but for outer spaces."""
    meanings: np.ndarray
    """Each value as a number with all of its digits. None or NaN for a word."""
    counts: Ints
    """Each value's rows. It is 0 for whatever stands for an empty cell."""
    rows: Ints
    """-1 also stands for an empty cell."""
    row_names: Any
    kind: Kind = "number"
    doubt: Doubt | None = None

    @classmethod
    def of(cls, name: str, series: pd.Series) -> "Column":
        rows, values = _distinct(series)
        counts = _count(rows, len(values))
        if values.dtype.kind in "biuf":
            return cls(name, values, values, counts, rows, series.index)
        if values.dtype.kind in "mM":
            is_date = values.dtype.kind == "M"
            seconds = (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s")
            kind: Kind = "date" if is_date else "time"
            return cls(name, values, seconds, counts, rows, series.index, kind)
        cells = [str.strip(value) if isinstance(value, str) else value for value in values.tolist()]
        is_marker = np.array([type(c) is str and c.lower() in NOT_AVAILABLE for c in cells], bool)
        tidy = np.fromiter(cells, object, len(cells))
        counts[[type(cell) is str and not cell for cell in cells]] = 0
        is_read = (counts > 0) & ~is_marker
        meanings, kind, doubt = read_cells(np.where(is_read, tidy, "").tolist())
        known = len(meanings) - meanings.count(None)
        # Among words, `NA` may be North America.
        if (is_read.sum() - known) * 2 < max(1, known):
            counts[is_marker] = 0
        return cls(name, tidy, np.array(meanings, object), counts, rows, series.index, kind, doubt)

    @functools.cached_property
    def numbers(self) -> Floats:
        """Each value as a float, or NaN."""
        numbers = self.meanings.astype(float)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @functools.cached_property
    def texts(self) -> list[str]:
        if self.values.dtype.kind in "mM":
            return [spell(each, self.kind) for each in self.numbers.tolist()]
        return [spell(each) if type(each) is float else str(each) for each in self.values.tolist()]

    @functools.cached_property
    def written(self) -> list[str]:
        """The values that came as text."""
        values = self.values[self.counts > 0] if self.values.dtype == object else ()
        return [each for each in values if isinstance(each, str)]

    @functools.cached_property
    def is_word(self) -> Bools:
        return (self.counts > 0) & np.isnan(self.numbers)

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.counts))

    @property
    def empty_cells(self) -> int:
        return len(self.rows) - int(self.counts.sum())

    @property
    def has_words(self) -> bool:
        return bool(self.is_word.any())

    def is_empty(self) -> Bools:
        return np.append(self.counts == 0, True)[self.rows]

    def refuse_empty(self, among: Bools) -> None:
        if (is_bad := self.is_empty() & among).any():
            row = self.row_names[is_bad.argmax()]
            raise InputError(f"Row {row}, column '{self.name}': the cell is empty.")

    def as_numbers(self, kind: Kind = "number") -> Floats:
        """Each row's number, with NaN for an empty cell."""
        self.require(kind)
        return np.append(self.numbers, np.nan)[self.rows]

    def as_utilities(self) -> Floats:
        if (is_huge := (self.counts > 0) & (np.abs(self.numbers) > MAX_UTILITY)).any():
            problem = f"'{{}}' is past the limit of {MAX_UTILITY:g}. Give it in a larger unit."
            raise self.complaint(is_huge, problem)
        return self.as_numbers()

    def cells(self, as_numbers: bool) -> np.ndarray:
        """Each row's value or exact number, as an object. That of an empty cell is arbitrary."""
        own = self.meanings if as_numbers else self.values
        own = np.array(self.texts, object) if own.dtype.kind in "mM" else own.astype(object)
        return np.append(own, np.array([None]))[self.rows]

    def codes(self, variable: Variable) -> tuple[Ints, bool]:
        """Each row's code or MISSING, and whether some value is not among the variable's own."""
        present = self.counts > 0
        if variable.cuts:
            self.require(variable.kind)
        elif variable.is_ordered:
            self._refuse_doubt()
        if (variable.is_quantity or variable.cuts) and self.kind == variable.kind:
            codes = variable.encode_numbers(self.numbers)
            variable.notice_far(self.numbers[present])
            own = self.numbers if variable.cuts else np.array(variable.labels, float)[codes]
            is_new = own != self.numbers
        else:
            meanings = [None] * len(present) if self.doubt else self.meanings.tolist()
            pairs = zip(self.texts, meanings, strict=True)
            codes = np.array([variable.find(text, self.kind, each) for text, each in pairs], int)
            is_new = codes == MISSING
        table = np.append(np.where(present, codes, MISSING), MISSING)
        table = table.astype(narrowest(MISSING, len(variable.labels)))
        has_new = bool((is_new & present).any())
        if np.array_equal(table[:-1], np.arange(len(present))):
            return self.rows.astype(table.dtype, copy=False), has_new
        return table[self.rows], has_new

    def complaint(self, is_bad: Bools, problem: str) -> InputError:
        """The error for the first row with one of these values, which `{}` stands for."""
        row = int(np.argmax(np.append(is_bad, False)[self.rows]))
        cause = problem.replace("{}", self.texts[self.rows[row]], 1)
        return InputError(f"Row {self.row_names[row]}, column '{self.name}': {cause}")

    def _refuse_doubt(self) -> None:
        if self.doubt:
            is_doubted = np.arange(len(self.values)) == self.doubt.cell
            raise self.complaint(is_doubted, self.doubt.problem)

    def require(self, kind: Kind) -> None:
        """Refuse any cell that is not beyond doubt of this kind."""
        is_other = self.is_word if kind == self.kind else self.counts > 0
        self._refuse_doubt()
        if is_other.any():
            raise self.complaint(is_other, f"'{{}}' is not a {kind}.")


def _distinct(series: pd.Series) -> tuple[Ints, np.ndarray]:
    """Like `pd.factorize`, but some values may not occur. Hashing is skipped where it can be."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu":
        values = np.ascontiguousarray(series.to_numpy())
        if values.min() >= 0 and values.max() < MOST_EXACT_NUMBERS:
            return values.astype(np.int8, copy=False), np.arange(values.max() + 1)
    if isinstance(series.dtype, pd.CategoricalDtype):
        rows, distinct = series.array.codes, series.array.categories
    else:
        try:
            rows, distinct = pd.factorize(series)
        except (TypeError, pa.ArrowException):
            rows, distinct = pd.factorize(series.map(str, na_action="ignore"))
        rows = rows.astype(narrowest(-1, len(distinct)))
    if len(distinct) > MAX_LABELS and isinstance(distinct.dtype, pd.StringDtype):
        # So many can only be a measurement. If all are plain numbers, no Python need read them.
        with contextlib.suppress(ValueError):
            numbers = pa.array(distinct).cast(pa.float64()).to_numpy()
            is_plain = (np.abs(numbers) < WHOLE_FLOATS).all() and _are_plain(distinct, numbers)
            if is_plain:
                return rows, numbers
    if isinstance(distinct.dtype, pd.DatetimeTZDtype):
        distinct = distinct.tz_convert(None)
    values = distinct.to_numpy()
    if values.dtype == np.float32 and len(values) <= MAX_LABELS:
        # 38.6 stays 38.6, and does not become 38.599998.
        values = values.astype(str).astype(float)
    return rows, values


def _are_plain(texts: pd.Index, numbers: Floats) -> bool:
    """Whether they are neither padded codes nor, it may be, thousands."""
    marked = texts[numbers % 1 != 0]
    if len(marked):
        return not marked[:MAX_LABELS].str.fullmatch(TWO_WAY.pattern).all()
    return not texts.str.fullmatch(PADDED.pattern).any()


def _count(rows: Ints, values: int) -> Ints:
    if values <= 8:
        return np.array([np.count_nonzero(rows == value) for value in range(values)], np.int64)
    return np.bincount(rows.astype(np.intp) + 1, minlength=values + 1)[1:]
