"""Ground fluents and joint actions, as users see them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Ints

NOOP = "noop"
BOOLEAN = (0, 1)


@dataclass(frozen=True)
class Fluent:
    """One ground fluent. Its value is held as an integer: the index of a label, or itself."""

    name: str
    """pyRDDLGym's grounded name, such as `alive___x1__y2`."""
    labels: tuple[int, ...] | tuple[str, ...] | None
    """`(0, 1)` for a boolean, the objects for an enum, and None for a number."""
    default: int = 0
    """The initial value of a state fluent, or the value of an action fluent left alone."""

    @property
    def is_boolean(self) -> bool:
        return self.labels == BOOLEAN

    def encode(self, value: Any) -> int:
        """The integer for a value as pyRDDLGym gives it."""
        if value is None:
            return 0
        if isinstance(value, str) and self.labels:
            return self.labels.index(value.removeprefix("@"))
        return int(value)

    def decode(self, code: int) -> bool | int | str:
        """The value as pyRDDLGym takes it."""
        if self.is_boolean:
            return bool(code)
        return self.labels[code] if self.labels else int(code)


def ground_fluents(model: Any, names: Iterable[str]) -> list[Fluent]:
    """The groundings of some fluents of pyRDDLGym's lifted model, in its order."""
    initial = model.state_fluents | model.action_fluents | model.observ_fluents
    fluents = []
    for name in names:
        kind = model.variable_ranges[name]
        objects = model.type_to_objects.get(kind)
        labels = BOOLEAN if kind == "bool" else objects and tuple(objects)
        values = initial[name] if isinstance(initial[name], list) else [initial[name]]
        for ground_name, value in zip(model.variable_groundings[name], values, strict=True):
            fluents.append(Fluent(ground_name, labels, Fluent(ground_name, labels).encode(value)))
    return fluents


def action_names(fluents: Sequence[Fluent], table: Ints) -> tuple[str, ...]:
    """Name each column of a table that has one row per action fluent."""
    assignments: list[dict[str, bool | int | str]] = [{} for _ in range(table.shape[1])]
    for fluent, values in zip(fluents, table, strict=True):
        for action in np.flatnonzero(values != fluent.default).tolist():
            assignments[action][fluent.name] = fluent.decode(values.item(action))
    return tuple(map(action_name, assignments))


def action_name(assignment: Mapping[str, bool | int | str]) -> str:
    """Name a joint action by its non-default fluents: `noop`, `a`, `a+b`, `n=2` or `turn=@left`.

    A fluent that is itself called `noop` is written `noop=True`.
    """
    parts = (
        name if value is True and name != NOOP else f"{name}={'@' * isinstance(value, str)}{value}"
        for name, value in assignment.items()
    )
    return "+".join(parts) or NOOP


def action_assignment(name: str) -> dict[str, bool | int | str]:
    """The inverse of `action_name`: the action as pyRDDLGym's `step` takes it."""
    assignment: dict[str, bool | int | str] = {}
    for part in [] if name == NOOP else name.split("+"):
        fluent, _, value = part.partition("=")
        if value in ("", "True", "False"):
            assignment[fluent] = value != "False"
        else:
            assignment[fluent] = value[1:] if value.startswith("@") else int(value)
    return assignment
