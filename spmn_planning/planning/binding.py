"""How a network's variables and choices match an environment's observations and actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_planning.data.schema import MISSING, Schema, Variable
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

    def encode(self, observations: Ints) -> tuple[Ints, Ints]:
        """Codes as [entries, episodes], and which entry belongs to each variable."""
        if self.is_direct:
            return np.ascontiguousarray(observations.T, np.int32), self.columns
        codes = np.zeros((len(self.variables), len(observations)), np.int32)
        for row, variable, column, table in zip(
            codes, self.variables, self.columns, self.tables, strict=True
        ):
            if column != MISSING:
                row[:] = _encode(variable, observations[:, column], table)
        return codes, np.arange(len(codes))


def base_name(variable: Variable, step: int) -> str:
    return variable.name.removesuffix(at_step("", step))


def bind_to_problem(schema: Schema, problem: "Problem") -> list[StageBinding]:
    """Match by name. Raises InputError, with the reason, if the network does not fit."""

    def misfit(reason: str) -> InputError:
        return InputError(f"The model does not fit {problem.name}: {reason}.")

    fluents = {fluent.name: column for column, fluent in enumerate(problem.observation_fluents)}
    bindings = []
    for step, decision in enumerate(schema.decisions):
        variables = [schema.variables[index] for index in schema.observations(step)]
        names = [base_name(variable, step) for variable in variables]
        if unknown := [name for name in names if name not in fluents and name != ENDED]:
            raise misfit(f"it observes '{unknown[0]}', and the problem has no such fluent")
        if schema.problem and (extra := [name for name in fluents if name not in names]):
            raise misfit(f"it was learned from {schema.problem}, which has no fluent '{extra[0]}'")
        choice = schema.variables[decision]
        actions = range(problem.action_count) if choice.is_ordered else problem.actions
        if unknown := sorted(map(str, set(choice.labels).difference(actions))):
            raise misfit(f"it can choose '{unknown[0]}', and the problem has no such action")
        columns = [fluents.get(name, MISSING) for name in names]
        labels = [problem.observation_fluents[column].labels for column in columns]
        bindings.append(_bind(variables, columns, labels, choice, actions))
    if len(schema.decisions) != problem.horizon:
        hint = f" (try --horizon {len(bindings)})" if bindings else ""
        raise misfit(
            f"it makes {len(bindings)} decisions, and the problem has {problem.horizon} steps{hint}"
        )
    return bindings


def bind_by_position(schema: Schema) -> list[StageBinding]:
    """Match each stage's variables to an observation's entries in order, as in the data."""
    bindings = []
    for step, decision in enumerate(schema.decisions):
        variables = [schema.variables[index] for index in schema.observations(step)]
        real = np.array([base_name(variable, step) != ENDED for variable in variables], bool)
        columns = np.where(real, real.cumsum() - 1, MISSING).tolist()
        indexed = [not v.is_ordered or v.labels == tuple(range(len(v.labels))) for v in variables]
        labels = [v.labels if each else None for v, each in zip(variables, indexed, strict=True)]
        choice = schema.variables[decision]
        numbered = all(isinstance(label, int) and 0 <= label < 2**16 for label in choice.labels)
        actions = range(int(choice.labels[-1]) + 1) if numbered else choice.labels
        bindings.append(_bind(variables, columns, labels, choice, actions))  # type: ignore[arg-type]
    return bindings


def _bind(
    variables: list[Variable],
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
    return StageBinding(tuple(variables), np.array(columns, np.int64), tables, is_direct, choices)


def _encode(variable: Variable, values: Ints, table: Ints | None) -> Ints:
    if table is not None:
        known = (values >= 0) & (values < len(table))
        return np.where(known, table.take(values.astype(np.int64), mode="clip"), MISSING)
    if variable.cuts:
        return np.searchsorted(variable.cuts, values)
    nearest = np.minimum(np.searchsorted(variable.labels, values), len(variable.labels) - 1)
    return np.where(np.take(variable.labels, nearest) == values, nearest, MISSING)
