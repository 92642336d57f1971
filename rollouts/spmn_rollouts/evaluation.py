"""Estimating the value of policies from rollouts."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_common.errors import TooLargeError, require_at_least, require_at_most
from spmn_envs.exact.chain import CHEAP
from spmn_envs.problems import Problem
from spmn_envs.simulator import Simulator, stream_key
from spmn_rollouts.engines import Engine, spans
from spmn_rollouts.exact import exact_value
from spmn_rollouts.playing import EVALUATION_STREAM, chunks, play
from spmn_rollouts.policies import ExactPolicy, OptimalPolicy, Policy

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_BATCHES, DEFAULT_RUNS = 25, 20_000
MAX_BATCHES, MAX_RUNS = 10_000_000, 10_000_000_000
_STEPS_WORTH_A_TASK = 20_000_000
_MOST_TASKS_PER_WORKER = 16
_NORMAL_975 = 1.959964


@dataclass(frozen=True)
class Evaluation:
    """A policy's return over independent rollouts."""

    mean: float
    stderr: float
    """The standard error of `mean`."""
    std: float
    """The standard deviation of the batches' means, which is what the paper plots."""
    exact: float | None
    """The true value, computed and not sampled. None if that would take long, or was not asked."""
    fallback_rate: float
    """The share of decisions that the policy made in a situation that it had never seen."""
    episodes: int
    batch_means: tuple[float, ...] = field(repr=False)

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% confidence interval for the true value."""
        return self.mean - _NORMAL_975 * self.stderr, self.mean + _NORMAL_975 * self.stderr

    def to_frame(self) -> "pd.DataFrame":
        """One row per batch."""
        import pandas as pd

        return pd.DataFrame({"mean_return": self.batch_means}).rename_axis("batch")


@dataclass(frozen=True)
class Comparison:
    """Two policies on common random numbers, which makes their difference far less noisy."""

    first: Evaluation
    second: Evaluation
    difference: Evaluation
    """The first's return minus the second's, episode by episode."""


class _Tally(NamedTuple):
    """One row per batch. One column per policy, and for two policies one for their difference."""

    means: Floats
    squares: Floats
    """Summed squared deviations from the batch's mean."""
    fallbacks: Floats
    decisions: Floats


def check_rollouts(batches: int, runs: int) -> None:
    require_at_least(1, batches=batches, runs=runs)
    require_at_most(MAX_BATCHES, batches=batches)
    require_at_most(MAX_RUNS, runs=runs)


class Rollouts:
    """Rollouts of one policy, or of two on common random numbers, under way on an engine."""

    def __init__(
        self,
        engine: Engine,
        policies: Sequence[Policy],
        problem: Problem,
        batches: int,
        runs: int,
        seed: int,
    ) -> None:
        check_rollouts(batches, runs)
        self._runs = runs
        worthwhile = batches * runs * problem.horizon // _STEPS_WORTH_A_TASK
        count = engine.workers * min(max(1, worthwhile), _MOST_TASKS_PER_WORKER)
        shared = engine.share(list(policies)), engine.share(problem)
        key = stream_key(seed, EVALUATION_STREAM)
        self.tasks: list[Future[_Tally]] = [
            engine.submit(_roll_out, *shared, key, runs, span) for span in spans(batches, count)
        ]

    def results(self, exact: Sequence[float | None]) -> list[Evaluation]:
        """Wait for the rollouts, and summarise each column beside its exact value."""
        tally = _Tally(
            *map(np.concatenate, zip(*(task.result() for task in self.tasks), strict=True))
        )
        episodes = len(tally.means) * self._runs
        evaluations = []
        for column, known in enumerate(exact):
            means, squares, fallbacks, decisions = (part[:, column] for part in tally)
            spread = squares.sum() + self._runs * means.var() * len(means)
            evaluations.append(
                Evaluation(
                    mean=float(means.mean()),
                    stderr=float(np.sqrt(spread / max(1, episodes - 1) / episodes)),
                    std=float(means.std(ddof=min(1, len(means) - 1))),
                    exact=known,
                    fallback_rate=float(fallbacks.sum() / max(1, decisions.sum())),
                    episodes=episodes,
                    batch_means=tuple(means.tolist()),
                )
            )
        return evaluations


def cheap_exact_value(policy: Policy, problem: Problem) -> float | None:
    """The exact value if the policy states its odds and it takes about a second at most."""
    if (
        isinstance(policy, OptimalPolicy)
        and policy.solution.problem is problem
        and len(policy.solution.values) > 1
    ):
        return policy.solution.value
    try:
        return exact_value(policy, problem, CHEAP) if isinstance(policy, ExactPolicy) else None
    except TooLargeError:
        return None


def _roll_out(
    policies: list[Policy], problem: Problem, key: int, runs: int, batches: range
) -> _Tally:
    tally = _Tally(*np.zeros((4, len(batches), 2 * len(policies) - 1)))
    for row, batch in enumerate(batches):
        done = 0
        for chunk in chunks(problem, batch * runs, (batch + 1) * runs):
            returns = np.zeros((tally.means.shape[1], len(chunk)))
            for column, policy in enumerate(policies):
                simulator = Simulator(problem, len(chunk), key, chunk.start)
                for turn, _, rewards, active in play(policy, simulator):
                    returns[column] += (
                        rewards if problem.discount == 1 else rewards * problem.discount**turn.step
                    )
                    tally.decisions[row, column] += (
                        len(chunk) if active is None else np.count_nonzero(active)
                    )
                    if turn.fallbacks is not None:
                        guessed = turn.fallbacks if active is None else turn.fallbacks & active
                        tally.fallbacks[row, column] += np.count_nonzero(guessed)
            if len(policies) == 2:
                returns[2] = returns[0] - returns[1]
            # Chan's update merges the chunk's moments into the batch's without cancellation.
            shift = returns.mean(axis=1) - tally.means[row]
            share = len(chunk) / (done + len(chunk))
            tally.squares[row] += returns.var(axis=1) * len(chunk) + shift**2 * done * share
            tally.means[row] += shift * share
            done += len(chunk)
    return tally
