"""A policy's value from a log of episodes, with an interval.

The model that chose a policy flatters it in two ways. Its errors are unknown, which templates of
random halves of the log reveal by disagreeing. And the plan has sought those errors out, by as much
as a plan for one half loses in the other.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from spmn_envs.batch import stream_key
from spmn_planning.acting.choices import PolicyChoice, bound_policy
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.learning.limits import Deadline
from spmn_planning.offline.imagining import Imagined, imagine
from spmn_planning.recurrent.model import Judgement, RecurrentNetwork
from spmn_planning.templates.dynamics import LearnedDynamics
from spmn_planning.templates.growing import grow_template
from spmn_planning.templates.series import Grown
from spmn_rollouts.spaces import Spaces
from spmn_rollouts.trajectories import Trajectories

_STREAM = 5
_HALVES = 6
"""The first two make up the whole log, so they have five degrees of freedom."""
_STEPS = 80_000
_LEAST_EPISODES, _MOST_EPISODES = 200, 10_000
"""Of those that are simulated in each model, to take about `_STEPS` steps."""
_RIVAL_BUDGET = 0.15
"""The share of the planning budget that each of two halves gets."""
_OPTIMISM_POWER = 0.75
"""Optimism falls with the episodes to about this power. Theory puts it from a half to 1."""
_CELLS_IN_A_HALF = 2_000_000
"""Distinct steps times variables. Such a template takes a second or two."""
_LEAST_UPWARD = 0.2
"""A share of the variance, for when all the halves fall short by chance."""
_BELOW_THE_WORST = 0.1
"""An interval ends this share of the returns' span below the worst episode, logged or simulated."""
_DOUBT = 3.0
"""A gain of fewer standard errors than this is doubted in full."""
_SLIGHT = 0.003
"""An allowance below this share of the gain over the log is only noise."""
_ROUNDING = 1e-9
_LEAST_LOGGED = 10
_LEAST_COVERAGE = 0.75


class _Mean(NamedTuple):
    value: float
    stderr: float

    @classmethod
    def of(cls, returns: np.ndarray) -> "_Mean":
        return cls(float(returns.mean()), float(returns.std() / max(1, len(returns) - 1) ** 0.5))


def _promised(own: float, optimism: float, stderr: float, logged: float) -> float:
    """An uncertain gain is drawn towards none, by up to two standard errors."""
    gain = own - optimism - logged
    doubt = min(gain, 2 * stderr * min(1, _DOUBT * stderr / gain)) if gain > 0 else 0
    return own if optimism + doubt < _SLIGHT * abs(own - logged) else own - optimism - doubt


