"""Whether a column measures, labels or merely identifies its rows, and the variable it becomes."""

import dataclasses
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.data.binning import (
    MOST_EXACT_NUMBERS,
    Binning,
    Outcomes,
    as_label,
    utility_steps,
)
from spmn_planning.data.cells import NOT_AVAILABLE, TRUTH, WHOLE_FLOATS, decimal_marks, is_adorned
from spmn_planning.data.columns import MAX_LABELS, PADDED, Column
from spmn_planning.data.variable import NO_VALUE, Label, Variable
from spmn_planning.data.words import case_matters, fold

logger = logging.getLogger("spmn")

_DOSES = Binning(ranges=20)
"""Finer ranges gain little near a smooth optimum, and leave an assessment few rows in each."""
_ROWS_PER_SLIP = 20
"""In a column with this many numbers for each word, a word that occurs once is a slip."""
_MOST_OPTIONS = 8
"""A few cells such as `(1)` or `$5` are options on a form, and more are amounts."""
_LEAST_IDENTIFIED = 10
"""Among fewer rows, any column may happen not to repeat."""
_DISTINCT_SHARE = 0.8
"""Of an identifier's rows. It is below 1 because names have namesakes."""
_SERIAL_DAYS = (30_000, 60_000)
"""What a spreadsheet shows for the dates from 1982 to 2064, once they lose their format."""
_FRACTION = re.compile(r"\d+\.0*[1-9]\d*")
_WITH_UNIT = re.compile(r"[-+]?[\d.,]*\d ?([^\d\s]{1,5})")
_SHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#{3,})")
_ID_NAME = re.compile(
    r"((^|[\W_])(ids?|key|no|nr|idx|row|phone|ssn)|id_?num(ber)?|(?-i:[a-z]I[dD]))\.?$|^id[\W_]"
    r"|^(index|unnamed: 0|#|(case|record|patient|customer|account|serial)[ _]?number)$",
    re.IGNORECASE,
)


def variable_of(
    column: Column, is_decision: bool, outcomes: Outcomes | None = None, as_labels: bool = False
) -> Variable:
    """`outcomes` are what followed each row, if the column is known before a decision."""
    if as_labels or holds_labels(column, is_decision):
        return Variable(column.name, _labels(column, is_decision), is_decision)
    column.require(column.kind)
    numbers, entry = np.unique(column.numbers[column.counts > 0], return_inverse=True)
    if is_decision and len(numbers) > MOST_EXACT_NUMBERS and _is_continuous(column):
        return _doses(column.name, numbers, np.bincount(entry, column.counts[column.counts > 0]))
    if is_decision:
        _refuse_too_many(column)
        return Variable(column.name, tuple(map(as_label, numbers.tolist())), is_decision)
    if (
        "date" in fold(column.name)
        and _SERIAL_DAYS[0] < numbers[0] <= numbers[-1] < _SERIAL_DAYS[1]
    ):
        logger.warning("Column '%s' counts as numbers. If it holds dates, save it so.", column.name)
    steps: Iterable[int] = ()
    if outcomes and len(numbers) > MOST_EXACT_NUMBERS:
        steps = utility_steps(column.as_numbers(column.kind), outcomes)
    counts = np.bincount(entry, column.counts[column.counts > 0])
    return Binning().fit(column.name, numbers, counts, column.kind, steps)


def _is_continuous(column: Column) -> bool:
    """Whole numbers that keep recurring may be codes, and are each a choice."""
    return bool(
        (column.numbers[column.counts > 0] % 1).any()
        or column.counts.sum() < _ROWS_PER_SLIP * column.distinct
    )


def _doses(name: str, numbers: Floats, counts: Ints) -> Variable:
    """Ranges of a numeric decision, each named by a number in it that the log chose."""
    ranges = _DOSES.fit(name, numbers, counts)
    nearest = numbers[np.abs(numbers[:, None] - np.array(ranges.means)).argmin(axis=0)].tolist()
    labels = tuple(map(as_label, nearest))
    return dataclasses.replace(ranges, labels=labels, means=tuple(nearest), is_decision=True)


def holds_labels(column: Column, is_decision: bool) -> bool:
    """Whether the values are words or codes. Among numbers, a word is refused."""
    if column.has_words:
        _refuse_slips(column)
        return True
    if not column.distinct or column.values.dtype.kind == "b":
        return True
    if column.kind != "number":
        return is_decision
    is_few = is_decision or column.distinct <= MOST_EXACT_NUMBERS
    if _has_long_or_padded(column):
        return bool(is_few or column.distinct <= min(MAX_LABELS, column.counts.sum() / 2))
    if not is_few or column.values.dtype != object:
        return False
    may_be_options = column.written and (is_decision or column.distinct <= _MOST_OPTIONS)
    return bool(
        _are_truths(column)
        or (may_be_options and all(map(is_adorned, column.written)))
        or _spells_a_number_twice(column)
        or (is_decision and (column.doubt or _has_uneven_zeros(column)))
    )


