"""When two spellings are the same word."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from spmn_common.errors import InputError, unknown_name

FORMULA_STARTS = ("=", "+", "-", "@")
_LETTERS = re.compile(r"[^\W\d_]+")
_BRAND = re.compile(r"A?a+Aa+")
"""The case of McDonald or iPhone."""


def fold(text: str) -> str:
    """What is left of a word without its letter case, outer spaces, full stop and Unicode form."""
    return _tidy(text).casefold()


def case_matters(spellings: Collection[str]) -> bool:
    """Whether spellings that fold alike are codes such as `aBcdE` or `Aa`, and not one word."""
    distinct = set(map(_tidy, spellings))
    if len(distinct) < 2:
        return False
    if all(len(each) <= 2 and each.casefold() != "no" for each in distinct):
        return True
    mixed = [shapes for shapes in map(_mixed_cases, distinct) if shapes]
    return len(mixed) > 1 or not all(_BRAND.fullmatch(shape) for each in mixed for shape in each)


def match_name(kind: str, name: str, names: Sequence[str]) -> int:
    """The position of a name. Case and outer spaces matter only where they tell names apart."""
    found = [index for index, each in enumerate(names) if each == name]
    found = found or [index for index, each in enumerate(names) if fold(each) == fold(str(name))]
    if not found:
        raise unknown_name(kind, name, names)
    if len(found) > 1:
        raise InputError(f"More than one {kind} is called '{name}'.")
    return found[0]


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip()
    if text.startswith("'") and text.startswith(FORMULA_STARTS, 1):
        text = text[1:]  # The quote that keeps it text in a spreadsheet
    return text[:-1] if len(text) > 3 and text.endswith(".") else text


def _mixed_cases(text: str) -> list[str]:
    """The case, as in `aAaa`, of each run of letters that is not cased as in prose."""
    return [
        "".join("A" if letter.isupper() else "a" for letter in run)
        for run in _LETTERS.findall(text)
        if run not in (run.lower(), run.upper(), run.capitalize())
    ]
