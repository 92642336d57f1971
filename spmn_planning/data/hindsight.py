"""Finding the columns of a step table that were not yet known when the step's action was taken.

Predicting the reward is not enough: an honest state often does. Such a column must also follow
from the step's own action, or add up the rewards.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.columns import Column
from spmn_planning.data.dependence import coarse, gain, log_evidence
from spmn_planning.data.table import group_rows

_MOST_STEPS = 20_000
"""Ample for effects as plain as these."""
_ROUNDING = 1e-3
"""The share of a variance that an exact identity may miss, since files round their numbers."""
_UNEXPLAINED = 0.2
"""An outcome leaves at most this share of the reward's variance open."""
_EVIDENCE = 5.0
"""A log Bayes factor: odds of 150 to 1, since to lose an honest observation is costly."""
_STANDARD_ERRORS = 3.0


class _Steps(NamedTuple):
    """[steps], in the order of their episodes."""

    action: Ints
    reward: Floats
    is_first: Bools

    def previous(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.is_first, -1, np.roll(values, 1))


def known_only_afterwards(
    columns: Sequence[Column], action: Column, reward: Column, rows: Ints, is_first: Bools
) -> list[Column]:
    """`rows` are those of the steps, by episode, and `is_first` marks where each episode starts."""
    starts = np.flatnonzero(is_first)
    count = min(starts[starts >= _MOST_STEPS], default=len(rows))
    rows = rows[:count]
    rewards = reward.as_utilities()[rows]
    if not len(rows) or not np.ptp(rewards):
        return []
    steps = _Steps(coarse(action)[rows], rewards, is_first[:count])
    numbers = {
        each: np.nan_to_num(each.numbers[each.rows[rows]]).clip(-1e100, 1e100) for each in columns
    }
    totals = [each for each in columns if _adds_up_rewards(numbers[each], steps)]
    levels = {each: coarse(each)[rows] for each in columns if each not in totals}
    terms = _terms_of_reward({each: numbers[each] for each in levels}, rewards)
    suspects = [
        each
        for each in levels
        if each in terms or _tells_reward(levels[each], numbers[each], steps)
    ]
    others = [levels[each] for each in levels if each not in suspects]

    def is_outcome(column: Column) -> bool:
        level = levels[column]
        if not _follows_action(level, others, steps):
            return False
        # The logger may have acted on it. Then the action should still count for something.
        is_all_that_counts = column in terms or not _action_counts(
            level, numbers[column], others, steps
        )
        return is_all_that_counts or _is_common_effect(level, others, steps)

    return totals + [each for each in suspects if is_outcome(each)]


def _adds_up_rewards(values: Floats, steps: _Steps) -> bool:
    """A total up to and including this step, from this step on, or of the whole episode."""
    reward = steps.reward
    later = ~steps.is_first
    change = np.diff(values, prepend=0)[later]
    # A score as it stood before the action changes by the previous reward, and is honest.
    missed = _missed(change, reward[later])
    if missed < _ROUNDING and missed < _missed(change, np.roll(reward, 1)[later]) / 2:
        return True
    if not later.any():
        return False
    following = np.roll(np.where(steps.is_first, 0, values), -1)
    episode = steps.is_first.cumsum() - 1
    whole = np.bincount(episode, reward)[episode]
    is_whole = _missed(values, whole) < _ROUNDING and np.allclose(values, whole, 1e-2, 1e-2)
    is_to_come = _missed(values - reward, following) < _ROUNDING < _missed(values, following)
    return bool(is_whole or is_to_come)


def _missed(values: Floats, term: Floats) -> float:
    """The share of the values' variance that is left by the best multiple of a term."""
    if len(values) < 3 or not (values.var() and term.var()):
        return 1.0
    return float(np.mean((values - term * (values @ term / (term @ term))) ** 2) / values.var())


def _terms_of_reward(numbers: dict[Column, Floats], reward: Floats) -> list[Column]:
    """The columns of which the reward is exactly a weighted sum, such as revenue less cost."""
    varied = {
        name: (each - each.mean()) / each.std() for name, each in numbers.items() if each.std()
    }
    if not 1 < len(varied) < len(reward) / 4:
        return []
    design, target = np.column_stack([*varied.values()]), (reward - reward.mean()) / reward.std()
    weights = np.linalg.lstsq(design, target)[0]
    if np.var(target - design @ weights) > _ROUNDING**2:
        return []
    return [name for name, weight in zip(varied, weights, strict=True) if abs(weight) > _ROUNDING]


def _residual(values: Floats, level: Ints, *terms: np.ndarray) -> Floats:
    """What is left by a mean for each level and a multiple of each term."""
    group = group_rows([level], len(level))[0]
    values, *centred = (
        each - (np.bincount(group, each) / np.bincount(group))[group] for each in (values, *terms)
    )
    if not centred:
        return values
    design = np.column_stack([each / (np.abs(each).max() or 1) for each in centred])
    return values - design @ np.linalg.lstsq(design, values)[0]


def _tells_reward(level: Ints, number: Floats, steps: _Steps) -> bool:
    """Whether it settles the reward, but for a price on each action."""
    prices = [steps.action == each for each in np.unique(steps.action)[1:]]
    left = _residual(steps.reward, level, number, *prices).var()
    scale = max(_residual(steps.reward, steps.action).var(), _ROUNDING * steps.reward.var())
    return bool(
        left < _UNEXPLAINED * scale and _residual(steps.reward, level).var() < steps.reward.var()
    )


def _follows_action(level: Ints, others: list[Ints], steps: _Steps) -> bool:
    """Whether it depends on the step's own action, and not on the step before, as a state would."""
    before = [steps.previous(each) for each in (level, *others)]
    action = steps.previous(steps.action)
    past = [action, *before, *(group_rows([each, action], len(each))[0] for each in before)]
    parents = _best_parents(level, [], others)
    if max(gain(level, each, parents) for each in past) > 0:
        return False
    with_action = _best_parents(level, [steps.action], others)
    return log_evidence(level, with_action) - log_evidence(level, parents) > _EVIDENCE


def _best_parents(level: Ints, parents: list[Ints], candidates: list[Ints]) -> list[Ints]:
    while candidates:
        gains = [gain(level, each, parents) for each in candidates]
        if max(gains) <= _ROUNDING:
            break
        parents = [*parents, candidates[int(np.argmax(gains))]]
    return parents


def _action_counts(level: Ints, number: Floats, others: list[Ints], steps: _Steps) -> bool:
    """Whether the action changes the reward among steps that agree in this column."""
    left = _residual(steps.reward, level, number)
    if left.var() <= _ROUNDING**4 * steps.reward.var():
        return False
    for context in (0 * level, level, *others):
        cell, example = group_rows([context, steps.action], len(level))
        freedom = len(example) - len(np.unique(context))
        noise = _residual(left, cell).var()
        explained = (_residual(left, context).var() - noise) * (len(level) - len(example))
        if freedom and explained > noise * (freedom + _STANDARD_ERRORS * (2 * freedom) ** 0.5):
            return True
    return False


def _is_common_effect(level: Ints, others: list[Ints], steps: _Steps) -> bool:
    """Whether the action is tied to some observation only once this column is known."""
    return any(
        gain(steps.action, each) < 0 and gain(steps.action, each, [level]) > _EVIDENCE
        for each in others
    )
