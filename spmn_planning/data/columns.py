"""One column of a user's table to labels and codes."""

import contextlib
import logging
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from spmn_common.arrays import Bools, Floats, Ints, narrowest
from spmn_common.errors import InputError
from spmn_planning.data.measurements import MOST_EXACT_NUMBERS, measurement
from spmn_planning.data.schema import (
    MISSING,
    NO_VALUE,
    NOT_AVAILABLE,
    TRUTH,
    Label,
    Variable,
    fold,
)

logger = logging.getLogger("spmn")

MAX_LABELS = 5_000
_ROWS_PER_SLIP = 20
"""In a column with this many numbers for each word, a word that occurs once is a slip."""
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([,\s]\d{3})+)(\.\d*)?([eE][-+]?\d+)?")


class Column(NamedTuple):
    """A column's distinct values, and which of them each row has."""

    name: str
    values: np.ndarray
    """Numbers, booleans or tidied text."""
    numbers: Floats
    """Each value as a number, or NaN."""
    counts: Ints
    """Each value's rows. It is 0 for whatever stands for an empty cell."""
    rows: Ints
    """-1 also stands for an empty cell."""
    row_names: Any

    @classmethod
    def of(cls, name: str, series: pd.Series) -> "Column":
        rows, values = _distinct(series)
        counts = _count(rows, len(values))
        if values.dtype.kind in "biuf":
            numbers = np.where(np.isfinite(values), values, np.nan).astype(float)
            return cls(name, values, numbers, counts, rows, series.index)
        texts = np.array([str(value).strip().replace("\u2212", "-") for value in values], object)
        counts[texts == ""] = 0
        column = cls(name, texts, np.empty(0), counts, rows, series.index)
        is_marker = np.array([text.lower() in NOT_AVAILABLE for text in texts], bool)
        column = column._replace(numbers=column._read_numbers((counts > 0) & ~is_marker))
        # Among words, `NA` may be North America.
        if (column._is_word & ~is_marker).sum() * 2 < max(1, np.isfinite(column.numbers).sum()):
            counts[is_marker] = 0
        return column

    @property
    def empty_cells(self) -> int:
        return len(self.rows) - int(self.counts.sum())

    def is_empty(self) -> Bools:
        return np.append(self.counts == 0, True)[self.rows]

    def refuse_empty(self, among: Bools) -> None:
        if (is_bad := self.is_empty() & among).any():
            row = self.row_names[is_bad.argmax()]
            raise InputError(f"Row {row}, column '{self.name}': the cell is empty.")

    def as_numbers(self) -> Floats:
        """Each row's number, with NaN for an empty cell."""
        self._refuse_words()
        return np.append(self.numbers, np.nan)[self.rows]

    def cells(self, as_numbers: bool) -> np.ndarray:
        """Each row's value. That of an empty cell is arbitrary."""
        return np.append(self.numbers if as_numbers else self.values.astype(object), 0)[self.rows]

    def variable(self, is_decision: bool) -> Variable:
        is_number, is_word = (self.counts > 0) & np.isfinite(self.numbers), self._is_word
        numbers, entry = np.unique(self.numbers[is_number], return_inverse=True)
        is_measured = len(numbers) > max(MOST_EXACT_NUMBERS, is_word.sum())
        slips = self.counts[is_word]
        has_slips = (slips == 1).all() and self.counts.sum() > _ROWS_PER_SLIP * len(slips)
        if self.values.dtype != object or is_measured or (has_slips and len(numbers) > len(slips)):
            self._refuse_words()
        if is_measured and not is_decision:
            return measurement(self.name, numbers, np.bincount(entry, self.counts[is_number]))
        if (count := len(numbers) + is_word.sum()) > MAX_LABELS:
            raise InputError(
                f"Column '{self.name}' has {count:,} different values, and the limit is "
                f"{MAX_LABELS:,}. If it only identifies rows, leave it out of the order."
            )
        labels = self._spellings() if is_word.any() else self._number_labels(numbers)
        return Variable(self.name, tuple(labels) or (NO_VALUE,), is_decision)

    def codes(self, variable: Variable) -> tuple[Ints, bool]:
        """Each row's code or MISSING, and whether some value is not among the variable's own."""
        present = self.counts > 0
        if variable.cuts:
            self._refuse_words()
            codes, is_new = variable.nearest(self.numbers), np.zeros(len(present), bool)
        else:
            codes = np.array([*map(variable.encode, self.values.tolist())], np.int64)
            is_new = present & (codes == MISSING)
            if variable.is_quantity:
                codes[is_new] = variable.nearest(self.numbers[is_new])
        table = np.append(np.where(present, codes, MISSING), MISSING)
        table = table.astype(narrowest(MISSING, len(variable.labels)))
        if np.array_equal(table[:-1], np.arange(len(present))):
            return self.rows.astype(table.dtype, copy=False), bool(is_new.any())
        return table[self.rows], bool(is_new.any())

    @property
    def _is_word(self) -> Bools:
        return (self.counts > 0) & np.isnan(self.numbers)

    def _complain(self, is_bad: Bools, problem: str) -> InputError:
        row = int(np.argmax(np.append(is_bad, False)[self.rows]))
        cause = problem.format(self.values[self.rows[row]])
        return InputError(f"Row {self.row_names[row]}, column '{self.name}': {cause}")

    def _refuse_words(self) -> None:
        if self._is_word.any():
            raise self._complain(self._is_word, "'{}' is not a number.")

    def _number_labels(self, numbers: Floats) -> list[Label]:
        """Booleans stay booleans, and a code such as `007` keeps its zeros."""
        texts = [str(value) for value in self.values[self.counts > 0]]
        if all(text.lower() in TRUTH for text in texts):
            return [bool(number) for number in numbers]
        is_padded = any(re.match(r"0\d", text) for text in texts)
        if is_padded and len(texts) == len(numbers) and all(map(str.isdecimal, texts)):
            return [*sorted(texts, key=float)]
        return [int(number) if number.is_integer() else number for number in numbers.tolist()]

    def _spellings(self) -> list[Label]:
        """The commonest spelling of each word. Short codes such as `Aa` and `AA` stay apart."""
        counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for value, count in zip(self.values, self.counts, strict=True):
            if count:
                folded = fold(value)
                counts[folded if len(value) > 2 or folded == "no" else value][value] += count
        spellings = [max(each, key=each.__getitem__) for each in counts.values()]
        if markers := [each for each in spellings if each.lower() in NOT_AVAILABLE]:
            logger.warning(
                "In column '%s', '%s' counts as a label. If it means unknown, empty those cells.",
                self.name,
                markers[0],
            )
        return [*sorted(spellings, key=lambda each: (each.casefold(), each))]

    def _read_numbers(self, is_read: Bools) -> Floats:
        """`1,5` and `1,200.5` are numbers where the column leaves no doubt which it uses."""
        texts = self.values[is_read].tolist()
        if any("," in text for text in texts):
            decimal, grouped = (
                np.array([bool(each.fullmatch(text)) for text in texts])
                for each in (_DECIMAL_COMMA, _DECIMAL_POINT)
            )
            has_comma = is_read & np.array(["," in text for text in self.values])
            if (decimal == grouped).all() and (decimal & has_comma[is_read]).any():
                raise self._complain(
                    has_comma,
                    "the comma in '{}' could mark decimals or thousands. Save the column "
                    "without thousands separators, or with decimal points.",
                )
            is_decimal = decimal.sum() > grouped.sum()
            plain = str.maketrans({",": ".", ".": None} if is_decimal else {",": None})
            texts = [
                "".join(text.split()).translate(plain) if fits else ""
                for text, fits in zip(texts, decimal if is_decimal else grouped, strict=True)
            ]
        numbers = np.full(len(self.values), np.nan)
        numbers[is_read] = [_number(text) for text in texts]
        return np.where(np.isfinite(numbers), numbers, np.nan)


