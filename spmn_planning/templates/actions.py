"""What several actions have in common, as their names tell it."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Ints
from spmn_envs.variables import action_assignment
from spmn_planning.data.variable import Variable

_MOST_VALUES = 130
"""Of a number that actions set."""


class ActionPart(NamedTuple):
    """A flag that several joint actions raise, or a number that actions set."""

    variable: Variable
    codes: Ints
    """[actions]"""


def parts_of(action: Variable) -> tuple[ActionPart, ...]:
    assignments: list[Any] = [{"number": each} for each in action.labels if type(each) is int]
    if all(isinstance(each, str) for each in action.labels):
        with suppress(ValueError):
            assignments = [*map(action_assignment, action.labels)]  # type: ignore[arg-type]
    if len(assignments) != len(action.labels):
        return ()
    columns: dict[str, list[int]] = {}
    for index, assignment in enumerate(assignments):
        for name, value in assignment.items():
            is_number = type(value) is int
            title = name if is_number or value is True else f"{name}={value}"
            columns.setdefault(title, [0] * len(assignments))[index] = value if is_number else 1
    return tuple(filter(None, (_part(*each) for each in columns.items())))


def _part(name: str, values: list[int]) -> ActionPart | None:
    """None if a question about the action itself would do."""
    low, high = min(values), max(values)
    is_near = high - low < _MOST_VALUES
    labels = tuple(range(low, high + 1)) if is_near else tuple(sorted({*values}))
    code = {label: index for index, label in enumerate(labels)}
    codes = np.array([code[each] for each in values], np.int16)
    if len(labels) > _MOST_VALUES or len(values) - np.bincount(codes).max() < 2:
        return None
    return ActionPart(Variable(f"(action's {name})", labels), codes)
