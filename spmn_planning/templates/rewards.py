"""The mean reward as a sum of terms, each an amount that is earned where some conditions hold.

Terms are added by matching pursuit: each extends an earlier one by a question, an action or both.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.questions import Question, answers
from spmn_planning.data.table import group_rows
from spmn_planning.learning.limits import Deadline
from spmn_planning.templates.trees import Inputs

Conditions = frozenset[Question]

# These three bound the time of the search, and were not reached on the competition's problems.
_MOST_ROUNDS = 40
_MOST_PARENTS = 48
_MOST_THRESHOLDS = 130
_MOST_TRUST = 100
"""How much more an action's rows may count for having a less noisy reward."""
_ROUNDING = 1e-7
"""Of the rewards' spread. Smaller differences are those of single precision."""


class Terms(NamedTuple):
    conditions: list[Conditions]
    amounts: Floats

    def at(self, inputs: Inputs) -> Floats:
        return self.amounts @ np.array([holds(inputs, each) for each in self.conditions])


class _Cells(NamedTuple):
    """The distinct inputs, with the moments of their rewards."""

    inputs: Inputs
    rows: Floats
    counts: Floats
    """The rows, each counting for more where its action's reward is less noisy."""
    means: Floats
    spread: Floats


def holds(inputs: Inputs, conditions: Conditions) -> Bools:
    return np.logical_and.reduce(answers(conditions, inputs.codes))


def find_terms(
    inputs: Inputs, rewards: Floats, counts: Ints, most: int, deadline: Deadline
) -> Terms:
    """The first term has no conditions."""
    # Beside a large offset, real differences would pass for rounding.
    offset = np.median(rewards)
    terms = _pursue(inputs, rewards - offset, counts, most, deadline)
    terms.amounts[0] += offset
    return terms


def _pursue(inputs: Inputs, rewards: Floats, counts: Ints, most: int, deadline: Deadline) -> Terms:
    group, example = group_rows(inputs.codes, len(counts))
    sizes = np.bincount(group, counts)
    means = np.bincount(group, counts * rewards) / sizes
    spread = np.bincount(group, counts * (rewards - means[group]) ** 2)
    floor = (_ROUNDING * np.abs(rewards).max()) ** 2 + 1e-300
    spread[spread <= floor * sizes] = 0
    action = inputs.codes[inputs.action, example]
    overall = spread.sum() / max(1, (sizes - 1).sum())
    own = (np.bincount(action, spread) + overall) / (np.bincount(action, sizes - 1) + 1)
    trust = np.clip((own.max() + 1e-300) / (own + 1e-300), 1, _MOST_TRUST)[action]
    rows = sizes
    sizes = sizes * trust
    spread = spread * trust
    cells = _Cells(inputs.rows(example), rows, sizes, means, spread)
    bar = 2 * np.log(inputs.sizes.sum() + 1)

    fit = _fit(cells, [frozenset()], bar, floor)
    tried = set[Conditions]()
    for _ in range(_MOST_ROUNDS):
        deadline.check()
        terms = fit.terms.conditions
        if (sizes * fit.errors**2).sum() <= floor * sizes.sum() or len(terms) >= most:
            break
        scores = _candidates(cells, terms, fit.errors, bar)
        new = sorted((each for each in scores if each not in tried), key=lambda each: -scores[each])
        new = new[: min(most - len(terms), 32 + 2 * len(terms))]
        tried.update(new)
        before = fit
        fit = _fit(cells, sorted(terms + new, key=len), bar, floor) if new else fit
        noise = spread.sum() / rows.sum()
        if (sizes * (before.errors**2 - fit.errors**2)).sum() <= noise:
            break
    return _with_corrections(cells, fit, most) if spread.any() else fit.terms


class _Fit(NamedTuple):
    terms: Terms
    errors: Floats
    """Of each cell's mean."""


