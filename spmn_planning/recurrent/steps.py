"""Episodes as the template's learner takes them: all steps of all episodes, side by side."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.data.columns import MAX_LABELS
from spmn_planning.data.measurements import numeric_variable
from spmn_planning.data.schema import MISSING, Variable
from spmn_planning.data.table import group_rows, numbered
from spmn_planning.recurrent.memory import Register
from spmn_rollouts.trajectories import ACTION, Trajectories

_RANGES = 10
"""A measurement is both cause and effect here, so its ranges are fewer than in a table."""
_MOST_WHOLE_NUMBERS = 1_000


class Steps(NamedTuple):
    """Distinct steps, with how often each occurred."""

    inputs: Ints
    """[state variables + 1, steps]. The action comes last."""
    following: Ints
    """[state variables, steps]"""
    is_followed: Bools
    """Whether the episode went on to a state that is known."""
    goes_on: Ints
    """0 after a termination. A truncation is no such thing: the future is merely not recorded."""
    rewards: Floats
    counts: Ints


@dataclass(frozen=True, eq=False)
class Episodes:
    observations: tuple[Variable, ...]
    action: Variable
    states: Ints
    """[observations and then registers, T + 1, episodes]"""
    actions: Ints
    rewards: Floats
    lengths: Ints
    terminated: Bools
    has_final_observations: bool
    registers: tuple[Register, ...] = ()

    @classmethod
    def of(
        cls, data: Trajectories, known: Sequence[Variable] = (), action: Variable | None = None
    ) -> Self:
        """Encode trajectories, in the codes of known variables if those are given."""
        if action and [*data.observation_labels] != [each.name for each in known]:
            raise InputError("These episodes have other observations than those learned from.")
        if not (data.lengths.any() and data.observation_labels):
            raise InputError("A template needs episodes with steps and observations.")
        longest = int(data.lengths.max())
        is_seen = np.arange(longest + 1)[:, None] <= data.lengths
        states = np.empty((len(data.observation_labels), *is_seen.shape), np.int16)
        variables = []
        for index, (name, labels) in enumerate(data.observation_labels.items()):
            values = data.observations[: longest + 1, index]
            variable = known[index] if known else _variable(name, labels, values[is_seen])
            states[index] = _codes(variable, labels, values) if labels else variable.nearest(values)
            variables.append(variable)
        action = action or Variable(ACTION, data.action_names)
        if max(len(each.labels) for each in (*variables, action)) > MAX_LABELS:
            raise InputError(f"An observation or the action has more than {MAX_LABELS:,} values.")
        actions = _codes(action, data.action_names, data.actions[:longest])
        if (states[:, is_seen] == MISSING).any() or (actions[is_seen[1:]] == MISSING).any():
            raise InputError("These episodes have labels that those learned from lack.")
        return cls(
            tuple(variables),
            action,
            np.maximum(states, 0),
            np.maximum(actions, 0),
            data.rewards[:longest],
            data.lengths.astype(np.int64),
            data.terminated,
            data.has_final_observations,
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Of the state."""
        return (*self.observations, *(register.variable for register in self.registers))

    def take(self, chosen: Ints) -> Self:
        names = ("states", "actions", "rewards", "lengths", "terminated")
        return replace(self, **{name: getattr(self, name)[..., chosen] for name in names})

    def run(self, register: Register) -> Ints:
        is_action = register.watched < 0
        return register.run(self.actions if is_action else self.states[register.watched, :-1])

    def remembering(self, *registers: Register) -> Self:
        episodes = self
        for register in registers:
            states = np.concatenate([episodes.states, episodes.run(register)[None]])
            episodes = replace(episodes, states=states, registers=(*episodes.registers, register))
        return episodes

    @functools.cached_property
    def is_taken(self) -> Bools:
        """[T, episodes]"""
        return np.arange(len(self.actions))[:, None] < self.lengths

    @functools.cached_property
    def episode_of_step(self) -> Ints:
        """In the order of `is_taken`."""
        return np.nonzero(self.is_taken)[1]

    def every_step(self) -> Steps:
        """In the order of `is_taken`, with repeats."""
        taken = np.flatnonzero(self.is_taken)
        is_last = (np.arange(1, len(self.actions) + 1)[:, None] == self.lengths).ravel()[taken]
        has_ended = is_last & self.terminated[self.episode_of_step]
        is_followed = ~has_ended & (self.has_final_observations | ~is_last)
        states = self.states.reshape(len(self.states), -1)
        return Steps(
            np.vstack([states.take(taken, axis=1), self.actions.ravel()[taken]]),
            states.take(taken + len(self), axis=1) * is_followed,
            is_followed,
            (~has_ended).astype(np.int16),
            self.rewards.ravel()[taken],
            np.ones(len(taken), np.int64),
        )

    @functools.cached_property
    def steps(self) -> Steps:
        each = self.every_step()
        keys = [*each.inputs, *each.following, each.is_followed, each.goes_on]
        group, example = group_rows([*keys, numbered(each.rewards.astype(float))], len(each.counts))
        distinct = Steps(*(array.take(example, axis=-1) for array in each))
        return distinct._replace(counts=np.bincount(group))


def _variable(
    name: str, labels: tuple[int, ...] | tuple[str, ...] | None, seen: Floats
) -> Variable:
    if labels:
        return Variable(name, labels)
    # Whole numbers that keep recurring are states in their own right, such as cells of a grid.
    return numeric_variable(name, seen, min(_MOST_WHOLE_NUMBERS, len(seen) // 20), _RANGES)


def _codes(variable: Variable, labels: tuple[int, ...] | tuple[str, ...], values: Ints) -> Ints:
    return np.array([*map(variable.encode, labels)], np.int16)[values.astype(np.intp)]
