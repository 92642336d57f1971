"""Ground fluents and joint actions, as users see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

NOOP = "noop"
BOOLEAN = (0, 1)


@dataclass(frozen=True)
class Fluent:
    """One ground fluent. Its value is held as an integer: the index of a label, or itself."""

    name: str
    """pyRDDLGym's grounded name, such as `alive___x1__y2`."""
    labels: tuple[int, ...] | tuple[str, ...] | None
    """`(0, 1)` for a boolean, the objects for an enum, and None for an integer."""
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


def action_name(assignment: Mapping[str, bool | int | str]) -> str:
    """Name a joint action by its non-default fluents: `noop`, `a`, `a+b`, `n=2` or `turn=@left`."""
    parts = (
        name if value is True else f"{name}={'@' * isinstance(value, str)}{value}"
        for name, value in assignment.items()
    )
    return "+".join(parts) or NOOP


def action_assignment(name: str) -> dict[str, bool | int | str]:
    """The inverse of `action_name`: the action as pyRDDLGym's `step` takes it."""
    assignment: dict[str, bool | int | str] = {}
    for part in [] if name == NOOP else name.split("+"):
        fluent, _, value = part.partition("=")
        if value in ("", "False"):
            assignment[fluent] = not value
        else:
            assignment[fluent] = value[1:] if value.startswith("@") else int(value)
    return assignment
