"""Recorded episodes."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, narrowest
from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_rollouts import trajectory_files
from spmn_rollouts.padding import check_episodes, padded, rows_in_use

if TYPE_CHECKING:
    import pandas as pd

ACTION, REWARD = trajectory_files.ACTION, trajectory_files.REWARD
ENDED = "(ended)"
"""The name of the flag that marks an episode as over. No RDDL fluent can have it."""

Labels = tuple[int, ...] | tuple[str, ...] | None


def at_step(name: str, step: int) -> str:
    """The name of a variable at one step, such as `floor@0`."""
    return f"{name}@{step}"


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Episodes of up to T steps. Arrays are indexed by step first and by episode last.

    An episode of length n has n + 1 observations. Entries past its end are zero.
    """

    problem: str
    observation_labels: dict[str, Labels] = field(repr=False)
    """For each observed variable, what its values 0, 1, ... mean, or None for a plain number."""
    action_names: tuple[str, ...] | tuple[int, ...] = field(repr=False)
    discount: float
    observations: Ints = field(repr=False)
    """[T + 1, variables, episodes]"""
    actions: Ints = field(repr=False)
    """[T, episodes]"""
    rewards: Floats = field(repr=False)
    """[T, episodes], each step's own, undiscounted."""
    lengths: Ints = field(repr=False)
    terminated: Bools = field(repr=False)
    """Whether each episode reached a terminal state. Otherwise it was cut off: truncated."""
    action_masks: Ints | None = field(default=None, repr=False)
    """[T, bytes, episodes], one bit per action with the first lowest; None if all were legal."""
    has_final_observations: bool = True
    """If not, the observation after each episode's last action merely repeats the one before."""
    action_chances: Floats | None = field(default=None, repr=False)
    """[T, episodes]: the chance that the agent had of taking each action that it took. NaN where
    that is not known, and None if it is nowhere."""
    columns: dict[str, Any] | None = field(default=None, repr=False)
    """If they were read from a table, the roles of its columns."""
    preconditions: str | None = field(default=None, repr=False)
    """If they come from a problem in which actions can be illegal, its rules for that."""

    @classmethod
    def from_steps(
        cls,
        observations: Floats,
        actions: Ints,
        rewards: Floats,
        lengths: Ints,
        horizon: int | None,
        legal: Bools | None = None,
        chances: Floats | None = None,
        **rest: Any,
    ) -> "Trajectories":
        """From episodes laid end to end. `observations` is [rows, variables], with one more row
        for each episode than the others have. `legal` is [steps, actions]."""
        if not len(lengths):
            raise InputError("There are no episodes.")
        if not (np.isfinite(observations).all() and np.isfinite(rewards).all()):
            raise InputError("An observation or a reward is not a finite number.")
        horizon = max(horizon or 0, int(lengths.max()))
        if (observations % 1 == 0).all():
            observations = observations.astype(narrowest(observations.min(), observations.max()))
        check_episodes(len(lengths), horizon, observations[0].nbytes)

        is_row = rows_in_use(lengths, horizon)
        is_step = is_row[:, 1:]
        masks = None if legal is None else np.packbits(legal, axis=1, bitorder="little")
        return cls(
            observations=padded(observations, is_row),
            actions=padded(actions.astype(narrowest(0, actions.max(initial=0))), is_step),
            rewards=padded(rewards.astype(float), is_step),
            lengths=lengths.astype(narrowest(0, horizon)),
            action_masks=None if masks is None else padded(masks, is_step),
            action_chances=None if chances is None else padded(chances, is_step),
            discount=rest.pop("discount", 1.0),
            **rest,
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, episodes: Any) -> "Trajectories":
        """Some of the episodes, chosen by a number, a slice, a list of numbers or a mask."""
        chosen = np.atleast_1d(np.arange(len(self))[episodes])
        if not len(chosen):
            raise InputError("That leaves no episodes.")
        arrays: Any = {
            name: array.take(chosen, axis=-1)
            for name, array in vars(self).items()
            if isinstance(array, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    @property
    def horizon(self) -> int:
        return len(self.actions)

    @property
    def returns(self) -> Floats:
        """The discounted sum of each episode's rewards."""
        return self.discount ** np.arange(self.horizon) @ self.rewards

    @property
    def order(self) -> str:
        """The partial order, in the notation of `spmn learn --order`."""
        parts = []
        for step in range(self.horizon + 1):
            parts += [
                ", ".join(at_step(name, step) for name in self.observation_labels),
                at_step(ACTION, step),
            ]
        return " < ".join(filter(None, parts[:-1]))

    @property
    def is_taken(self) -> Bools:
        """[T, episodes]: whether an episode has that step."""
        return np.arange(self.horizon)[:, None] < self.lengths

    @property
    def legal(self) -> Bools:
        """[T, actions, episodes]"""
        count = len(self.action_names)
        if self.action_masks is None:
            return self.is_taken[:, None].repeat(count, axis=1)
        return np.unpackbits(self.action_masks, 1, count, bitorder="little").view(bool)

    def to_frame(self) -> "pd.DataFrame":
        """The table that the file holds: one row per step, and one for each final observation."""
        return trajectory_files.to_arrow(self).to_pandas()

    def save(self, path: PathLike) -> None:
        trajectory_files.write(self, path)


def load_trajectories(path: PathLike, rows: int | None = None) -> Iterator[Trajectories]:
    """Read a file that `Trajectories.save` wrote: whole, or in parts of about this many rows."""
    return (Trajectories(**fields) for fields in trajectory_files.read(path, rows))
