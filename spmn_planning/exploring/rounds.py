"""Acting, learning and planning in turn."""

import dataclasses
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spmn_common.errors import InputError, plain_interrupts, require_at_least
from spmn_common.kernels import working_clock
from spmn_envs.problems import Problem
from spmn_planning.acting.choices import as_world
from spmn_planning.acting.recurrent_policy import RecurrentPolicy
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.exploring.explorer import Explorer
from spmn_planning.exploring.novelty import Novelty
from spmn_planning.learning.limits import Deadline
from spmn_planning.offline.recurrent_learner import assessed_model, model_of
from spmn_planning.planners.value_iteration import ExactPlan
from spmn_planning.recurrent.model import DEFAULT_BUDGET, RecurrentNetwork
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.growing import TemplateLimits, grow_template
from spmn_planning.templates.series import grow_fully
from spmn_rollouts.collection import record
from spmn_rollouts.joining import concatenate
from spmn_rollouts.playing import World
from spmn_rollouts.policies import Policy, RandomPolicy
from spmn_rollouts.spaces import Spaces
from spmn_rollouts.trajectories import Trajectories

logger = logging.getLogger("spmn")

_MANY_ROUNDS, _FEW_ROUNDS = 45, 12
"""The episodes are split into so many. Rounds are many if each takes a fraction of a second, or
while they keep finding new facts, each of which may be the way to the next."""
_MOST_CELLS = 3_000_000
"""Distinct steps times variables. A round's template learns from a sample of a larger log."""
_CHEAP_PAIRS, _CHEAP_CELLS = 100_000, 1_000_000
"""The most pairs in the exact plan of a cheap round, and cells in its distinct steps."""
_ROUND_BUDGET = 0.08
"""A round's plan need only lead somewhere useful, so it gets this share of the last one's."""
_CURIOUS_SHARE = 0.8
"""Of the episodes. Its bonus fades over the second half of those. The rest follow the best plan,
which tests the model where it matters."""
_OPTIMISM = 1.5
"""Standard errors that an exact plan adds to each action's value while it is curious."""
_LAST_GROWTHS = 6
"""The last model and its assessment take about as long as so many rounds' templates."""


@dataclass(frozen=True)
class Round:
    """One batch of episodes. The counts include all earlier rounds, but no log that was given."""

    episodes: int
    steps: int
    seconds: float
    mean_return: float
    """Of this batch, whose episodes explore, and so earn less than the policy would."""


@dataclass(frozen=True)
class Exploration:
    episodes: Trajectories = field(repr=False)
    """All that the model was learned from."""
    rounds: tuple[Round, ...] = field(repr=False)


def explore(
    problem: Any,
    episodes: int,
    *,
    start: Any = None,
    time_limit: float | None = None,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    callback: Callable[[Round], object] | None = None,
) -> RecurrentNetwork:
    """Learn a model by acting, and going where it is unsure. Ctrl-C keeps what is learned so far.

    The model's `exploration` has the `episodes` and the `rounds`.

    Args:
        problem: A problem, or a Gymnasium environment with discrete actions, or the name of either.
            It is only ever reset and stepped.
        episodes: How many to play.
        start: Episodes to begin with, which do not count.
        time_limit: Seconds for everything, at the cost of fewer episodes and less planning.
        budget: As for `RecurrentSPMN`.
        callback: Is given each round, in place of the log. Return True to stop.
    """
    require_at_least(1, episodes=episodes, budget=budget)
    require_at_least(0, seed=seed)
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"The time limit must be a number of seconds above 0, not {time_limit}.")
    log = None if start is None else as_trajectories(start)
    campaign = _Campaign(as_world(problem), log, episodes, time_limit or math.inf, budget, seed)
    try:
        with plain_interrupts():
            while campaign.goes_on() and (callback or _log)(campaign.play_round()) is not True:
                pass
    except KeyboardInterrupt:
        if not campaign.rounds:
            raise
        logger.warning("Interrupted. Learning from the episodes so far.")
        campaign.hurry()
    return campaign.model()


def _log(played: Round) -> None:
    figures = played.episodes, played.steps, played.mean_return, played.seconds
    logger.info("{:,} episodes, {:,} steps: mean return {:.6g}, {:.1f} s".format(*figures))


