"""Estimating the value of policies from rollouts."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_common.errors import require_at_least, require_at_most
from spmn_envs.batch import stream_key
from spmn_rollouts.engines import Engine, spans
from spmn_rollouts.playing import EPISODES_AT_ONCE, EVALUATION_STREAM, World, begin, chunks, play
from spmn_rollouts.policies import Policy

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
        world: World,
        batches: int,
        runs: int,
        seed: int,
    ) -> None:
        check_rollouts(batches, runs)
        self._runs = runs
        worthwhile = batches * runs * world.horizon // _STEPS_WORTH_A_TASK
        count = engine.workers * min(max(1, worthwhile), _MOST_TASKS_PER_WORKER)
        shared = engine.share(list(policies)), engine.share(world)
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


def _roll_out(policies: list[Policy], world: World, key: int, runs: int, batches: range) -> _Tally:
    tally = _Tally(*np.zeros((4, len(batches), 2 * len(policies) - 1)))
    for row, batch in enumerate(batches):
        episodes = range(batch * runs, (batch + 1) * runs)
        for done in range(0, runs, EPISODES_AT_ONCE):
            part = episodes[done : done + EPISODES_AT_ONCE]
            returns = np.zeros((tally.means.shape[1], len(part)))
            for column, policy in enumerate(policies):
                decisions, fallbacks = earn(policy, world, key, part, returns[column])
                tally.decisions[row, column] += decisions
                tally.fallbacks[row, column] += fallbacks
            if len(policies) == 2:
                returns[2] = returns[0] - returns[1]
            # Chan's update merges the part's moments into the batch's without cancellation.
            shift = returns.mean(axis=1) - tally.means[row]
            share = len(part) / (done + len(part))
            tally.squares[row] += returns.var(axis=1) * len(part) + shift**2 * done * share
            tally.means[row] += shift * share
    return tally


def earn(
    policy: Policy, world: World, key: int, episodes: range, returns: Floats
) -> tuple[int, int]:
    """Add each episode's return to `returns`. Gives the numbers of decisions and of fallbacks."""
    decisions = fallbacks = 0
    for chunk in chunks(world, policy, episodes):
        earned = returns[chunk.start - episodes.start : chunk.stop - episodes.start]
        for turn, _, rewards, active in play(policy, begin(world, key, chunk)):
            earned += rewards if world.discount == 1 else rewards * world.discount**turn.step
            decisions += len(chunk) if active is None else int(np.count_nonzero(active))
            if (guessed := turn.fallbacks) is not None:
                fallbacks += int(np.count_nonzero(guessed if active is None else guessed & active))
    return decisions, fallbacks
