"""Learning curves on one problem: each method's value by the number of episodes, over seeds."""

import time
from dataclasses import dataclass

import numpy as np

from spmn_envs.problems import Problem
from spmn_planning.acting.baselines import BASELINES
from spmn_planning.acting.choices import PolicyChoice, as_policy
from spmn_planning.acting.evaluating import cheap_exact_value, collect, evaluate
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.results import CurvePoint, CurveResult
from spmn_planning.experiment.study import Study

_UNTAUGHT = ("random", "noop")


@dataclass
class CurveStudy(Study):
    """Hands every method, number of episodes and seed to the engine as one task."""

    problem: Problem

    def start(self) -> None:
        self.solve(self.problem)
        shared = self.engine.share(self.problem)
        for (method, episodes), seeds in self._trials().items():
            for seed in seeds:
                name, task = (
                    self.piece(method, episodes, seed),
                    (method, episodes, seed, self.config),
                )
                self.progress.submit(name, self.engine.submit, _trial, shared, *task)

    def result(self) -> CurveResult | None:
        """Of the points whose seeds have all finished."""
        from scipy.special import stdtrit

        optimal, random, planned = self.yardstick
        best = planned if optimal is None else optimal
        points = []
        for point, seeds in self._trials().items():
            trials = [self.progress.get(self.piece(*point, seed)) for seed in seeds]
            if None in trials:
                continue
            values, seconds = np.transpose(trials)
            margin = score = None
            if (count := len(values)) > 1:
                margin = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5)
            if best is not None and random is not None and best > random:
                score = float(values.mean() - random) / (best - random)
            points.append(
                CurvePoint(*point, values.mean(), margin, score, seconds.mean(), values.tolist())
            )
        return (
            CurveResult(optimal, random, points, self.problem.is_pomdp, planned) if points else None
        )

    def _trials(self) -> dict[tuple[str, int], range]:
        """The seeds for each method and number of episodes."""
        curves, first = self.config.curves, self.config.seed
        assert curves is not None
        return {
            (method, episodes): range(first, first + (1 if method in _UNTAUGHT else curves.seeds))
            for method in (self.config.learning.method, *curves.baselines)
            for episodes in ([0] if method in _UNTAUGHT else curves.episodes)
        }


def _trial(
    problem: Problem, method: str, episodes: int, seed: int, config: Config
) -> tuple[float, float]:
    """A policy's value, exact where that is cheap, and the seconds that it took to learn."""
    from spmn_planning.offline.methods import make_learner

    data, started = collect(problem, max(1, episodes), seed), time.perf_counter()
    if method in BASELINES:
        policy: PolicyChoice = BASELINES[method](data)
    else:
        policy = (
            make_learner(method, random_state=seed, **config.learning.learner_settings())
            .fit(data)
            .model_
        )
    seconds = time.perf_counter() - started
    policy, rollouts = as_policy(policy, problem), config.evaluation
    value = cheap_exact_value(policy, problem) if rollouts.exact else None
    if value is None:
        value = evaluate(
            policy, problem, batches=rollouts.batches, runs=rollouts.runs, seed=seed, exact=False
        ).mean
    return value, seconds
