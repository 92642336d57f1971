"""How a network's variables and choices match an environment's observations and actions."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.errors import InputError
from spmn_common.kernels import kernel
from spmn_planning.data.schema import MISSING, Schema, Variable, as_number
from spmn_rollouts.trajectories import ENDED, Labels, at_step

if TYPE_CHECKING:
    from spmn_envs.problems import Problem


@dataclass(frozen=True)
class StageBinding:
    """The match at one step."""

    variables: tuple[Variable, ...]
    columns: Ints
    """Each variable's entry in an observation. The flag for an ended episode has none."""
    tables: tuple[Ints | None, ...]
    """Each variable's code for each value of its entry, or None if the entry is a plain number."""
    is_direct: bool
    """Whether the entries are the codes already."""
    choices: Ints
    """Each action's choice, or MISSING if the network does not know it."""
    choice: Variable
    first_action: int = 0
    """The environment's number for the first of them."""

    @functools.cached_property
    def width(self) -> int:
        return int(np.count_nonzero(self.columns != MISSING))

    def encode(self, observations: Ints) -> tuple[Ints, Ints]:
        """Codes as [entries, episodes], and which entry belongs to each variable."""
        if self.is_direct:
            return np.ascontiguousarray(observations.T, np.int32), self.columns
        entries = np.ascontiguousarray(observations.T, float)
        return _encode(entries, self.columns, *self._lookup)

    @functools.cached_property
    def _lookup(self) -> tuple[Ints, Floats, Ints, Bools]:
        """Where each variable's sorted points start, the points, their codes, and if they cut."""
        points, codes = [np.zeros(0)], [np.zeros(0, np.int64)]
        for variable, table in zip(self.variables, self.tables, strict=True):
            own: Any = (
                [*variable.cuts, np.inf] if variable.cuts else [*map(as_number, variable.labels)]
            )
            numbers = np.array(own if table is None else range(len(table)), float)
            points.append(np.sort(numbers))
            codes.append(numbers.argsort() if table is None else table)
        pairs = zip(self.variables, self.tables, strict=True)
        has_ranges = np.array([table is None and bool(each.cuts) for each, table in pairs], bool)
        first = offsets([len(each) for each in points[1:]])
        return first, np.concatenate(points), np.concatenate(codes), has_ranges


def bind_to_problem(schema: Schema, problem: "Problem") -> list[StageBinding]:
    """Match by name. Raises InputError, with the reason, if the network does not fit."""
    bindings = [
        bind_step_to_problem(variables, choice, problem, schema.problem)
        for variables, choice in _stages(schema)
    ]
    if len(bindings) != problem.horizon:
        hint = f" (try --horizon {len(bindings)})" if bindings else ""
        raise _misfit(
            problem,
            f"it makes {len(bindings)} decisions, and the problem has {problem.horizon} steps"
            + hint,
        )
    return bindings


def bind_by_position(schema: Schema) -> list[StageBinding]:
    """Match each stage's variables to an observation's entries in order, as in the data."""
    return [bind_step_by_position(variables, choice) for variables, choice in _stages(schema)]


def bind_step_to_problem(
    variables: Sequence[Variable], choice: Variable, problem: "Problem", origin: str | None = None
) -> StageBinding:
    fluents = {fluent.name: column for column, fluent in enumerate(problem.observation_fluents)}
    names = [variable.name for variable in variables]
    if unknown := [name for name in names if name not in fluents and name != ENDED]:
        raise _misfit(problem, f"it observes '{unknown[0]}', and the problem has no such fluent")
    if origin and (extra := [name for name in fluents if name not in names]):
        raise _misfit(problem, f"it was learned from {origin}, which has no fluent '{extra[0]}'")
    actions = range(problem.action_count) if choice.is_ordered else problem.actions
    if unknown := sorted(map(str, set(choice.labels).difference(actions))):
        raise _misfit(problem, f"it can choose '{unknown[0]}', and the problem has no such action")
    columns = [fluents.get(name, MISSING) for name in names]
    labels = [problem.observation_fluents[column].labels for column in columns]
    return _bind(variables, columns, labels, choice, actions)


def bind_step_by_position(variables: Sequence[Variable], choice: Variable) -> StageBinding:
    """Numbered choices keep their numbers as actions, whatever gaps they have."""
    real = np.array([variable.name != ENDED for variable in variables], bool)
    columns = np.where(real, real.cumsum() - 1, MISSING).tolist()
    indexed = [not v.is_ordered or v.labels == tuple(range(len(v.labels))) for v in variables]
    labels: Any = [v.labels if each else None for v, each in zip(variables, indexed, strict=True)]
    numbers = [label for label in choice.labels if isinstance(label, int) and abs(label) < 2**16]
    if len(numbers) < len(choice.labels):
        return _bind(variables, columns, labels, choice, choice.labels)
    first = min(0, *numbers)
    binding = _bind(variables, columns, labels, choice, range(first, max(numbers) + 1))
    return replace(binding, first_action=first)


def _stages(schema: Schema) -> Iterator[tuple[list[Variable], Variable]]:
    """Each decision with the observations before it, whose names lose their step."""
    for step, decision in enumerate(schema.decisions):
        variables = [schema.variables[index] for index in schema.observations(step)]
        plain = [
            replace(each, name=each.name.removesuffix(at_step("", step))) for each in variables
        ]
        yield plain, schema.variables[decision]


def _misfit(problem: "Problem", reason: str) -> InputError:
    return InputError(f"The model does not fit {problem.name}: {reason}.")


def _bind(
    variables: Sequence[Variable],
    columns: list[int],
    labels: Sequence[Labels],
    choice: Variable,
    actions: Sequence[object],
) -> StageBinding:
    tables = tuple(
        None if each is None else np.array([variable.encode(label) for label in each])
        for variable, each in zip(variables, labels, strict=True)
    )
    is_direct = MISSING not in columns and all(
        table is not None and np.array_equal(table, np.arange(len(table))) for table in tables
    )
    choices = np.array([choice.encode(action) for action in actions])
    return StageBinding(
        tuple(variables), np.array(columns, np.int64), tables, is_direct, choices, choice
    )


@kernel
def _encode(
    entries: Floats, columns: Ints, first: Ints, points: Floats, codes: Ints, has_ranges: Bools
) -> tuple[Ints, Ints]:
    found = np.zeros((len(columns), entries.shape[1]), np.int32)
    for variable, column in enumerate(columns):
        for row in range(entries.shape[1] if column != MISSING else 0):
            value, low, high = entries[column, row], first[variable], first[variable + 1] - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if points[middle] < value else (low, middle)
            fits = value <= points[low] if has_ranges[variable] else value == points[low]
            found[variable, row] = codes[low] if fits else MISSING
    return found, np.arange(len(columns))
