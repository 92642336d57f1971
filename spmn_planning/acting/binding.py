"""How a network's variables and choices match an environment's observations and actions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.errors import InputError
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Bins, Variable
from spmn_rollouts.spaces import Spaces
from spmn_rollouts.trajectories import ENDED, Labels, at_step

_LARGEST_ACTION = 2**16
"""Larger numbers are identifiers, and not those of a `Discrete` space."""


class Encoded(NamedTuple):
    codes: Ints
    """[entries, episodes]. One that is not among its variable's codes is unknown."""
    columns: Ints
    """Which entry belongs to each variable."""
    is_unlike: Bools | None
    """The episodes in which the nearest number that the data had stands in for another."""


class _Lookup(NamedTuple):
    """The bins of all the variables, laid end to end. Each has one more code than bounds."""

    first: Ints
    bounds: Floats
    codes: Ints
    least: Floats
    """For each code, the numbers that the data makes familiar."""
    most: Floats


class Binding:
    """The match at one step. Without spaces, observations and actions are as they were in the data.

    Raises InputError, with the reason, if the variables do not fit. With an `origin`, the problem
    whose episodes they were learned from, they must also cover every observation.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        choice: Variable,
        spaces: Spaces | None,
        origin: str | None = None,
    ) -> None:
        self.variables = variables
        self.choice = choice
        if spaces and spaces.is_named:
            self.columns = _columns_by_name(variables, spaces, origin)
            by_column = [*spaces.observations.values(), None]
            self.labels: list[Labels] = [by_column[column] for column in self.columns]
            """What the values of each variable's entry stand for, or None for plain numbers."""
            self.width = len(spaces.observations)
        else:
            is_shown = np.array([variable.name != ENDED for variable in variables], bool)
            self.columns = np.where(is_shown, is_shown.cumsum() - 1, MISSING)
            self.labels = [None if each.is_ordered else each.labels for each in variables]  # type: ignore[misc]
            self.width = int(is_shown.sum())
        self.actions = _actions(choice, spaces)
        """The environment's own value for each of its actions."""
        self.choices = np.array([choice.encode(action) for action in self.actions])
        """Each action's choice, or MISSING if the network does not know it."""
        if spaces and spaces.is_named:
            for code in set(range(len(choice.labels))).difference(self.choices.tolist()):
                reason = (
                    f"it can choose '{choice.labels[code]}', and the problem has no such action"
                )
                raise misfit(spaces, reason)
        pairs = list(zip(variables, self.labels, strict=True))
        self._is_direct = MISSING not in self.columns and all(
            (labels or (0, 1)) == variable.labels for variable, labels in pairs
        )
        self._lookup = None if self._is_direct else _joined([*map(_lookup, variables, self.labels)])

    def encode(self, observations: States) -> Encoded:
        if observations.shape[1] != self.width:
            raise InputError(
                f"An observation must have {self.width} values, not {observations.shape[1]}."
            )
        if self._lookup is None:
            return Encoded(np.ascontiguousarray(observations.T, np.int32), self.columns, None)
        entries = np.ascontiguousarray(observations.T, float)
        return Encoded(*_encode(entries, self.columns, *self._lookup))


def as_spaces(given: Problem | Spaces | None) -> Spaces | None:
    return Spaces.of(given) if isinstance(given, Problem) else given


def bind_stages(schema: Schema, spaces: Spaces | None) -> list[Binding]:
    bindings = [Binding(*stage, spaces, schema.problem) for stage in _stages(schema)]
    if spaces and spaces.is_named and len(bindings) != spaces.horizon:
        raise misfit(
            spaces,
            f"it makes {len(bindings)} decisions, and the problem has {spaces.horizon} steps "
            f"(try --horizon {len(bindings)})",
        )
    return bindings


def misfit(spaces: Spaces, reason: str) -> InputError:
    return InputError(f"The model does not fit {spaces.name}: {reason}.")


def _stages(schema: Schema) -> Iterator[tuple[list[Variable], Variable]]:
    """Each decision with the observations before it, whose names lose their step."""
    for step, decision in enumerate(schema.decisions):
        variables = [
            schema.variables[index]
            for index in schema.observations(step)
            if index not in schema.derived
        ]
        plain = [
            replace(each, name=each.name.removesuffix(at_step("", step))) for each in variables
        ]
        yield plain, schema.variables[decision]


def _columns_by_name(variables: Sequence[Variable], spaces: Spaces, origin: str | None) -> Ints:
    column = {name: index for index, name in enumerate(spaces.observations)} | {ENDED: MISSING}
    names = [variable.name for variable in variables]
    if unknown := [name for name in names if name not in column]:
        raise misfit(spaces, f"it observes '{unknown[0]}', and the problem has no such fluent")
    if origin and (extra := [name for name in spaces.observations if name not in names]):
        raise misfit(spaces, f"it was learned from {origin}, which has no fluent '{extra[0]}'")
    return np.array([column[name] for name in names], np.int64)


def _actions(choice: Variable, spaces: Spaces | None) -> Sequence[Any]:
    """Numbered choices keep their numbers as actions, whatever gaps they have."""
    numbers = [
        each for each in choice.labels if isinstance(each, int) and abs(each) < _LARGEST_ACTION
    ]
    is_numbered = len(numbers) == len(choice.labels)
    if spaces is None:
        return range(min(0, *numbers), max(numbers) + 1) if is_numbered else choice.labels
    if spaces.is_named:
        has_numbers = [*map(str, spaces.actions)] == [*map(str, choice.labels)]
        return range(len(spaces.actions)) if is_numbered and not has_numbers else spaces.actions
    if is_numbered:
        return spaces.actions
    if len(spaces.actions) != len(choice.labels):
        raise misfit(spaces, f"it has {len(choice.labels)} actions, and not {len(spaces.actions)}")
    return choice.labels


def _lookup(variable: Variable, labels: Labels) -> _Lookup:
    if labels is not None:
        indices = Variable("", tuple(range(len(labels))), is_decision=True).bins
        codes = np.append(variable.encode_observed(labels, np.arange(len(labels))), MISSING)
        bins = Bins(indices.bounds, codes[indices.codes], -np.inf, np.inf)
    else:
        bins = variable.bins
    least, most = (np.full(len(bins.codes), each) for each in (bins.low, bins.high))
    if labels is None and variable.is_quantity and not variable.cuts:
        least = most = np.array(variable.labels, float)[bins.codes]
    return _Lookup(
        np.array([0, len(bins.codes)]), np.append(bins.bounds, np.inf), bins.codes, least, most
    )


def _joined(parts: list[_Lookup]) -> _Lookup:
    _, *arrays = zip(*parts, strict=True)
    return _Lookup(offsets([len(each.codes) for each in parts]), *map(np.concatenate, arrays))


@kernel
def _encode(
    entries: Floats,
    columns: Ints,
    first: Ints,
    bounds: Floats,
    codes: Ints,
    least: Floats,
    most: Floats,
) -> tuple[Ints, Ints, Bools]:
    """`Variable.encode_numbers`, for all variables in one call. An episode is never over here."""
    found = np.zeros((len(columns), entries.shape[1]), np.int32)
    is_unlike = np.zeros(entries.shape[1], np.bool_)
    for variable, column in enumerate(columns):
        for row in range(entries.shape[1] if column != MISSING else 0):
            value = entries[column, row]
            low, high = first[variable], first[variable + 1] - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if value <= bounds[middle] else (middle + 1, high)
            found[variable, row] = codes[low]
            is_unlike[row] |= not least[low] <= value <= most[low]
    return found, np.arange(len(columns)), is_unlike
