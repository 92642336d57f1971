"""Episodes as the template's learner takes them: in codes, and with their registers filled in."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError, listing
from spmn_planning.data.columns import MAX_LABELS
from spmn_planning.data.steps import Steps
from spmn_planning.data.variable import MISSING, Variable
from spmn_planning.templates.actions import ActionPart, parts_of
from spmn_planning.templates.memory import Register
from spmn_planning.templates.scales import fit_scale
from spmn_rollouts.trajectories import ACTION, Trajectories


@dataclass(frozen=True, eq=False)
class Episodes:
    observations: tuple[Variable, ...]
    action: Variable
    coded: Trajectories
    """Its observations are the codes of the state: of `observations`, then of `registers`."""
    registers: tuple[Register, ...] = ()
    is_free: bool = False
    """Whether a plan may take any legal action, and not only those that the log takes there."""
    is_labelled: bool = False
    """Whether the observations came as labels, and none as a plain number."""

    @classmethod
    def of(cls, data: Trajectories) -> Self:
        if not (data.lengths.any() and data.observation_labels):
            raise InputError("A template needs episodes with steps and observations.")
        is_seen = np.arange(data.horizon + 1)[:, None] <= data.lengths
        variables = [
            fit_scale(
                name, labels, data.observations[:, index], is_seen, len(data.observation_labels)
            )
            for index, (name, labels) in enumerate(data.observation_labels.items())
        ]
        action = Variable(ACTION, data.action_names)
        if max(len(each.labels) for each in (*variables, action)) > MAX_LABELS:
            raise InputError(f"An observation or the action has more than {MAX_LABELS:,} values.")
        episodes = cls.like(data, variables, action)
        is_labelled = all(data.observation_labels.values())
        return replace(episodes, is_free=_is_uniform(data), is_labelled=is_labelled)

    @classmethod
    def like(
        cls,
        data: Trajectories,
        variables: Sequence[Variable],
        action: Variable,
        is_strict: bool = False,
    ) -> Self:
        """In the codes of known variables. If `is_strict`, no number stands in for another."""
        if odd := data.observation_labels.keys() ^ {each.name for each in variables}:
            raise InputError(
                f"These episodes and those learned from differ in observing {listing(sorted(odd))}."
            )
        longest = max(1, int(data.lengths.max()))
        is_seen = np.arange(longest + 1)[:, None] <= data.lengths
        states = np.empty((longest + 1, len(variables), len(data)), np.int16)
        columns = dict(zip(data.observation_labels, data.observations.swapaxes(0, 1), strict=True))
        for index, variable in enumerate(variables):
            labels = data.observation_labels[variable.name]
            values = columns[variable.name][: longest + 1]
            codes = variable.encode_observed(labels, values)
            is_new = codes == MISSING
            if is_strict and not labels and variable.is_quantity:
                is_new = _is_unlike(variable, values, codes)
            _refuse_new(variable, labels, values[is_new & is_seen])
            states[:, index] = codes * is_seen
        actions = action.encode_observed(data.action_names, data.actions[:longest])
        is_new = (actions == MISSING) & is_seen[1:]
        _refuse_new(action, data.action_names, data.actions[:longest][is_new])
        masks = data.action_masks
        coded = Trajectories(
            data.problem,
            {each.name: None for each in variables},
            action.labels,  # type: ignore[arg-type]
            data.discount,
            states,
            (actions * is_seen[1:]).astype(np.int16),
            data.rewards[:longest],
            data.lengths,
            data.terminated,
            masks[:longest] if masks is not None and data.action_names == action.labels else None,
            has_final_observations=data.has_final_observations,
        )
        return cls(tuple(variables), action, coded)

    def __len__(self) -> int:
        return len(self.coded)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Of the state."""
        return (*self.observations, *(register.variable for register in self.registers))

    @functools.cached_property
    def parts(self) -> tuple[ActionPart, ...]:
        return parts_of(self.action)

    @property
    def starts(self) -> Ints:
        """[variables, episodes]"""
        return self.coded.observations[0]

    def take(self, chosen: Ints) -> Self:
        return replace(self, coded=self.coded[chosen])

    def run(self, register: Register) -> Ints:
        """[T + 1, episodes]: what a register would hold."""
        if register.watches_action:
            return register.run(self.coded.actions)
        return register.run(self.coded.observations[:-1, register.watched])

    def remembering(self, *registers: Register) -> Self:
        episodes = self
        for register in registers:
            coded = episodes.coded
            coded = replace(
                coded,
                observation_labels=coded.observation_labels | {register.variable.name: None},
                observations=np.hstack([coded.observations, episodes.run(register)[:, None]]),
            )
            episodes = replace(episodes, coded=coded, registers=(*episodes.registers, register))
        return episodes

    @functools.cached_property
    def steps(self) -> Steps:
        """The distinct ones."""
        return Steps.of(self.coded).distinct()


def _is_uniform(data: Trajectories) -> bool:
    if data.action_chances is None or data.action_masks is not None:
        return False
    return np.allclose(data.action_chances[data.is_taken], 1 / len(data.action_names))


def _is_unlike(variable: Variable, values: np.ndarray, codes: Ints) -> np.ndarray:
    if variable.cuts:
        return (values < variable.bins.low) | (values > variable.bins.high)
    return np.array(variable.labels)[codes] != values


def _refuse_new(variable: Variable, labels: Sequence[object] | None, new: np.ndarray) -> None:
    if len(new):
        value = labels[int(new[0])] if labels else new[0].item()
        raise InputError(
            f"These episodes have {variable.name} = {value}, which those learned from never had. "
            "Learn again from both: see concatenate."
        )
