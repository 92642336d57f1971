"""The planner: gather experience under the plan in hand, fit the network to it, and repeat."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from spmn_common.arrays import Floats
from spmn_common.errors import InputError
from spmn_planning.planners.fitted.descent import Regression
from spmn_planning.planners.fitted.experience import Experience, Samples
from spmn_planning.planners.fitted.frontier import Frontier, find_frontier
from spmn_planning.planners.fitted.lookahead import Lookahead
from spmn_planning.planners.fitted.network import CLOCK_FEATURES, Weights, clock_features
from spmn_planning.planners.fitted.plan import FittedPlan
from spmn_planning.planners.plans import Plan, Request

# These did best on the eight instances that docs/benchmarks.md names. None of them is critical.
_UNITS = (96, 32)
_RATE = 5e-3
_LAST_RATE = 0.3
"""A share of `_RATE`. The weights are averaged, so it need not fall to nothing."""
_ROWS_PER_DESCENT = 1024
_EPOCHS = 2
_CONTRAST = 8.0
"""How much more the difference between two actions counts than their level."""
_AVERAGED_SHARE = 0.05
"""The plan that is handed out averages the weights over about this share of the rounds."""

_EPISODES = 256
"""With fewer, Python's overhead shows."""
_STEPS_PER_ROUND = 12
"""Returns look this far ahead at most, by when λ has faded to nothing."""
_FARTHEST = 200
"""With more steps than this left, the choices are those for this many."""


def fitted_plans(request: Request) -> Iterator[Plan]:
    try:
        yield from _plans(request, wanders=True)
    except InputError:
        # A rule may be undefined in a state that no episode is long enough to reach.
        yield from _plans(request, wanders=False)


def _plans(request: Request, wanders: bool) -> Iterator[Plan]:
    allowance = request.allowance
    with ThreadPoolExecutor(allowance.workers) as pool:
        with threadpool_limits(1):
            trainer = Trainer(request, wanders, pool.map if allowance.workers > 1 else map)
        for stretch in allowance.iterations():
            with threadpool_limits(1):
                for progress in stretch:
                    allowance.spent += trainer.improve(progress)
            yield trainer.averaged_plan()


class Trainer:
    """`spread` is `map`, or one that sets other threads to work while this one fits the network."""

    def __init__(self, request: Request, wanders: bool, spread: Callable[..., Iterator[Samples]]):
        problem = request.problem
        self._spread = spread
        self._rng = np.random.default_rng(request.seed)
        self._lookahead = lookahead = Lookahead(problem)
        horizon = min(problem.horizon, _FARTHEST)
        self._clock = clock_features(horizon)
        features = lookahead.forecaster.features
        self._regression = Regression(features + CLOCK_FEATURES, _UNITS, self._rng)
        frontier = Frontier(*[problem.starts.states[:0]] * 2)
        if wanders:
            frontier = find_frontier(lookahead, horizon, request.allowance, request.seen, self._rng)

        # A plan that expects nothing shows how large the features and the rewards are.
        silent = Weights(*map(np.zeros_like, self._regression.weights))
        plan = FittedPlan(lookahead, silent, np.zeros(horizon + 1))
        episodes = lookahead.affordable(_EPISODES)
        self._experiences = [
            Experience(plan, frontier, episodes, rng)
            for rng in self._rng.spawn(max(1, request.allowance.workers - 1))
        ]
        seen = self._experiences[0].gather(plan, _STEPS_PER_ROUND).features
        seen = seen.reshape(math.prod(seen.shape[:-1]), features)
        self._centre = seen.mean(axis=0)
        self._width = np.maximum(seen.std(axis=0), 0.5)
        states = np.concatenate([problem.starts.states[:1], frontier.novel])
        states = states[:: 1 + len(states) // (8 * episodes)]
        first, actions, (_, _, rewards) = lookahead.candidates(states, lookahead.legal(states))
        lasting = problem.discount
        # Where steps cost, a good policy ends an episode at least as soon as a random one.
        if problem.programs.can_end and rewards.mean() < 0:
            lasting *= (
                1
                - problem.step(states.repeat(np.diff(first), axis=0), actions, 0).terminated.mean()
            )
        weights = np.cumsum(lasting ** np.arange(horizon + 1)) - 1
        self._baseline = rewards.mean() * np.append(0, weights[:-1])
        self._scale = (weights[-2] + 1) * max(rewards.std() / 4, abs(rewards.mean()) / 10) or 1.0
        self._average = self._unstandardised()
        self._rounds = 0
        self._gathering = self._gather(self._average)

    def improve(self, progress: float) -> int:
        """One round, in which the learning rate falls with `progress`. Gives its samples."""
        inputs, targets = self._standardised([*self._gathering])
        self._gathering = self._gather(self._unstandardised())
        rate = _RATE * min(1, 1.5 * (1 - progress) + _LAST_RATE)
        descents = max(1, targets.size // _ROWS_PER_DESCENT // len(self._experiences))
        for _ in range(_EPOCHS):
            for rows in np.array_split(self._rng.permutation(targets.shape[1]), descents):
                chosen = inputs.take(rows, axis=1).reshape(2 * len(rows), -1)
                self._regression.step(chosen, targets[:, rows].ravel(), _CONTRAST, rate)
        self._rounds += 1
        share = np.float32(1 / (1 + _AVERAGED_SHARE * self._rounds))
        pairs = zip(self._average, self._unstandardised(), strict=True)
        self._average = Weights(*(old + share * (new - old) for old, new in pairs))
        return targets.shape[1]

    def averaged_plan(self) -> FittedPlan:
        return FittedPlan(self._lookahead, self._average, self._baseline)

    def _gather(self, weights: Weights) -> Iterator[Samples]:
        plan = FittedPlan(self._lookahead, weights, self._baseline)
        return self._spread(lambda each: each.gather(plan, _STEPS_PER_ROUND), self._experiences)

    def _standardised(self, parts: list[Samples]) -> tuple[Floats, Floats]:
        """[2, rows, inputs] and [2, rows]"""
        features, returns, steps_left = (
            np.concatenate(each, axis=1) if len(each) > 1 else each[0]
            for each in zip(*parts, strict=True)
        )
        inputs = np.empty((*returns.shape, len(self._centre) + CLOCK_FEATURES), np.float32)
        inputs[..., :-CLOCK_FEATURES] = (features - self._centre) / self._width
        inputs[..., -CLOCK_FEATURES:] = self._clock[steps_left]
        targets = (returns - self._baseline[steps_left]) / self._scale
        return inputs.reshape(2, -1, inputs.shape[-1]), targets.reshape(2, -1).astype(np.float32)

    def _unstandardised(self) -> Weights:
        """Copies of the weights, with the standardisation folded in."""
        own = Weights(*map(np.copy, self._regression.weights))
        own.first[:-CLOCK_FEATURES] /= self._width[:, None]
        own.first_bias[:] -= self._centre @ own.first[:-CLOCK_FEATURES]
        own.last[:] *= self._scale
        own.last_bias[:] *= self._scale
        return own