def _fit(cells: _Cells, terms: list[Conditions], bar: float, floor: float) -> _Fit:
    """Least squares, without the terms whose squared z-score is below the bar."""
    design = np.array([holds(cells.inputs, each) for each in terms], float)
    gram = (design * cells.counts) @ design.T
    totals = design @ (cells.counts * cells.means)
    kept = _independent(gram.copy())
    rows = design @ cells.rows
    while True:
        inverse = linalg.inv(gram[np.ix_(kept, kept)])
        amounts = np.zeros(len(terms))
        amounts[kept] = inverse @ totals[kept]
        errors = cells.means - amounts @ design
        squares = cells.spread + cells.counts * errors**2
        # Rewards may be far less noisy under a term than elsewhere.
        local = (design @ squares + amounts**2)[kept] / rows[kept]
        noise = np.minimum(local, squares.sum() / cells.rows.sum()) + floor
        strengths = (amounts[kept] ** 2 / (noise * np.diag(inverse)))[1:]
        if not (weak := np.count_nonzero(strengths < bar)):
            return _Fit(Terms([terms[each] for each in kept], amounts[kept]), errors)
        # Near copies weaken each other, so the weak go a few at a time.
        gone = max(np.count_nonzero(strengths < 0.1), weak // 4, 1)
        kept = np.delete(kept, 1 + np.argsort(strengths, kind="stable")[:gone])


def _with_corrections(cells: _Cells, fit: _Fit, most: int) -> Terms:
    """Noisy rewards may not add up. Each combination of what the terms ask about then gets a term
    of its own, shrunk by how far such combinations are seen to differ."""
    conditions, amounts = fit.terms
    asked = sorted({cells.inputs.action, *(part.variable for each in conditions for part in each)})
    group, example = group_rows(cells.inputs.codes[asked], len(cells.rows))
    rows = np.bincount(group, cells.rows)
    errors = np.bincount(group, cells.rows * fit.errors) / rows
    squares = (
        cells.spread * cells.rows / cells.counts + cells.rows * (fit.errors - errors[group]) ** 2
    )
    squares = np.bincount(group, squares)
    action = cells.inputs.codes[cells.inputs.action, example]
    usual = (np.bincount(action, squares) / np.maximum(np.bincount(action, rows - 1), 1))[action]
    variance = (squares + usual) / rows**2
    is_noisy = usual > 0
    excess = (errors**2 - variance)[is_noisy]
    weights = (
        1 / (variance[is_noisy] + np.median(variance[is_noisy]) + 1e-300)
        if is_noisy.any()
        else excess
    )
    if len(conditions) + len(rows) > most or (weights * excess).sum() <= 2 * len(excess) ** 0.5:
        return fit.terms
    scatter = np.average(excess, weights=weights)
    own = [
        frozenset(Question(each, code, code) for each, code in zip(asked, codes, strict=True))
        for codes in cells.inputs.codes[asked][:, example].T.tolist()
    ]
    return Terms(conditions + own, np.append(amounts, errors * scatter / (scatter + variance)))


def _independent(gram: Floats) -> Ints:
    """The terms that those before them cannot express."""
    kept = []
    for index in range(len(gram)):
        if gram[index, index] > 1e-4:
            kept.append(index)
            rest = gram[index, index:] / np.sqrt(gram[index, index])
            gram[index:, index:] -= np.outer(rest, rest)
    return np.array(kept)


def _candidates(
    cells: _Cells, terms: list[Conditions], errors: Floats, bar: float
) -> dict[Conditions, float]:
    """Extensions under which the errors have a mean other than zero, with its squared z-score."""
    inputs = cells.inputs
    found = dict[Conditions, float]()
    squares = cells.spread + cells.counts * errors**2
    moments = np.array([cells.counts, cells.counts * errors, squares * cells.counts / cells.rows])
    pooled = squares.sum() / cells.rows.sum()
    questions, design = _questions(inputs)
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
        place = inputs.codes[inputs.action, rows] + actions * np.arange(3)[:, None]
        adder = sparse.csr_array(
            (moments[:, rows].ravel(), (place.ravel(), np.tile(rows, 3))),
            (3 * actions, len(errors)),
        )
        by_action = (adder @ design).reshape(3, actions, -1)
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
                chosen = (
                    {Question(inputs.action, int(action), int(action))}
                    if action < actions
                    else set()
                )
                term = parent | chosen | questions[index]
                found[term] = max(
                    found.get(term, 0), scores[action, index] / (1 + 0.01 * len(term))
                )
    return found


def _questions(inputs: Inputs) -> tuple[list[Conditions], Floats]:
    """What a term may ask of the state, starting with nothing, and [cells, questions] answers."""
    asked: list[Question] = []
    for variable in range(inputs.action):
        size = int(inputs.sizes[variable])
        asked += [Question(variable, code, code) for code in reversed(range(size))]
        if inputs.has_thresholds[variable] and size <= _MOST_THRESHOLDS:
            asked += [Question(variable, 0, code) for code in range(1, size - 1)]
            asked += [Question(variable, code, size - 1) for code in range(1, size - 1)]
    design = np.ones((inputs.codes.shape[1], 1 + len(asked)))
    design[:, 1:] = answers(asked, inputs.codes).T
    return [frozenset(), *(frozenset([each]) for each in asked)], design
