"""Whether cells are numbers, dates, times or words, and what each of them means.

A column is read as a whole, because one cell can settle what another's comma or slash stands for.
"""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from spmn_planning.data import dates

Kind = Literal["number", "date", "time"]
"""A date is held as the seconds since 1970, and a time as the seconds since midnight."""
Number = int | float

WHOLE_FLOATS = 2**53
"""A float holds every whole number up to this."""
TRUTH = {"false": 0, "true": 1}
NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
"""What programs write in place of a number that is not known."""
TWO_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose mark could stand before decimals or between thousands."""

_CURRENCY = "[$€£¥₹]"
_ADORNMENT = re.compile(rf"(?<!\d){_CURRENCY} ?| ?{_CURRENCY}(?!\d)")
_ACCOUNTING = re.compile(r"\((.+)\)|(.+)-")
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "\u2212\u00a0\u2009\u202f\u2019'", "-     "
)
_EXPONENT = r"([eE][-+]?\d+)?"
_POINT = re.compile(
    rf"[-+]?(\d*|[1-9]\d{{0,2}}(([, ]\d{{3}})+|(,\d\d)+,\d{{3}}))(\.\d*)?{_EXPONENT}"
)
_COMMA = re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([. ]\d{{3}})+)(,\d+)?{_EXPONENT}")
_WITHOUT_GROUPS = {
    _POINT: str.maketrans("", "", ", "),
    _COMMA: str.maketrans(",", ".", ". "),
}
_BARE = re.compile(r"[-+\d.eE]*")


class Doubt(NamedTuple):
    cell: int
    problem: str
    """With `{}` for the cell."""


class Reading(NamedTuple):
    meanings: list[Number | None]
    """None for a word. A whole number has all of its digits."""
    kind: Kind = "number"
    doubt: Doubt | None = None
    """Set if the cells could as well be read otherwise."""


def read_cells(cells: Sequence[Any]) -> Reading:
    """Cells are text without outer spaces, or Python values. The commonest kind is the column's."""
    numbers = _read_numbers(cells)
    if 2 * numbers.meanings.count(None) <= len(cells):
        return numbers
    day_first, month_first = ([dates.as_date(c, order) for c in cells] for order in (True, False))
    doubt = None
    if day_first != month_first and day_first.count(None) == month_first.count(None):
        doubt = Doubt(
            next(cell for cell, day in enumerate(day_first) if day != month_first[cell]),
            "'{}' could start with the day or the month. Write dates like 2024-01-31.",
        )
    readings = (
        numbers,
        Reading(min(day_first, month_first, key=lambda each: each.count(None)), "date", doubt),
        Reading([dates.as_time(cell) for cell in cells], "time"),
    )
    return min(readings, key=lambda each: each.meanings.count(None))


def as_number(value: Any) -> Number | None:
    """The finite number that one value or its text stands for beyond doubt, if any."""
    (number,), _, doubt = _read_numbers([value.strip() if isinstance(value, str) else value])
    return None if doubt else number


def spell(number: Number, kind: Kind = "number") -> str:
    """The shortest text that reads back as the same."""
    if kind == "number":
        return str(number).removesuffix(".0")
    return dates.spell_date(number) if kind == "date" else dates.spell_time(number)


def is_adorned(text: str) -> bool:
    """Whether a number has a currency, brackets or a closing minus."""
    return bool(_ADORNMENT.search(text) or _ACCOUNTING.fullmatch(text))


def decimal_marks(texts: Sequence[str]) -> Counter[str]:
    """How many of the texts are numbers only with a decimal point, and only with a comma."""
    fits = Counter((bool(_POINT.fullmatch(each)), bool(_COMMA.fullmatch(each))) for each in texts)
    return +Counter({".": fits[True, False], ",": fits[False, True]})


def _read_numbers(cells: Sequence[Any]) -> Reading:
    texts = [cell if isinstance(cell, str) else "" for cell in cells]
    joined = "".join(texts)
    if _BARE.fullmatch(joined):
        # Most columns are as Python writes them, and need no closer look.
        with contextlib.suppress(ValueError):
            bare = [
                float(text) if text else _typed_number(cell)
                for cell, text in zip(cells, texts, strict=True)
            ]
            if max(map(abs, filter(None, bare)), default=0) < WHOLE_FLOATS:
                return Reading(bare, doubt=_doubt_about_marks(texts) if "." in joined else None)
    texts = [_unadorned(text) for text in texts]
    marks = decimal_marks(texts)
    notation = _COMMA if marks[","] > marks["."] else _POINT
    plain = _WITHOUT_GROUPS[notation]
    meanings = [
        _plain_number(text.translate(plain))
        if text and notation.fullmatch(text)
        else _typed_number(cell)
        for cell, text in zip(cells, texts, strict=True)
    ]
    doubt = None if marks else _doubt_about_marks(texts)
    if len(marks) > 1:
        odd = next(
            i for i, t in enumerate(texts) if decimal_marks([t]) and not notation.fullmatch(t)
        )
        doubt = Doubt(odd, "'{}' has another decimal mark than the rest of its column.")
    elif len(set(symbols := re.findall(_CURRENCY, joined))) > 1:
        odd = next(i for i, cell in enumerate(cells) if symbols[0] in str(cell))
        doubt = Doubt(odd, "'{}' has another currency than some of its column.")
    return Reading(meanings, doubt=doubt)


def _unadorned(text: str) -> str:
    text = _ADORNMENT.sub("", text.translate(_TO_ASCII))
    negative = _ACCOUNTING.fullmatch(text)
    return "-" + (negative[1] or negative[2]).strip() if negative else text


def _doubt_about_marks(texts: list[str]) -> Doubt | None:
    """`1,250` is always in doubt. `1.250` is a decimal, unless whole numbers beside it jar."""
    marked = [text for text in texts if "." in text or "," in text]
    if not marked or not all(map(TWO_WAY.fullmatch, marked)):
        return None
    wholes = [abs(float(text)) for text in texts if text.lstrip("+-").isdecimal()]
    is_in_doubt = any("," in text for text in marked)
    if not is_in_doubt and wholes and max(wholes) < 1000:
        # A program that pads decimals with zeros would have padded the whole numbers too.
        is_padded = any(text.endswith("0") for text in marked)
        is_in_doubt = is_padded or max(wholes) > max(99, *(abs(float(text)) for text in marked))
    if not is_in_doubt:
        return None
    return Doubt(
        texts.index(marked[0]),
        "the mark in '{}' could stand for decimals or thousands. Save the column without "
        "thousands separators, and any decimals with a point and in equal number.",
    )


def _plain_number(text: str) -> Number | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if abs(number) < WHOLE_FLOATS:
        return number
    if math.isinf(number):
        return None
    whole, _, decimals = text.partition(".")
    is_whole = "e" not in text.lower() and not decimals.strip("0")
    return int(Decimal(whole)) if is_whole else number


def _typed_number(cell: Any) -> Number | None:
    if isinstance(cell, str):
        return TRUTH.get(cell.casefold())
    if isinstance(cell, np.number | np.bool_) and not isinstance(cell, np.timedelta64):
        cell = cell.item()
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, int):
        return int(cell) if cell.bit_length() < 1000 else None
    return _plain_number(str(cell)) if isinstance(cell, Decimal) and cell.is_finite() else None
