"""Kinds of case in which the log never, or almost never, made some choice."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.questions import Question
from spmn_planning.data.schema import Schema
from spmn_planning.learning.effects.cases import Cases

_ALMOST_NEVER = 0.01
"""A share of the rows that an even split would give the choice."""
_ROWS_FOR_ANY_LOG = 75.0
"""So many rows for each choice show it even where the log makes it one time in twenty."""
_ROWS_FOR_A_LABEL = 5.0
"""For each choice. An even split would leave one out of so many in under 1% of logs."""
_LIKE_LABELS = 8
"""A scale with no more values is treated as labels are."""
_MOST_EXCLUSIONS = 32


class Exclusion(NamedTuple):
    question: Question
    choice: int


def find_exclusions(cases: Cases, decision: int, inputs: list[int]) -> list[Exclusion]:
    """Those that cover the most rows first."""
    schema, codes = cases.table.schema, cases.table.codes
    choices = int(schema.sizes[decision])
    found = []
    for index in inputs:
        size = int(schema.sizes[index])
        cells = (codes[index].astype(int) + 1) * choices + codes[decision]
        taken = np.bincount(cells, minlength=(size + 1) * choices).reshape(-1, choices)[1:]
        for question, counts, is_label in _kinds(schema, index, taken):
            rows = counts.sum()
            # Towards the end of a scale, a choice may fade out without ever being ruled out.
            is_sure = rows >= (_ROWS_FOR_A_LABEL if is_label else _ROWS_FOR_ANY_LOG) * choices
            is_absent = is_sure & (counts <= _ALMOST_NEVER * rows / choices)
            found += [
                (rows, Exclusion(question, each)) for each in np.flatnonzero(is_absent).tolist()
            ]
    kept: list[Exclusion] = []
    for _, new in sorted(found, key=lambda each: -each[0]):
        if len(kept) < _MOST_EXCLUSIONS and not any(_covers(each, new) for each in kept):
            kept.append(new)
    return kept


def without_excluded(allowed: Bools, exclusions: list[Exclusion], codes: Ints) -> Bools:
    """`allowed` is [rows, choices]. A row that would be left with no choice keeps them."""
    left = allowed.copy()
    for question, choice in exclusions:
        left[question.holds(codes), choice] = False
    return np.where(left.any(axis=1, keepdims=True), left, allowed)


def _kinds(schema: Schema, index: int, taken: Floats) -> list[tuple[Question, Floats, bool]]:
    """Each label or else, for each choice, the longest ends of the scale that all but lack it."""
    size, choices = taken.shape
    variable = schema.variables[index]
    if not variable.is_quantity:
        rare = np.flatnonzero(taken.min(axis=1) <= _ALMOST_NEVER * taken.sum(axis=1) / choices)
        return [(Question(index, code, code), taken[code], True) for code in rare.tolist()]
    found = []
    for is_low in (True, False):
        sums = taken[:: 1 if is_low else -1].cumsum(axis=0)[:-1]
        lacks = sums <= _ALMOST_NEVER * sums.sum(axis=1, keepdims=True) / choices
        for end in {int(np.flatnonzero(each)[-1]) for each in lacks.T if each.any()}:
            question = (
                Question(index, 0, end) if is_low else Question(index, size - 1 - end, size - 1)
            )
            found.append((question, sums[end], size <= _LIKE_LABELS))
    return found


def _covers(first: Exclusion, second: Exclusion) -> bool:
    wide, narrow = first.question, second.question
    is_alike = (first.choice, wide.variable) == (second.choice, narrow.variable)
    return is_alike and wide.low <= narrow.low and narrow.high <= wide.high
