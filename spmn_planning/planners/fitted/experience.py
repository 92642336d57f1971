"""Episodes that follow the plan in hand, and the returns that its afterstates are fitted to.

At each step a second action is tried on the same luck. The difference between the two is what a
choice rests on, and most of their noise cancels in it.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_planning.planners.fitted.frontier import Frontier
from spmn_planning.planners.fitted.plan import Appraisal, FittedPlan

_NOVEL_SHARE, _WANDERED_SHARE = 0.3, 0.2
"""Of the episodes. The rest start where the problem does."""
_EXPLORATION = (0.01, 0.5)
"""The chance of following the second action is spread over the episodes between these."""
_LAMBDA = 0.6
"""The weight of each further step's surprise. From 0.5 to 0.85 does about as well."""
_NOISE = 100_003
"""So many Gumbel numbers are drawn once, and read from a random place at each step."""


class Samples(NamedTuple):
    """Arrays are [2, steps, episodes, ...]: for the action that was followed, and for the other."""

    features: Floats
    returns: Floats
    """On top of the afterstate's reward."""
    steps_left: Ints
    """[1, steps, episodes]"""


class _Tried(NamedTuple):
    """One step. Arrays are [2, episodes, ...]."""

    features: Floats
    expected: Floats
    """What the plan expected on top of the afterstate's reward."""
    backed_up: Floats
    """The same, in the light of the next state."""
    goes_on: Bools
    steps_left: Ints


class Experience:
    def __init__(
        self, plan: FittedPlan, frontier: Frontier, episodes: int, rng: np.random.Generator
    ) -> None:
        self._episodes = episodes
        self._problem = plan.lookahead.problem
        self._horizon = len(plan.baseline) - 1
        self._frontier = frontier
        self._discount = self._problem.discount
        self._rng = rng
        self._exploration = rng.permutation(np.geomspace(*_EXPLORATION, self._episodes))
        self._gumbel = rng.gumbel(size=_NOISE)
        self._usual_gap = 1.0
        """By how much the second action is expected to fall short."""
        self._states, self._steps_left = self._fresh()
        # Episodes that begin together would otherwise all be at the same step.
        self._steps_left = rng.integers(1, self._steps_left + 1)
        self._appraisal = self._appraise(plan, self._states, self._steps_left)

    def gather(self, plan: FittedPlan, steps: int) -> Samples:
        fresh = self._fresh()
        by_step = [self._step(plan, *fresh) for _ in range(steps)]
        tried = _Tried(*(np.stack(each, axis=1) for each in zip(*by_step, strict=True)))
        returns = tried.backed_up.copy()
        # Later surprises count too, whichever action they followed: Q*(λ) of Harutyunyan et al.
        for step in reversed(range(steps - 1)):
            surprise = returns[0, step + 1] - tried.expected[0, step + 1]
            returns[:, step] += _LAMBDA * self._discount * tried.goes_on[0, step] * surprise
        return Samples(tried.features, returns, tried.steps_left)

    def _step(self, plan: FittedPlan, fresh_states: States, fresh_steps: Ints) -> _Tried:
        found = self._appraisal
        steps_left = self._steps_left
        pairs = self._pairs_to_try(found)
        _, actions, afterstates = found.candidates
        seed = int(self._rng.integers(2**63))
        followed, other = (self._problem.step(self._states, each, seed) for each in actions[pairs])
        goes_on = ~np.array([each.terminated | each.truncated for each in (followed, other)])
        goes_on &= steps_left > 1

        self._states = followed.states
        np.copyto(self._states, fresh_states, where=~goes_on[0, :, None])
        self._steps_left = np.where(goes_on[0], steps_left - 1, fresh_steps)
        clocks = np.concatenate([self._steps_left, steps_left - 1])
        both = np.concatenate([self._states.T, other.states.T], axis=1).T
        self._appraisal = self._appraise(plan, both, clocks)

        later = self._appraisal.values(self._appraisal.best).reshape(2, -1)
        backed_up = self._discount * goes_on * later
        forecaster = plan.lookahead.forecaster
        if not forecaster.is_reward_exact:
            backed_up += np.array([followed.rewards, other.rewards]) - afterstates.rewards[pairs]
        features = forecaster.features_of(afterstates, pairs.ravel()).reshape(
            *pairs.shape, forecaster.features
        )
        return _Tried(features, found.later[pairs], backed_up, goes_on, steps_left[None])

    def _appraise(self, plan: FittedPlan, states: States, steps_left: Ints) -> Appraisal:
        return plan.appraise(states, steps_left, plan.lookahead.legal(states))

    def _pairs_to_try(self, found: Appraisal) -> Ints:
        """[2, episodes]: the best and a rival, or now and then the other way round."""
        best = found.best[: self._episodes]
        values = found.values(slice(None))
        noise = self._gumbel[self._rng.integers(_NOISE // 2) :]
        rivals = _rivals(
            found.candidates.first, best, values, found.distinct, noise, self._usual_gap
        )
        self._usual_gap += (np.mean(values[best] - values[rivals]) + 1e-9 - self._usual_gap) / 20
        explores = self._rng.random(self._episodes) < self._exploration
        return np.where(explores, [rivals, best], [best, rivals])

    def _fresh(self) -> tuple[States, Ints]:
        """Where each episode is to start again, and with how many steps left."""
        rng = self._rng
        starts = self._problem.starts
        count = self._episodes
        states = starts.states[starts.pick(rng.integers(2**32, size=count))]
        steps_left = np.full(count, self._horizon)
        shares = np.cumsum([_NOVEL_SHARE, _WANDERED_SHARE])
        kinds = np.searchsorted(shares, np.arange(count) / count)
        for kind, pool in enumerate(self._frontier):
            if len(pool) and (chosen := np.count_nonzero(is_own := kinds == kind)):
                states[is_own] = pool[rng.integers(len(pool), size=chosen)]
                steps_left[is_own] = rng.integers(self._horizon // 4, self._horizon, chosen) + 1
        return np.asfortranarray(states), steps_left


@kernel
def _rivals(
    first: Ints, best: Ints, values: Floats, distinct: Ints, gumbel: Floats, temperature: float
) -> Ints:
    """For each state, a pair with another afterstate than its best, drawn by a softmax."""
    rivals = best.copy()
    for state in range(len(best)):
        base = first[state]
        most = -np.inf
        for pair in range(base, first[state + 1]):
            is_repeat = pair != base and distinct[pair] == distinct[base]
            score = values[pair] / temperature + gumbel[pair % len(gumbel)]
            if score > most and not is_repeat and distinct[pair] != distinct[best[state]]:
                most = score
                rivals[state] = pair
    return rivals
