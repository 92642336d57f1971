"""The action for each listed state and number of steps left."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.row_index import RowIndex
from spmn_envs.exact.packing import Packing
from spmn_envs.models import Model, States
from spmn_planning.planners.plans import Choice


@dataclass(frozen=True)
class ActionTable:
    """A state that is not listed takes the action of the most similar one that is."""

    packing: Packing
    index: RowIndex
    is_live: Bools
    """[states]: whether it has an action."""
    actions: list[Ints]
    """For one step left, for two, and so on. Equal neighbours are one array, and the last serves
    for any more steps."""

    def choose(self, states: States, steps_left: int, allowed: Bools | None = None) -> Choice:
        numbers, is_guessed = self.nearest(states)
        return Choice(self.of(numbers, steps_left), is_guessed)

    def of(self, numbers: Ints, steps_left: int) -> Ints:
        return self.actions[min(steps_left, len(self.actions)) - 1][numbers]

    def nearest(self, states: States) -> tuple[Ints, Bools]:
        """Each state's number and whether, as it is not listed, that is the most similar one's."""
        numbers = self.index.find(self.packing.pack(states))
        is_guessed = numbers < 0
        if 1 in is_guessed.tobytes():  # Quicker than NumPy for one episode
            live = np.flatnonzero(self.is_live) if self.is_live.any() else np.zeros(1, int)
            distinct, group = np.unique(states[is_guessed], axis=0, return_inverse=True)
            listed = self.packing.unpack(self.index.rows[live])
            found = [np.abs(listed - each).sum(axis=1).argmin() for each in distinct]
            numbers[is_guessed] = live[found][group.ravel()]
        return numbers, is_guessed

    def arrays(self) -> dict[str, np.ndarray]:
        _, first, row_of_step = np.unique([*map(id, self.actions)], True, True)
        order = np.argsort(first)
        return {
            "states": self.packing.unpack(self.index.rows).T,
            "is_live": self.is_live,
            "actions": np.array([self.actions[step] for step in first[order]]),
            "row_of_step": np.argsort(order)[row_of_step],
        }

    @classmethod
    def from_arrays(cls, model: Model, arrays: dict[str, np.ndarray]) -> Self:
        """Raises ValueError or LookupError unless they are what `arrays` gives for the model."""
        states, is_live, actions = (arrays[name] for name in ("states", "is_live", "actions"))
        count = len(is_live)
        if (
            states.shape != (len(model.state_fluents), count)
            or actions.shape[1:] != is_live.shape
            or not {states.dtype.kind, actions.dtype.kind} <= {*"iu"}
            or not 0 <= actions.min() <= actions.max() < model.action_count
        ):
            raise ValueError("its table does not fit its problem")
        packing = Packing(model.state_fluents)
        index = RowIndex(packing.words)
        index.add(packing.pack(states.T))
        by_step = [*map([*actions].__getitem__, arrays["row_of_step"].tolist())]
        if len(index) != count or not by_step:
            raise ValueError("its table is incomplete")
        return cls(packing, index, is_live.astype(bool), by_step)
