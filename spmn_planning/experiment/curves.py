"""Learning curves on one problem: each method's value by the number of episodes, over seeds."""

import time
from concurrent.futures import Future
from typing import Any

import numpy as np

from spmn_common.errors import TooLargeError
from spmn_envs.exact.chain import CHEAP
from spmn_envs.exact.solver import solve
from spmn_envs.problems import Problem
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.results import CurvePoint, CurveResult
from spmn_planning.planning.baselines import BASELINES
from spmn_planning.planning.evaluating import PolicyChoice, as_policy, evaluate
from spmn_rollouts.collection import collect
from spmn_rollouts.engines import Engine
from spmn_rollouts.evaluation import cheap_exact_value

_UNTAUGHT = ("random", "noop")


class CurveStudy:
    """Hands every method, number of episodes and seed to the engine as one task."""

    def __init__(self, title: str, problem: Problem, config: Config, engine: Engine) -> None:
        assert config.curves is not None
        self.title, curves, shared = title, config.curves, engine.share(problem)
        try:
            self._solution = solve(problem, budget=CHEAP) if config.evaluation.exact else None
        except TooLargeError:
            self._solution = None
        self._tasks = {
            (method, episodes): [
                engine.submit(_trial, shared, method, episodes, config.seed + seed, config)
                for seed in range(1 if method in _UNTAUGHT else curves.seeds)
            ]
            for method in (config.learning.method, *curves.baselines)
            for episodes in ([0] if method in _UNTAUGHT else curves.episodes)
        }

    @property
    def tasks(self) -> list[Future[Any]]:
        return [task for tasks in self._tasks.values() for task in tasks]

    def result(self) -> CurveResult:
        """Of the points whose seeds have all finished."""
        from scipy.stats import t

        solution, points = self._solution, []
        for (method, episodes), tasks in self._tasks.items():
            if not all(task.done() and task.exception() is None for task in tasks):
                continue
            values, seconds = np.transpose([task.result() for task in tasks])
            margin = score = None
            if len(values) > 1:
                margin = float(
                    t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5
                )
            if solution and solution.value > solution.random:
                score = float(values.mean() - solution.random) / (solution.value - solution.random)
            points.append(
                CurvePoint(
                    method, episodes, values.mean(), margin, score, seconds.mean(), values.tolist()
                )
            )
        return (
            CurveResult(solution.value, solution.random, points)
            if solution
            else CurveResult(None, None, points)
        )


def _trial(
    problem: Problem, method: str, episodes: int, seed: int, config: Config
) -> tuple[float, float]:
    """A policy's value, exact where that is cheap, and the seconds that it took to learn."""
    from spmn_planning.recurrent.learner import make_learner

    data, started = collect(problem, max(1, episodes), seed), time.perf_counter()
    if method in BASELINES:
        policy: PolicyChoice = BASELINES[method](data)
    else:
        policy = (
            make_learner(method, random_state=seed, **config.learning.learner_settings())
            .fit(data)
            .model_
        )
    seconds, policy, rollouts = (
        time.perf_counter() - started,
        as_policy(policy, problem),
        config.evaluation,
    )
    value = cheap_exact_value(policy, problem) if rollouts.exact else None
    if value is None:
        value = evaluate(
            policy, problem, batches=rollouts.batches, runs=rollouts.runs, seed=seed, exact=False
        ).mean
    return value, seconds