def _number(text: str) -> float:
    try:
        return float(text if text.isascii() else fold(text))
    except ValueError:
        return TRUTH.get(text.lower(), np.nan)


def _distinct(series: pd.Series) -> tuple[Ints, np.ndarray]:
    """Like `pd.factorize`, but some values may not occur. Hashing is skipped where it can be."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.codes, series.array.categories.to_numpy()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu":
        values = np.ascontiguousarray(series.to_numpy())
        if values.min() >= 0 and values.max() < MOST_EXACT_NUMBERS:
            return values.astype(np.int8, copy=False), np.arange(values.max() + 1)
    try:
        rows, distinct = pd.factorize(series)
    except TypeError:
        rows, distinct = pd.factorize(series.map(str, na_action="ignore"))
    if len(distinct) > MAX_LABELS and isinstance(distinct.dtype, pd.StringDtype):
        # So many can only be a measurement. If all are plain numbers, no Python need read them.
        with contextlib.suppress(ValueError):
            if np.isfinite(numbers := pa.array(distinct).cast(pa.float64()).to_numpy()).all():
                return rows, numbers
    values = (distinct.astype(str) if distinct.dtype.kind in "mM" else distinct).to_numpy()
    if values.dtype == np.float32:
        # 38.6 stays 38.6, and does not become 38.599998.
        values = values.astype(str).astype(float) if len(values) <= MAX_LABELS else values
    return rows.astype(narrowest(-1, len(values))), values


def _count(rows: Ints, values: int) -> Ints:
    if values <= 8:
        return np.array([np.count_nonzero(rows == value) for value in range(values)], np.int64)
    return np.bincount(rows.astype(np.intp) + 1, minlength=values + 1)[1:]
