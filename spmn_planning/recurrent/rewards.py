"""The mean reward as a sum of terms, each an amount that is earned where some conditions hold.

Terms are added by matching pursuit: each extends an earlier one by a question, an action or both.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.table import group_rows
from spmn_planning.learning.limits import Deadline
from spmn_planning.recurrent.trees import Inputs

Conditions = frozenset[tuple[int, int, int]]
"""Inputs, each with the lowest and highest code that it may have."""

_MOST_ROUNDS, _MOST_PARENTS = 40, 48
_MOST_THRESHOLDS = 130
_ROUNDING = 1e-7


class Terms(NamedTuple):
    conditions: list[Conditions]
    amounts: Floats


class _Cells(NamedTuple):
    """The distinct inputs, with the moments of their rewards."""

    inputs: Inputs
    counts: Floats
    means: Floats
    spread: Floats

    def holds(self, conditions: Conditions) -> Bools:
        found = np.ones(len(self.counts), bool)
        for variable, low, high in conditions:
            found &= (self.inputs.codes[variable] >= low) & (self.inputs.codes[variable] <= high)
        return found


def find_terms(
    inputs: Inputs, rewards: Floats, counts: Ints, most: int, deadline: Deadline
) -> Terms:
    group, example = group_rows(inputs.codes, len(counts))
    sizes = np.bincount(group, counts)
    means = np.bincount(group, counts * rewards) / sizes
    spread = np.bincount(group, counts * (rewards - means[group]) ** 2)
    cells = _Cells(inputs.rows(example), sizes, means, spread)
    bar = 2 * np.log(inputs.sizes.sum() + 1)
    floor = (_ROUNDING * np.abs(rewards).max()) ** 2 + 1e-300

    terms: list[Conditions] = [frozenset()]
    tried = set(terms)
    amounts, errors, _ = _regress(cells, terms, floor)
    for _ in range(_MOST_ROUNDS):
        deadline.check()
        if (sizes * errors**2).sum() <= floor * sizes.sum() or len(terms) >= most:
            break
        ranked = sorted(_candidates(cells, terms, errors, bar).items(), key=lambda item: -item[1])
        new = [each for each, _ in ranked if each not in tried][
            : min(most - len(terms), 32 + 2 * len(terms))
        ]
        if not new:
            break
        tried.update(new)
        terms = _independent(cells, sorted(terms + new, key=len))
        amounts, errors, strengths = _regress(cells, terms, floor)
        # Near copies weaken each other, so the weak go a few at a time.
        while (weak := np.flatnonzero(strengths[1:] < bar) + 1).size:
            weak = weak[np.argsort(strengths[weak], kind="stable")]
            gone = weak[: max(np.count_nonzero(strengths[weak] < 0.1), len(weak) // 4, 1)]
            terms = [each for index, each in enumerate(terms) if index not in gone]
            amounts, errors, strengths = _regress(cells, terms, floor)
    return Terms(terms, amounts)


def _design(cells: _Cells, terms: list[Conditions]) -> tuple[Floats, Floats]:
    design = np.array([cells.holds(each) for each in terms], float)
    return design, (design * cells.counts) @ design.T


def _independent(cells: _Cells, terms: list[Conditions]) -> list[Conditions]:
    """Leave out each term that those before it can express."""
    gram, kept = _design(cells, terms)[1], []
    for index, term in enumerate(terms):
        if gram[index, index] > 1e-4:
            kept.append(term)
            rest = gram[index, index:] / np.sqrt(gram[index, index])
            gram[index:, index:] -= np.outer(rest, rest)
    return kept


def _regress(cells: _Cells, terms: list[Conditions], floor: float) -> tuple[Floats, Floats, Floats]:
    """The amounts, each cell's error, and each amount's squared z-score."""
    design, gram = _design(cells, terms)
    inverse = linalg.inv(gram)
    amounts = inverse @ (design @ (cells.counts * cells.means))
    errors = cells.means - amounts @ design
    squares = cells.spread + cells.counts * errors**2
    # Rewards may be far less noisy under a term than elsewhere.
    local = (design @ squares + amounts**2) / np.diag(gram)
    noise = np.minimum(local, squares.sum() / cells.counts.sum()) + floor
    return amounts, errors, amounts**2 / (noise * np.diag(inverse))


def _candidates(
    cells: _Cells, terms: list[Conditions], errors: Floats, bar: float
) -> dict[Conditions, float]:
    """Extensions under which the errors have a mean other than zero, with its squared z-score."""
    inputs, found = cells.inputs, dict[Conditions, float]()
    squares = cells.spread + cells.counts * errors**2
    moments = np.array([cells.counts, cells.counts * errors, squares])
    pooled = squares.sum() / cells.counts.sum()
    questions, answers = _questions(inputs)
    actions = int(inputs.sizes[inputs.action])
    parents = {*terms, *(each - {part} for each in terms for part in each)}
    masks = {
        each: cells.holds(each)
        for each in sorted(parents, key=lambda each: (len(each), sorted(each)))
    }
    misfit = {each: (moments[1] * errors)[mask].mean() for each, mask in masks.items()}
    for parent in dict.fromkeys(
        [frozenset(), *sorted(masks, key=lambda each: -misfit[each])[:_MOST_PARENTS]]
    ):
        rows = np.flatnonzero(masks[parent])
        place = inputs.codes[inputs.action, rows] + actions * np.arange(3)[:, None]
        adder = sparse.csr_array(
            (moments[:, rows].ravel(), (place.ravel(), np.tile(rows, 3))),
            (3 * actions, len(errors)),
        )
        by_action = (adder @ answers).reshape(3, actions, -1)
        count, total, square = np.concatenate(
            [by_action, by_action.sum(axis=1, keepdims=True)], axis=1
        )
        scores = total**2 / np.maximum(np.minimum(square, count * pooled), 1e-300)
        # Of the extensions by one question, only the best is offered, with or without an action.
        choice = np.where(scores[-1] >= scores.max(axis=0) * 0.999, actions, scores.argmax(axis=0))
        offers = [(choice[index], index) for index in range(1, len(questions))]
        offers += [(action, 0) for action in range(actions)]
        for action, index in offers:
            if scores[action, index] > bar:
                chosen = {(inputs.action, int(action), int(action))} if action < actions else set()
                term = parent | chosen | questions[index]
                found[term] = max(
                    found.get(term, 0), scores[action, index] / (1 + 0.01 * len(term))
                )
    return found


def _questions(inputs: Inputs) -> tuple[list[Conditions], Floats]:
    """What a term may ask of the state, starting with nothing, and [cells, questions] answers."""
    asked: list[tuple[int, int, int]] = []
    for variable in range(inputs.action):
        size = int(inputs.sizes[variable])
        asked += [(variable, code, code) for code in reversed(range(size))]
        if inputs.has_thresholds[variable] and size <= _MOST_THRESHOLDS:
            asked += [(variable, 0, code) for code in range(1, size - 1)]
            asked += [(variable, code, size - 1) for code in range(1, size - 1)]
    tested, low, high = np.array(asked, np.int64).reshape(-1, 3).T
    codes = inputs.codes.T[:, tested]
    answers = np.ones((len(codes), 1 + len(asked)))
    answers[:, 1:] = (codes >= low) & (codes <= high)
    return [frozenset(), *(frozenset([each]) for each in asked)], answers