def _recent_sample(episodes: Episodes, rng: np.random.Generator) -> Episodes:
    """The later an episode, the likelier it is to be kept."""
    count = len(episodes) * _MOST_CELLS // episodes.steps.states.size
    if count >= len(episodes):
        return episodes
    ranks = np.arange(len(episodes)) * rng.random(len(episodes))
    return episodes.take(np.sort(np.argsort(-ranks)[: max(1, count)]))


class _Campaign:
    def __init__(
        self,
        world: World,
        log: Trajectories | None,
        episodes: int,
        seconds: float,
        budget: int,
        seed: int,
    ) -> None:
        self._world = world
        self._spaces = Spaces.of(world) if isinstance(world, Problem) else world.spaces
        self._log = log
        self._episodes = episodes
        self._started = working_clock()
        self._end = self._started + seconds
        self._budget = budget
        self._round_budget = math.ceil(_ROUND_BUDGET * budget)
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._is_quick = True
        self._known_facts = 0
        self._growing_seconds = self._planning_seconds = 0.0
        self.rounds: list[Round] = []
        if log and (log.action_names, [*log.observation_labels]) != (
            self._spaces.actions,
            [*self._spaces.observations],
        ):
            raise InputError(f"The log has other observations or actions than {world.name}.")

    def goes_on(self) -> bool:
        needed = (_LAST_GROWTHS + 1) * self._growing_seconds + 3 * self._planning_seconds
        has_time = working_clock() + needed < self._end
        return not self.rounds or (has_time and self._latest.episodes < self._episodes)

    def hurry(self) -> None:
        self._end = working_clock()

    def play_round(self) -> Round:
        latest = self._latest
        policy = self._explorer(self._log) if self._log else RandomPolicy()
        size = math.ceil(self._episodes / (_MANY_ROUNDS if self._is_quick else _FEW_ROUNDS))
        size = min(size + (not self._log), self._episodes - latest.episodes)
        batch = record(policy, self._world, size, int(self._rng.integers(2**31)))
        played = Round(
            latest.episodes + size,
            latest.steps + int(batch.lengths.sum(dtype=int)),
            working_clock() - self._started,
            float(batch.returns.mean()),
        )
        self._log = concatenate([self._log, batch]) if self._log else batch
        self.rounds.append(played)
        return played

    def model(self) -> RecurrentNetwork:
        assert self._log is not None
        grown = grow_fully(self._encoded(self._log))
        spare = self._end - working_clock() - (_LAST_GROWTHS - 2) * self._growing_seconds
        # The assessment plans too.
        affordable = self._round_budget * spare / (1.5 * self._planning_seconds + 1e-3)
        budget = int(np.clip(affordable, self._round_budget, self._budget))
        model = assessed_model(self._log, grown, self._spaces.horizon, None, budget, self._seed)
        return dataclasses.replace(model, exploration=Exploration(self._log, (*self.rounds,)))

    @property
    def _latest(self) -> Round:
        return self.rounds[-1] if self.rounds else Round(0, 0, 0, 0)

    def _encoded(self, log: Trajectories) -> Episodes:
        return dataclasses.replace(Episodes.of(log), is_free=True)

    def _explorer(self, log: Trajectories) -> Policy:
        started = working_clock()
        episodes = self._encoded(log)
        curiosity = min(1, 2 - 2 * self._latest.episodes / self._episodes / _CURIOUS_SHARE)
        is_curious = curiosity > 0
        novelty = Novelty(episodes) if is_curious else None
        episodes = _recent_sample(episodes, self._rng)
        template = grow_template(
            episodes,
            [],
            TemplateLimits(),
            Deadline(),
            novelty.bonus(curiosity) if novelty else None,
        )
        model = model_of(log, template, episodes, self._spaces.horizon, None, self._round_budget)
        if is_curious:
            model = dataclasses.replace(model, caution=-_OPTIMISM)
        grown = working_clock()
        plan = model.plan
        self._growing_seconds = grown - started
        self._planning_seconds = working_clock() - grown
        is_small = isinstance(plan, ExactPlan) and len(plan.chain.reward) <= _CHEAP_PAIRS
        self._is_quick = is_small and episodes.steps.states.size <= _CHEAP_CELLS
        if novelty:
            self._is_quick |= novelty.known_facts > self._known_facts
            self._known_facts = novelty.known_facts
        return Explorer(RecurrentPolicy(model, self._spaces), novelty, self._rng)