def identifies(column: Column, things: int) -> bool:
    """Whether it has about one value for each of so many things, and measures nothing."""
    if things < _LEAST_IDENTIFIED or column.distinct < _DISTINCT_SHARE * things:
        return False
    if column.is_word.sum() * 2 > column.distinct:
        return _unit(column) is None
    is_whole = column.kind == "number" and not (column.numbers[column.counts > 0] % 1).any()
    return is_whole and (bool(_ID_NAME.search(column.name)) or _has_long_or_padded(column))


def _refuse_slips(column: Column) -> None:
    slips = column.counts[column.is_word]
    is_rare = (slips == 1).all() and column.counts.sum() > _ROWS_PER_SLIP * len(slips)
    is_measured = column.distinct - len(slips) > max(
        len(slips), 0 if is_rare else MOST_EXACT_NUMBERS
    )
    words = [*map(str, column.values[column.is_word])]
    has_two_marks = column.doubt and decimal_marks(words).total() == len(words)
    if is_measured or has_two_marks or column.values.dtype != object:
        column.require(column.kind)


def _has_long_or_padded(column: Column) -> bool:
    """Whether it has digits that a float would lose, as in `007` or 900000000000000001."""
    if column.values.dtype == object:
        may_be_padded = column.values[(column.counts > 0) & (column.numbers % 1 == 0)]
        if any(PADDED.fullmatch(str(each)) for each in may_be_padded):
            return True
    long = column.meanings[(column.counts > 0) & (np.abs(column.numbers) >= WHOLE_FLOATS)]
    return any(isinstance(each, int) and float(each) != each for each in long.tolist())


def _are_truths(column: Column) -> bool:
    return all(str(each).lower() in TRUTH for each in column.values[column.counts > 0])


def _spells_a_number_twice(column: Column) -> bool:
    """As in the versions `1.1` and `1.10`. But `2` and `2.0` are one number."""
    pairs = zip(column.texts, column.counts.tolist(), strict=True)
    texts = {text for text, count in pairs if count and _FRACTION.fullmatch(text)}
    return len(set(map(float, texts))) < len(texts)


def _has_uneven_zeros(column: Column) -> bool:
    """As in the versions `1.9` and `1.10`. Prices all have as many decimals."""
    decimals = [text.partition(".")[2] for text in column.written if "." in text]
    is_uneven = len(set(map(len, decimals))) > 1 and all(map(str.isdecimal, decimals))
    return is_uneven and any(each.endswith("0") and each.strip("0") for each in decimals)


def _labels(column: Column, is_decision: bool) -> tuple[Label, ...]:
    """Booleans stay booleans, whole numbers whole, and all else is text as it was written."""
    present, texts = np.flatnonzero(column.counts), column.texts
    if not len(present):
        return (NO_VALUE,)
    if _are_truths(column):
        return tuple(bool(each) for each in np.unique(column.numbers[present]))
    _refuse_too_many(column)
    values = column.values[present].tolist()
    if column.kind == "number" and all(type(each) is int for each in values):
        return tuple(sorted(values))
    if (is_error := np.array([bool(_SHEET_ERROR.fullmatch(each)) for each in texts])).any():
        raise column.complaint(is_error, "'{}' is a spreadsheet's error, and not a value.")
    if not column.has_words:
        if _spells_a_number_twice(column):
            logger.warning("Column '%s' spells a number two ways, so it holds labels.", column.name)
        order = sorted(present, key=lambda each: (column.meanings[each], texts[each]))
        return tuple(dict.fromkeys(texts[each] for each in order))
    if not is_decision and len(present) > _MOST_OPTIONS and (unit := _unit(column)):
        advice = f"Give the unit '{unit}' in the header, so that the cells are numbers."
        if len(present) > MOST_EXACT_NUMBERS:
            raise column.complaint(column.is_word, "'{}' is not a number. " + advice)
        logger.warning("Column '%s' counts as labels, in no order. %s", column.name, advice)
    return _spellings(column)


def _unit(column: Column) -> str | None:
    """The unit, if all the words are numbers with the same one."""
    matches = (_WITH_UNIT.fullmatch(str(each)) for each in column.values[column.is_word])
    units = {each and each[1] for each in matches}
    return units.pop() if len(units) == 1 else None


def _spellings(column: Column) -> tuple[Label, ...]:
    """The commonest spelling of each word, and every spelling where case tells codes apart."""
    words: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in zip(column.texts, column.counts, strict=True):
        if count:
            words[fold(text)][text] += count
    labels: list[str] = []
    for spellings in words.values():
        labels += spellings if case_matters(spellings) else [spellings.most_common(1)[0][0]]
    if markers := [each for each in labels if each.lower() in NOT_AVAILABLE]:
        logger.warning(
            "In column '%s', '%s' counts as a label. If it means unknown, empty those cells.",
            column.name,
            markers[0],
        )
    return tuple(sorted(labels, key=lambda each: (each.casefold(), each)))


def _refuse_too_many(column: Column) -> None:
    if column.distinct > MAX_LABELS:
        raise InputError(
            f"Column '{column.name}' has {column.distinct:,} different values, and the limit is "
            f"{MAX_LABELS:,}. If it only identifies rows, leave it out of the order."
        )
