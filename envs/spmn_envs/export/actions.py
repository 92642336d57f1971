"""A learned problem's actions as RDDL's action fluents."""

import itertools
from collections.abc import Sequence
from contextlib import suppress

from spmn_envs.export.spelling import Spelt, Vocabulary, is_ground_name, joined
from spmn_envs.variables import BOOLEAN, Fluent, action_assignment, action_name

Assignment = dict[str, bool | int | str]


class Actions:
    """Actions that came from RDDL get their fluents back. Any other is a flag of its own."""

    def __init__(self, names: Sequence[str], vocabulary: Vocabulary) -> None:
        self.names = names
        assignments = _assignments(names)
        values: dict[str, list[bool | int | str]] = {}
        for name, value in itertools.chain(*(each.items() for each in assignments)):
            values.setdefault(name, []).append(value)
        fluents = {name: _fluent(name, own) for name, own in values.items()}
        spelt = {name: vocabulary.declare(each, "action-fluent") for name, each in fluents.items()}
        self._changes = [
            [(spelt[name], fluents[name].encode(value)) for name, value in each.items()]
            for each in assignments
        ]
        self._fluents = [*spelt.values()]
        self.most_at_once = max(1, *map(len, assignments))

    def is_taken(self, action: int) -> str:
        parts = [_has(fluent, code) for fluent, code in self._changes[action]]
        if len(parts) < self.most_at_once:
            changed = [
                f"~({_has(each, each.default)})"
                if each.range != "bool"
                else _has(each, 1 - each.default)
                for each in self._fluents
            ]
            parts.append(f"({joined('+', changed) or 0}) == {len(parts)}")
        return " ^ ".join(parts)

    def any_is_taken(self) -> str:
        return joined("|", [f"({self.is_taken(each)})" for each in range(len(self._changes))], "\n")


def _has(fluent: Spelt, code: int) -> str:
    if fluent.range == "bool":
        return "~" * (not code) + str(fluent)
    return f"{fluent} == {fluent.value(code)}"


def _assignments(names: Sequence[str]) -> list[Assignment]:
    with suppress(ValueError):
        found = [*map(action_assignment, names)]
        kinds = {
            (name, value if isinstance(value, bool) else type(value))
            for each in found
            for name, value in each.items()
        }
        fluents = {name for name, _ in kinds}
        is_rddl = [*map(action_name, found)] == [*names] and all(map(is_ground_name, fluents))
        if is_rddl and fluents and len(kinds) == len(fluents):
            return found
    return [{name if name[:1].isalpha() else f"action {name}": True} for name in names]


def _fluent(name: str, values: list[bool | int | str]) -> Fluent:
    """Its default is a value that no action gives it."""
    if isinstance(values[0], bool):
        return Fluent(name, BOOLEAN, int(not values[0]))
    if isinstance(values[0], int):
        return Fluent(name, None, min(map(int, values)) - 1 if 0 in values else 0)
    return Fluent(name, ("unchanged", *dict.fromkeys(map(str, values))))
