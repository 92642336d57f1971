"""Recorded steps, side by side: what every learner from episodes takes."""

from typing import NamedTuple, Self

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.table import group_rows, numbered
from spmn_rollouts.trajectories import Trajectories


class Steps(NamedTuple):
    """Each array's last axis is the steps."""

    states: Ints
    """[variables, steps]"""
    actions: Ints
    rewards: Floats
    next_states: Ints
    """Zero unless the step is followed."""
    is_followed: Bools
    """Whether the episode went on to a state that is known."""
    goes_on: Bools
    """False after a termination. A truncation is no such thing: its future is just not recorded."""
    episode: Ints
    counts: Ints

    @classmethod
    def of(cls, data: Trajectories) -> Self:
        """In the order of `data.is_taken`."""
        step, episode = np.nonzero(data.is_taken)
        taken = step * len(data) + episode
        is_last = step + 1 == data.lengths[episode]
        goes_on = ~(is_last & data.terminated[episode])
        is_followed = goes_on & (data.has_final_observations | ~is_last)
        states = data.observations.swapaxes(0, 1).reshape(len(data.observation_labels), -1)
        return cls(
            states=states.take(taken, axis=1),
            actions=data.actions.ravel()[taken],
            rewards=data.rewards.ravel()[taken],
            next_states=states.take(taken + len(data), axis=1) * is_followed,
            is_followed=is_followed,
            goes_on=goes_on,
            episode=episode,
            counts=np.ones(len(taken), np.int64),
        )

    def take(self, rows: Ints) -> Self:
        return type(self)(*(array.take(rows, axis=-1) for array in self))

    def distinct(self) -> Self:
        """Equal steps of codes as one, with their count."""
        keys = [*self.states, self.actions, *self.next_states, self.is_followed, self.goes_on]
        group, example = group_rows([*keys, numbered(self.rewards)], len(self.counts))
        return self.take(example)._replace(counts=np.bincount(group, self.counts).astype(np.int64))
