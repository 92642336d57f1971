"""Playing any policy in a learned model, which it sees as it would the log's own world."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_envs.batch import Batch
from spmn_envs.models import States
from spmn_planning.data.variable import Variable
from spmn_planning.recurrent.model import RecurrentNetwork
from spmn_planning.templates.scales import unseen_codes
from spmn_rollouts.playing import play
from spmn_rollouts.policies import Policy
from spmn_rollouts.trajectories import Labels, Trajectories


class Imagined(NamedTuple):
    """Of each episode."""

    returns: Floats
    is_covered: Bools
    """Whether it kept to the log's ranges, and to actions that the log takes there."""


def imagine(
    policy: Policy, world: RecurrentNetwork, log: Trajectories, episodes: int, key: int
) -> Imagined:
    if getattr(policy, "is_sequential", False) and episodes > 1:
        parts = (imagine(policy, world, log, 1, key + each) for each in range(episodes))
        return Imagined(*map(np.concatenate, zip(*parts, strict=True)))
    batch = _Disguised(world, log, episodes, key)
    returns = np.zeros(episodes)
    for move in play(policy, batch):
        returns += world.discount**move.turn.step * move.rewards
    return Imagined(returns, batch.is_covered)


class _Disguised:
    """A batch of the learned problem. An action that the log avoids is taken, but noted."""

    def __init__(self, world: RecurrentNetwork, log: Trajectories, episodes: int, key: int) -> None:
        self._batch = batch = Batch(world.as_problem(), episodes, key)
        self._compiled = world.dynamics.compiled
        self._has_masks = log.action_masks is not None
        variables = world.template.scope.observations
        self._width = len(variables)
        self._decoded = {
            index: _as_logged(variable, labels)
            for index, (variable, labels) in enumerate(
                zip(variables, log.observation_labels.values(), strict=True)
            )
            if variable.cuts or variable.labels != (labels or (*range(len(variable.labels)),))
        }
        self._dtype = np.result_type(np.int32, *self._decoded.values())
        self._unseen = [
            (index, code) for index, each in enumerate(variables) for code in unseen_codes(each)
        ]
        self.episodes = episodes
        self.action_count = batch.action_count
        self.is_over, self.active, self.noise = batch.is_over, batch.active, batch.noise
        self.is_covered = np.ones(episodes, bool)

    @property
    def steps(self) -> int:
        return self._batch.steps

    def observations(self) -> States:
        codes = self._compiled.codes(self._batch.states())[:, : self._width]
        seen = codes.astype(self._dtype, copy=False)
        for index, values in self._decoded.items():
            seen[:, index] = values[codes[:, index]]
        return seen

    def states(self) -> States:
        return self.observations()

    def action_masks(self) -> Bools | None:
        return self._batch.action_masks() if self._has_masks else None

    def step(self, actions: Ints) -> Floats:
        is_known = np.ones(self.episodes, bool)
        if (logged := self._batch.action_masks()) is not None:
            is_known = logged[np.arange(self.episodes), actions]
        for index, code in self._unseen:
            is_known &= self._batch.states()[:, index] != code
        active = self.active()
        self.is_covered &= is_known if active is None else is_known | ~active
        return self._batch.step(actions)


def _as_logged(variable: Variable, labels: Labels) -> np.ndarray:
    """For each code, a number or the index of one of the log's labels."""
    if not labels:
        return np.array(variable.values)
    codes = variable.encode_observed(labels, np.arange(len(labels)))
    indices = np.zeros(len(variable.labels), np.int32)
    indices[codes] = np.arange(len(labels))
    return indices
