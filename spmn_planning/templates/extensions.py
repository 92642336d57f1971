"""Where a sum of reward terms errs, and so which terms to try next."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.kernels import kernel
from spmn_planning.data.questions import Question, answers
from spmn_planning.templates.inputs import Inputs

Conditions = frozenset[Question]

# These bound the time of the search, and were not reached on the competition's problems.
_MOST_PARENTS = 48
_MOST_THRESHOLDS = 130


class Cells(NamedTuple):
    """The distinct inputs, with the moments of their rewards."""

    inputs: Inputs
    rows: Floats
    counts: Floats
    """The rows, each counting for more where its action's reward is less noisy."""
    means: Floats
    spread: Floats

    def take(self, chosen: Ints) -> "Cells":
        return Cells(self.inputs.rows(chosen), *(each[chosen] for each in self[1:]))


def holds(inputs: Inputs, conditions: Conditions) -> Bools:
    return np.logical_and.reduce(answers(conditions, inputs.codes))


def extensions(
    cells: Cells, terms: list[Conditions], errors: Floats, bar: float
) -> dict[Conditions, float]:
    """Extensions under which the errors have a mean other than zero, with its squared z-score."""
    inputs = cells.inputs
    found = dict[Conditions, float]()
    squares = cells.spread + cells.counts * errors**2
    moments = np.array([cells.counts, cells.counts * errors, squares * cells.counts / cells.rows])
    pooled = squares.sum() / cells.rows.sum()
    least = 1e-12 * moments[2].sum() + 1e-300
    questions = _questions(inputs)
    first = offsets(inputs.sizes[inputs.flags_first])
    variable, low, high = np.transpose(questions)
    low, high = (each + first[inputs.flags_first.argsort()[variable]] for each in (low, high + 1))
    actions = int(inputs.sizes[inputs.action])
    parents = {*terms, *(each - {part} for each in terms for part in each)}
    masks = {
        each: holds(inputs, each)
        for each in sorted(parents, key=lambda each: (len(each), sorted(each)))
    }
    misfit = {each: (moments[1] * errors)[mask].mean() for each, mask in masks.items()}
    for parent in dict.fromkeys(
        [frozenset(), *sorted(masks, key=lambda each: -misfit[each])[:_MOST_PARENTS]]
    ):
        rows = np.flatnonzero(masks[parent])
        running = _running_moments(
            inputs.by_row, inputs.codes[inputs.action], rows, moments, first, actions
        )
        by_action = running[..., high] - running[..., low]
        count, total, square = np.concatenate(
            [by_action, by_action.sum(axis=1, keepdims=True)], axis=1
        )
        scores = total**2 / np.maximum(np.minimum(square, count * pooled), least)
        scores[count < 0.5] = 0
        # Of the extensions by one question, only the best is offered, with or without an action.
        choice = np.where(scores[-1] >= scores.max(axis=0) * 0.999, actions, scores.argmax(axis=0))
        offers = [(choice[index], index) for index in range(1, len(questions))]
        offers += [(action, 0) for action in range(actions)]
        for action, index in offers:
            if scores[action, index] > bar:
                chosen = (
                    {Question(inputs.action, int(action), int(action))}
                    if action < actions
                    else set()
                )
                term = parent | chosen | {*questions[index : index + bool(index)]}
                found[term] = max(
                    found.get(term, 0), scores[action, index] / (1 + 0.01 * len(term))
                )
    return found


def _questions(inputs: Inputs) -> list[Question]:
    """What a term may ask, besides the action. The first always holds."""
    asked = [Question(inputs.action, 0, inputs.sizes.item(inputs.action) - 1)]
    for variable, size in enumerate(inputs.sizes.tolist()):
        if variable != inputs.action:
            asked += [Question(variable, code, code) for code in reversed(range(size))]
        if inputs.has_thresholds[variable] and size <= _MOST_THRESHOLDS:
            asked += [Question(variable, 0, code) for code in range(1, size - 1)]
            asked += [Question(variable, code, size - 1) for code in range(1, size - 1)]
    return asked


@kernel
def _running_moments(
    codes: Ints, action: Ints, rows: Ints, moments: Floats, first: Ints, actions: int
) -> Floats:
    """[moments, actions, 1 + values of all inputs], summed over the values up to each."""
    sums = np.zeros((actions, first[-1] + 1, 3))
    for row in rows:
        for variable in range(codes.shape[1]):
            for moment in range(3):
                sums[action[row], first[variable] + codes[row, variable] + 1, moment] += moments[
                    moment, row
                ]
    for own in sums:
        for value in range(1, len(own)):
            for moment in range(3):
                own[value, moment] += own[value - 1, moment]
    return sums.transpose(2, 0, 1)
