"""The best policy of a few plain rules, given what each choice is worth in each row."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.data.questions import Question
from spmn_planning.data.variable import MISSING
from spmn_planning.learning.effects.boosting import Asked

_MOST_ROWS = 8_000
"""The worth of a choice has no noise here, so a sample serves."""
_TRIED_INPUTS = 2
"""At each node, for each of two criteria. The one whose sides then split best is taken."""


class Rules(NamedTuple):
    """A choice or, if there is a question, two further sets of rules."""

    choice: int
    question: Question | None = None
    yes: "Rules | None" = None
    no: "Rules | None" = None

    def choose(self, codes: Ints) -> Ints:
        if not (self.question and self.yes and self.no):
            return np.full(codes.shape[1], self.choice)
        return np.where(self.question.holds(codes), self.yes.choose(codes), self.no.choose(codes))


class Ruled(NamedTuple):
    value: float
    """Per row, less that of the best choice in each."""
    rules: Rules


def best_rules(asked: Asked, inputs: list[int], values: Floats, most: int) -> list[Ruled]:
    """The best with at most one rule, two, and so on up to `most`. `inputs` name what is asked."""
    rows = np.arange(0, len(values), 1 + len(values) // _MOST_ROWS)
    unit = np.ptp(values) or 1.0
    centred = (values - values.max(axis=1, keepdims=True)) / unit
    search = _Search(_without_gaps(asked), inputs, centred, most)
    found = search.best(rows, min(most - 1, 1 + (most - 1).bit_length()))
    found += found[-1:] * (most - len(found))
    return [Ruled(unit * each.value / len(rows), each.rules) for each in found]


def _without_gaps(asked: Asked) -> Asked:
    """The network sums an empty cell out, so a rule can tell it apart only by its flag."""
    codes = asked.codes.copy()
    rng = np.random.default_rng(0)
    for column in codes.T:
        is_empty = column == MISSING
        if is_empty.any() and not is_empty.all():
            column[is_empty] = rng.choice(column[~is_empty], is_empty.sum())
    return asked._replace(codes=codes)


class _Search:
    def __init__(self, asked: Asked, inputs: list[int], values: Floats, most: int) -> None:
        self._asked = asked
        self._inputs = inputs
        self._values = np.ascontiguousarray(values)
        self._most = most

    def best(self, rows: Ints, depth: int) -> list[Ruled]:
        totals = self._values[rows].sum(axis=0)
        alone = Ruled(totals.max(), Rules(int(totals.argmax())))
        if not depth or alone.value == 0 or not (candidates := self._candidates(rows, depth)):
            return [alone]
        index, low, high = max(candidates, key=lambda each: self._outlook(rows, each, depth))
        yes, no = (self.best(each, depth - 1) for each in self._sides(rows, index, low, high))
        question = Question(self._inputs[index], low, high)
        found = [alone]
        for count in range(2, min(self._most, len(yes) + len(no)) + 1):
            pairs = (
                (yes[n], no[count - n - 2]) for n in range(len(yes)) if 0 <= count - n - 2 < len(no)
            )
            left, right = max(pairs, key=lambda pair: pair[0].value + pair[1].value)
            split = Ruled(
                left.value + right.value,
                Rules(alone.rules.choice, question, left.rules, right.rules),
            )
            found.append(split if split.value > found[-1].value + 1e-9 else found[-1])
        return found

    def _candidates(self, rows: Ints, depth: int) -> list[tuple[int, int, int]]:
        gains, codes = _splits(*self._asked, self._values, rows)
        found: dict[tuple[int, int, int], None] = {}
        for own, ends in zip(gains[: 1 + (depth > 1)], codes, strict=False):
            for index in np.argsort(-own, kind="stable")[
                : _TRIED_INPUTS if depth > 1 else 1
            ].tolist():
                if own[index] > -np.inf:
                    high = ends.item(index)
                    found[index, 0 if self._asked.is_ordered[index] else high, high] = None
        return [*found]

    def _outlook(self, rows: Ints, question: tuple[int, int, int], depth: int) -> float:
        """What it is worth if each side may split once more."""
        if depth == 1:
            return 0.0
        total = 0.0
        for side in self._sides(rows, *question):
            alone = self._values[side].sum(axis=0).max()
            total += (
                max(alone, _splits(*self._asked, self._values, side)[0][0].max()) + 1e-6 * alone
            )
        return total

    def _sides(self, rows: Ints, index: int, low: int, high: int) -> tuple[Ints, Ints]:
        holds = Question(index, low, high).holds(self._asked.codes.T, rows)
        return rows[holds], rows[~holds]


@kernel
def _splits(
    codes: Ints, first_slot: Ints, is_ordered: Bools, values: Floats, rows: Ints
) -> tuple[Floats, Ints]:
    """[2, inputs]: each one's best split by value and by variance explained, and its code."""
    choices = values.shape[1]
    table = np.zeros((first_slot[-1], choices + 1))
    whole = np.zeros(choices + 1)
    for row in rows:
        for choice in range(choices + 1):
            value = values[row, choice] if choice < choices else 1.0
            whole[choice] += value
            for index in range(codes.shape[1]):
                table[np.uint64(first_slot[index] + codes[row, index] + 1), choice] += value
    gains = np.full((2, len(is_ordered)), -np.inf)
    ends = np.zeros((2, len(is_ordered)), np.int64)
    part = np.zeros(choices + 1)
    for index in range(len(is_ordered)):
        for code in range(first_slot[index + 1] - first_slot[index] - 1):
            own = table[first_slot[index] + code + 1]
            for choice in range(choices + 1):
                part[choice] = own[choice] + (part[choice] if code and is_ordered[index] else 0.0)
            if own[choices] == 0 or part[choices] == whole[choices]:
                continue
            inside = outside = -np.inf
            explained = 0.0
            for choice in range(choices):
                rest = whole[choice] - part[choice]
                inside, outside = max(inside, part[choice]), max(outside, rest)
                explained += part[choice] ** 2 / part[choices] + rest**2 / (
                    whole[choices] - part[choices]
                )
            for criterion, gain in enumerate((inside + outside, explained)):
                if gain > gains[criterion, index]:
                    gains[criterion, index] = gain
                    ends[criterion, index] = code
    return gains, ends
