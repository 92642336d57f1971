"""Planning with a budget, where the states are too many to list.

A state's value is a quadratic function of its variables, fitted backwards in time on states that
the template itself generates.
"""

from dataclasses import dataclass

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.recurrent.lookahead import Lookahead, interacting_features
from spmn_planning.recurrent.template import Template

_LOOKAHEAD = 24
"""With more steps than this to go, the choices are those for this many."""
_ROUNDS, _RIDGE, _EXPLORATION = 3, 3.0, 0.05
_VALUED_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class ApproximatePlan:
    """It has the methods of `ExactPlan`."""

    template: Template
    lookahead: Lookahead
    weights: Floats
    """[steps to go - 1, weights], of the value after a decision."""
    horizon: int
    discount: float
    is_exact = False

    def value(self, states: Ints, shares: Floats) -> float:
        """The mean return of episodes that the template simulates."""
        rng = np.random.default_rng(1)
        drawn = rng.choice(len(states), max(20, _VALUED_STEPS // self.horizon), p=shares)
        return self.simulate(states[drawn], self.horizon, 0, rng)[1]

    def rank(self, states: Ints, steps_left: int) -> tuple[Floats, Bools]:
        options = self.template.options(states)
        values = self.lookahead.values(options, self._weights_for(steps_left))
        return np.where(self.template.is_logged(options), values, -np.inf), np.zeros(
            len(states), bool
        )

    def values(self, states: Ints, steps_left: int) -> Floats:
        return self.lookahead.values(self.template.options(states), self._weights_for(steps_left))

    def _weights_for(self, steps_left: int) -> Floats:
        return self.weights[min(steps_left, len(self.weights)) - 1]

    def simulate(
        self, states: Ints, steps: int, exploration: float, rng: np.random.Generator
    ) -> tuple[Ints, float]:
        """The states on the way, and the mean return."""
        template, chances = self.template, self.template.chances
        blocks = len(template.frame.blocks)
        line = chances.data.cumsum()
        before = np.append(0, line)[chances.indptr[:-1]]
        visited, alive, total = [], np.ones(len(states)), 0.0
        for step in range(steps):
            visited.append(states[alive > 0.05])
            scores = self.rank(states, self.horizon - step)[0]
            noise = rng.random(scores.shape)
            explores = rng.random((len(states), 1)) < exploration
            ends = template.ends(
                states, np.where(explores & (scores > -np.inf), noise + 1, scores).argmax(axis=1)
            )
            total += self.discount**step * (alive * template.rewards(ends)).mean()
            alive = alive * template.chance_of_going_on(ends[:, blocks])
            if alive.max() * self.discount**step < 1e-6:
                break
            leaves = ends[:, :blocks]
            entry = line.searchsorted(before[leaves] + rng.random(leaves.shape), "right")
            entry = np.clip(entry, chances.indptr[leaves], chances.indptr[leaves + 1] - 1)
            states = template.frame.states_of(chances.indices[entry])
        return np.vstack(visited), float(total)


def plan_approximately(
    template: Template, seen: Ints, starts: Ints, horizon: int, discount: float, budget: int
) -> ApproximatePlan:
    """`budget` is the number of states that each round adds to the fit."""
    lookahead = Lookahead(template, interacting_features(template), discount)
    states, length = seen[:budget], min(horizon, 2 * _LOOKAHEAD)
    trials = starts[np.random.default_rng(0).integers(len(starts), size=budget // length + 1)]
    rounds = []
    # The first round only improves on acting at random, which is modest but seldom goes wrong.
    for round_ in range(_ROUNDS):
        weights = _fit(template, lookahead, states, min(horizon, _LOOKAHEAD), is_greedy=round_ > 0)
        plan = ApproximatePlan(template, lookahead, weights, horizon, discount)
        visited, worth = plan.simulate(trials, length, _EXPLORATION, np.random.default_rng(0))
        states = np.vstack([states, visited])
        rounds.append((worth, plan))
    return max(reversed(rounds), key=lambda each: each[0])[1]


def _fit(
    template: Template, lookahead: Lookahead, states: Ints, steps: int, is_greedy: bool
) -> Floats:
    from scipy import linalg

    design = lookahead.design(states)
    design -= (centre := design.mean(axis=0))
    factor = linalg.cho_factor((design.T @ design).astype(float) + _RIDGE * np.eye(len(centre)))
    is_logged = template.is_logged(options := template.options(states))
    found = np.zeros((steps, lookahead.size))
    for step in range(1, steps):
        values = lookahead.values(options, found[step - 1])
        best = (
            values.max(axis=1, where=is_logged, initial=-np.inf)
            if is_greedy
            else values.mean(axis=1, where=is_logged)
        )
        weights = linalg.cho_solve(factor, (best - best.mean()).astype(np.float32) @ design)
        found[step] = np.append(weights, best.mean() - weights @ centre)
    return found
