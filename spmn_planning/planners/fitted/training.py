"""The planner: gather experience under the plan in hand, fit the network to it, and repeat."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from spmn_common.arrays import Floats
from spmn_planning.planners.fitted.descent import Regression
from spmn_planning.planners.fitted.experience import EPISODES, Experience, Samples
from spmn_planning.planners.fitted.frontier import find_frontier
from spmn_planning.planners.fitted.lookahead import Lookahead
from spmn_planning.planners.fitted.network import CLOCK_FEATURES, Weights, clock_features
from spmn_planning.planners.fitted.plan import FittedPlan
from spmn_planning.planners.plans import Plan, Request

_UNITS = (128, 32)
_STEPS_PER_ROUND = 20
_ROWS_PER_DESCENT = 512
_RATE = 3e-3
_CONTRAST = 4.0
_FARTHEST = 200
"""With more steps than this left, the choices are those for this many."""


def fitted_plans(request: Request) -> Iterator[Plan]:
    trainer = Trainer(request)
    for stretch in request.allowance.iterations():
        with threadpool_limits(1):
            for progress in stretch:
                trainer.improve(progress)
                request.allowance.spent += EPISODES * _STEPS_PER_ROUND
        yield trainer.plan


class Trainer:
    def __init__(self, request: Request) -> None:
        problem = request.problem
        self._rng = np.random.default_rng(request.seed)
        self._lookahead = Lookahead(problem)
        horizon = min(problem.horizon, _FARTHEST)
        self._clock = clock_features(horizon)
        features = self._lookahead.forecaster.features
        self._regression = Regression(features + CLOCK_FEATURES, _UNITS, self._rng)
        frontier = find_frontier(self._lookahead, horizon, self._rng)

        # A plan that expects nothing shows how large the features and the rewards are.
        silent = Weights(*map(np.zeros_like, self._regression.weights))
        self.plan = FittedPlan(self._lookahead, silent, np.zeros(horizon + 1))
        self._experience = Experience(self.plan, frontier, problem.discount, self._rng)
        samples = self._experience.gather(self.plan, _STEPS_PER_ROUND)
        seen = samples.features.reshape(samples.returns.size, features)
        self._centre = seen.mean(axis=0)
        self._spread = np.maximum(seen.std(axis=0), 0.5)
        rewards = self._lookahead.candidates(
            frontier.novel, self._lookahead.legal(frontier.novel)
        ).afterstates.rewards
        weights = np.cumsum(problem.discount ** np.arange(horizon + 1)) - 1
        self._baseline = rewards.mean() * np.append(0, weights[:-1])
        self._scale = (weights[-2] + 1) * max(rewards.std() / 4, abs(rewards.mean()) / 10) or 1.0
        self.plan = self._current_plan()

    def improve(self, progress: float) -> None:
        """One round. The learning rate falls as `progress` goes from 0 to 1."""
        inputs, targets = self._standardised(self._experience.gather(self.plan, _STEPS_PER_ROUND))
        rate = _RATE * min(1, 1.5 * (1 - progress) + 0.01)
        order = self._rng.permutation(targets.shape[1])
        for rows in np.array_split(order, max(1, targets.size // _ROWS_PER_DESCENT)):
            chosen = inputs.take(rows, axis=1).reshape(2 * len(rows), -1)
            self._regression.step(chosen, targets[:, rows].ravel(), _CONTRAST, rate)
        self.plan = self._current_plan()

    def _standardised(self, samples: Samples) -> tuple[Floats, Floats]:
        """[2, rows, inputs] and [2, rows]"""
        features, returns, steps_left = samples
        inputs = np.empty((*returns.shape, len(self._centre) + CLOCK_FEATURES), np.float32)
        inputs[..., :-CLOCK_FEATURES] = (features - self._centre) / self._spread
        inputs[..., -CLOCK_FEATURES:] = self._clock[steps_left]
        targets = (returns - self._baseline[steps_left]) / self._scale
        return inputs.reshape(2, -1, inputs.shape[-1]), targets.reshape(2, -1).astype(np.float32)

    def _current_plan(self) -> FittedPlan:
        """With the standardisation folded into copies of the weights."""
        own = Weights(*map(np.copy, self._regression.weights))
        own.first[:-CLOCK_FEATURES] /= self._spread[:, None]
        own.first_bias[:] -= self._centre @ own.first[:-CLOCK_FEATURES]
        own.last[:] *= self._scale
        own.last_bias[:] *= self._scale
        return FittedPlan(self._lookahead, own, self._baseline)