@dataclasses.dataclass
class Assessor:
    """`world` is the model of the whole log, as it was `grown`."""

    log: Trajectories
    grown: Grown
    world: RecurrentNetwork
    seed: int

    def judge(self, model: RecurrentNetwork) -> Judgement:
        """For the policy that was planned on the world."""
        own = model.planned_value
        optimism = self._optimism if len(self.log) > 1 else 0.0
        found = self._assess(model, own, optimism)
        return Judgement(found, optimism if found.value is None else own - found.value)

    def assess(self, policy: PolicyChoice) -> Assessment:
        """A recurrent model may have been learned from this very log, so that is allowed for."""
        may_flatter = isinstance(policy, RecurrentNetwork) and len(self.log) >= _LEAST_LOGGED
        return self._assess(policy, None, self._optimism if may_flatter else 0)

    def _assess(self, policy: PolicyChoice, planned: float | None, optimism: float) -> Assessment:
        log = self.log
        returns = self.world.discount ** np.arange(log.horizon) @ log.rewards
        logged = _Mean.of(returns)
        whole = self.play(policy, self.world)
        coverage = float(whole.is_covered.mean())
        blank = Assessment(None, None, *logged, None, len(log), coverage, basis="episodes")
        if len(log) < _LEAST_LOGGED:
            return blank.withheld(
                f"It takes at least {_LEAST_LOGGED} episodes to tell how far to trust them."
            )
        if coverage < _LEAST_COVERAGE:
            return blank.withheld(
                f"In {1 - coverage:.0%} of its episodes the policy goes where the log does not, or "
                "takes an action that the log never took there."
            )
        simulated = _Mean.of(whole.returns)
        own = simulated.value if planned is None else planned
        stderr, upward = self._errors(policy, simulated)
        everything = np.concatenate([returns, whole.returns, [own]])
        span = np.ptp(everything)
        unknown = (1 - coverage) * span + _ROUNDING * np.abs(everything).max()
        quantile = stdtrit(_HALVES - 1, 0.975)
        low = own - 2 * optimism - quantile * stderr
        low = float(max(low, everything.min() - _BELOW_THE_WORST * span) - unknown)
        high = float(own + quantile * upward + unknown)
        value = max(_promised(own, optimism, stderr, logged.value), low)
        gain = value - logged.value
        return dataclasses.replace(
            blank,
            value=value,
            stderr=stderr,
            gain_stderr=math.hypot(stderr, logged.stderr),
            low=low,
            high=high,
            gain_low=gain - math.hypot(value - low, 2 * logged.stderr),
            gain_high=gain + math.hypot(high - value, 2 * logged.stderr),
        )

    def _errors(self, policy: PolicyChoice, whole: _Mean) -> tuple[float, float]:
        """The standard error, and a smaller one for upwards.

        Halves that miss a rare event only fall short, which says little of the other side.
        """
        values = np.array([self.play(policy, each).returns.mean() for each in self._halves])
        squares = (values - whole.value) ** 2 * self._share / (1 - self._share)
        both = squares.mean()
        upward = min(both, 2 * np.mean(squares * (values > whole.value)) + _LEAST_UPWARD * both)
        return math.sqrt(both + whole.stderr**2), math.sqrt(upward + whole.stderr**2)

    @functools.cached_property
    def _share(self) -> float:
        """Of the episodes in a half, which is less than that where the log is large."""
        return float(np.clip(_CELLS_IN_A_HALF / self.grown.episodes.steps.states.size, 0.15, 0.5))

    @functools.cached_property
    def _halves(self) -> list[RecurrentNetwork]:
        rng = np.random.default_rng([self.seed, _STREAM])
        count = len(self.log)
        size = int(self._share * count) or 1
        parts = [*rng.permutation(count)[: 2 * size].reshape(2, -1)]
        parts += [rng.permutation(count)[:size] for _ in range(_HALVES - 2)]
        budget = math.ceil(_RIVAL_BUDGET * self.world.budget)
        halves = []
        for part in parts:
            episodes = self.grown.episodes.take(part)
            template = grow_template(episodes, self.grown.joint, self.grown.limits, Deadline())
            dynamics = LearnedDynamics.of(template, episodes, self.world.dynamics.origin)
            halves.append(
                RecurrentNetwork(dynamics, self.world.horizon, self.world.discount, budget)
            )
        return halves

    @functools.cached_property
    def _optimism(self) -> float:
        first, second, *_ = self._halves
        losses = [
            self.play(own, own).returns.mean() - self.play(own, other).returns.mean()
            for own, other in ((first, second), (second, first))
        ]
        return self._share**_OPTIMISM_POWER * max(0.0, float(np.mean(losses)))

    def play(self, given: Any, world: RecurrentNetwork) -> Imagined:
        log = self.log
        named = log.problem, log.observation_labels, log.action_names
        spaces = Spaces(*named, world.horizon, world.discount, is_named=True)
        policy = bound_policy(given, world.as_problem(), spaces)
        episodes = int(np.clip(_STEPS // world.steps, _LEAST_EPISODES, _MOST_EPISODES))
        return imagine(policy, world, log, episodes, stream_key(self.seed, _STREAM) >> 1)
