"""The policy that gathers a round's episodes."""

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.acting.recurrent_policy import RecurrentPolicy
from spmn_planning.exploring.novelty import Novelty
from spmn_rollouts.policies import Turn, uniform_choice

_LEAST_EPSILON, _MOST_EPSILON = 0.005, 0.4
"""Each episode has a chance of a random action of its own, spread evenly in the logarithm. Some
then go far, and others try much."""


class Explorer:
    """Follows a plan, but for random actions and, given a `novelty`, little-tried ones."""

    def __init__(self, plan: RecurrentPolicy, novelty: Novelty | None, rng: np.random.Generator):
        self._plan = plan
        self._novelty = novelty
        self._rng = rng

    def act(self, turn: Turn) -> Ints:
        count = len(turn)
        if turn.step == 0:
            self._epsilons = _LEAST_EPSILON * (_MOST_EPSILON / _LEAST_EPSILON) ** self._rng.random(
                count
            )
        actions = self._plan.act(turn)
        if (is_random := self._rng.random(count) < self._epsilons).any():
            actions = np.where(is_random, uniform_choice(turn.noise, turn), actions)
        if self._novelty is None:
            return actions
        rows = slice(None) if turn.active is None else turn.active
        codes = self._plan.codes_of(turn.observations[rows])
        legal = np.ones((count, turn.action_count), bool) if turn.legal is None else turn.legal
        actions = actions.astype(np.int64)
        luck = self._rng.random(len(codes))
        actions[rows] = self._novelty.instead_of(actions[rows], codes, legal[rows], luck)
        return actions
