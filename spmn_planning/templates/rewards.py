"""The mean reward as a sum of terms, each an amount that is earned where some conditions hold.

Terms are added by matching pursuit: each extends an earlier one by a question, an action or both.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.questions import Question
from spmn_planning.data.table import group_rows
from spmn_planning.learning.limits import Deadline
from spmn_planning.templates.extensions import Cells, Conditions, extensions, holds
from spmn_planning.templates.inputs import Inputs

_MOST_ROUNDS = 40
"""It bounds the time of the search, and was not reached on the competition's problems."""
_MOST_CELLS, _MOST_PASSES = 5_000, 6
"""Terms are sought in a sample of so many cells. Each pass adds some that they misjudge."""
_MOST_TRUST = 100
"""How much more an action's rows may count for having a less noisy reward."""
_ROUNDING = 1e-7
"""Of the rewards' spread. Smaller differences are those of single precision."""


class Terms(NamedTuple):
    conditions: list[Conditions]
    amounts: Floats

    def at(self, inputs: Inputs) -> Floats:
        earned = (amount * holds(inputs, each) for each, amount in zip(*self, strict=True))
        return sum(earned, np.zeros(inputs.codes.shape[1]))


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
    cells = Cells(inputs.rows(example), rows, sizes, means, spread)
    bar = 2 * np.log(inputs.sizes.sum() + 1)

    is_chosen = np.zeros(len(rows), bool)
    is_chosen[:: 1 + len(rows) // _MOST_CELLS] = True
    terms: list[Conditions] = [frozenset()]
    for _ in range(_MOST_PASSES):
        fit = _extended(cells.take(np.flatnonzero(is_chosen)), terms, most, bar, floor, deadline)
        terms = fit.terms.conditions
        misses = (cells.means - fit.terms.at(cells.inputs)) ** 2 * ~is_chosen
        worst = np.argsort(-misses, kind="stable")[: _MOST_CELLS // 4]
        if not len(worst := worst[misses[worst] > 25 * np.mean(fit.errors**2) + 100 * floor]):
            break
        is_chosen[worst] = True
    if not is_chosen.all() and misses.max() > 100 * floor:
        fit = _fit(cells, terms, bar, floor)
    is_whole = len(fit.errors) == len(rows)
    return _with_corrections(cells, fit, most) if spread.any() and is_whole else fit.terms


def _extended(
    cells: Cells, terms: list[Conditions], most: int, bar: float, floor: float, deadline: Deadline
) -> "_Fit":
    fit = _fit(cells, terms, bar, floor)
    tried = set[Conditions]()
    for _ in range(_MOST_ROUNDS):
        deadline.check()
        terms = fit.terms.conditions
        if cells.counts @ fit.errors**2 <= floor * cells.counts.sum() or len(terms) >= most:
            break
        scores = extensions(cells, terms, fit.errors, bar)
        new = sorted((each for each in scores if each not in tried), key=lambda each: -scores[each])
        new = new[: min(most - len(terms), 32 + 2 * len(terms))]
        tried.update(new)
        before = fit
        fit = _fit(cells, sorted(terms + new, key=len), bar, floor) if new else fit
        noise = cells.spread.sum() / cells.rows.sum()
        if cells.counts @ (before.errors**2 - fit.errors**2) <= noise:
            break
    return fit


class _Fit(NamedTuple):
    terms: Terms
    errors: Floats
    """Of each cell's mean."""


def _fit(cells: Cells, terms: list[Conditions], bar: float, floor: float) -> _Fit:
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


def _with_corrections(cells: Cells, fit: _Fit, most: int) -> Terms:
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
