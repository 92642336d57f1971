"""A template's reward: the terms that fit the steps, and the caution that a plan needs."""

import numpy as np

from spmn_common.arrays import Bools, Floats
from spmn_planning.data.questions import Question
from spmn_planning.data.steps import Steps
from spmn_planning.data.variable import Variable
from spmn_planning.learning.limits import Deadline
from spmn_planning.templates.extensions import Conditions, holds
from spmn_planning.templates.inputs import Inputs
from spmn_planning.templates.rewards import Terms, find_terms
from spmn_planning.templates.scales import unseen_codes

_LEAST_EXPLAINED = 0.2
"""The share of the rewards' noise that luck must explain to be worth a second fit."""
_MOST_ROWS_OF_A_RARE_GAIN = 500
"""A commoner gain has been seen to repeat, or to fail to."""


def fit_reward(
    inputs: Inputs, steps: Steps, going_on: Floats, luck: Floats, most: int, deadline: Deadline
) -> Terms:
    """Noise that the trees account for is taken out first, or it would count twice.

    Args:
        going_on: For each step, the chance that the episode goes on.
        luck: [numbers, steps]: by how much each number's next value beat its mean.
    """

    def fit(rows: Bools | slice, rewards: Floats) -> Terms:
        return find_terms(inputs.rows(rows), rewards[rows], steps.counts[rows], most, deadline)

    rewards = steps.rewards
    if (is_unsure := going_on % 1 > 0).any():
        ended, went_on = (fit(steps.goes_on == each, rewards).at(inputs) for each in (0, 1))
        rewards = np.where(is_unsure, ended + going_on * (went_on - ended), rewards)
    terms = fit(slice(None), rewards)
    if len(luck):
        weights = np.sqrt(steps.counts)
        errors = (rewards - terms.at(inputs)) * weights
        explained = np.linalg.lstsq((luck * weights).T, errors)[0] @ luck
        if steps.counts @ explained**2 > _LEAST_EXPLAINED * errors @ errors:
            terms = fit(slice(None), rewards - explained)
    return terms


def once_only(terms: Terms, inputs: Inputs, steps: Steps) -> Terms:
    """A rare gain also needs those flags to be as they always were, which making it flips.

    It may be a gain for the first time only, which a plan must not count on repeating.
    """
    flags = np.flatnonzero(inputs.sizes[: inputs.action] == 2)

    def spent(gain: Conditions) -> Conditions:
        rows = np.flatnonzero(holds(inputs, gain) & steps.is_followed)
        if not (gain and 0 < len(rows) <= _MOST_ROWS_OF_A_RARE_GAIN):
            return frozenset()
        before, after = (each[:, rows][flags] for each in (steps.states, steps.next_states))
        is_spent = (np.ptp(before, axis=1) == 0) & ((before != after).mean(axis=1) > 0.5)
        pairs = zip(flags[is_spent].tolist(), before[is_spent, 0].tolist(), strict=True)
        return frozenset(Question(flag, code, code) for flag, code in pairs)

    conditions = [
        own | spent(own) if amount > 0 else own for own, amount in zip(*terms, strict=True)
    ]
    return terms._replace(conditions=conditions)


def beyond_the_data(observations: tuple[Variable, ...], steps: Steps) -> Terms:
    """A step from outside a measurement's range loses the whole span of the rewards."""
    span = np.ptp(steps.rewards if steps.goes_on.all() else np.append(steps.rewards, 0))
    conditions = [
        frozenset([Question(index, code, code)])
        for index, variable in enumerate(observations)
        for code in unseen_codes(variable)
    ]
    return Terms(conditions, np.full(len(conditions), -span))
