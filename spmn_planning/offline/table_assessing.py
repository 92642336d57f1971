"""What a policy would have earned, judged from a table of past decisions."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.choosing import best_choices
from spmn_planning.circuit.network import Network
from spmn_planning.data.columns import Column
from spmn_planning.data.encoding import encode_rows, to_table
from spmn_planning.data.frames import as_frame, column_position, with_index
from spmn_planning.data.schema import Schema
from spmn_planning.data.table import Table
from spmn_planning.data.variable import MISSING, Variable
from spmn_planning.learning.effects.cases import Cases
from spmn_planning.learning.effects.doubly_robust import assess_choices


def assess_on_table(
    model: Network | None,
    data: Any,
    always: Any,
    column: str | None,
    roles: dict[str, Any],
    seed: int,
) -> Assessment:
    """`roles` are the arguments of `to_table`. A model supplies those that are None."""
    frame = with_index(as_frame(data))
    if model and not roles["order"]:
        roles = roles | _roles_of(model.schema)
    table = to_table(frame, **roles, in_order=True)
    if not table.schema.decisions:
        raise InputError("Give the table's order, decisions and utility, or its episode column.")
    frame = frame.iloc[table.positions]
    if model:
        if (own := model.assessment) and _is_of(own, table):
            return own
        choices = _choices_of(model, frame, table.schema)
    elif column:
        choices = [_in_column(frame, column, table.schema)]
    else:
        choices = [np.full(len(frame), each) for each in _constants(always, table.schema)]
    cases = Cases.of(dataclasses.replace(table, positions=np.arange(len(frame))), seed)
    return assess_choices(cases, [each[cases.table.positions] for each in choices])


def _roles_of(schema: Schema) -> dict[str, Any]:
    order: list[list[str]] = []
    for stage in range(len(schema.decisions) + 1):
        names = [
            schema.names[each] for each in schema.observations(stage) if each not in schema.derived
        ]
        order.append([name for name in names if not name.startswith("(ended)")])
        order[-1] += [schema.utilities[each].name for each in schema.utilities_at(stage)]
        order += [[schema.names[each]] for each in schema.decisions[stage : stage + 1]]
    return {
        "order": [*filter(None, order)],
        "decisions": [schema.names[each] for each in schema.decisions],
        "utility": [each.name for each in schema.utilities if not each.is_cost],
        "cost": [each.name for each in schema.utilities if each.is_cost],
    }


def _is_of(own: Assessment, table: Table) -> bool:
    """Whether the model was learned from this table, on which only its own estimate is fair."""
    mean = table.utilities.sum(axis=0).mean()
    return own.rows == len(table) and abs(own.logged - mean) <= 1e-6 * own.logged_stderr


def _choices_of(model: Network, frame: Any, schema: Schema) -> list[Ints]:
    theirs = model.schema
    if [theirs.names[each] for each in theirs.decisions] != [
        schema.names[each] for each in schema.decisions
    ]:
        raise InputError("The model makes other decisions than this table has.")
    codes = np.array(encode_rows(frame, theirs, partial=True, derives=True))
    found = []
    for stage, (own, decision) in enumerate(zip(theirs.decisions, schema.decisions, strict=True)):
        chosen = best_choices(model, codes, stage).choice
        labels = theirs.variables[own].labels
        code_of = np.zeros(len(labels), np.int64)
        for each in np.unique(chosen):
            code_of[each] = _code(schema.variables[decision], labels[each])
        found.append(code_of[chosen])
    return found


def _in_column(frame: Any, name: str, schema: Schema) -> Ints:
    if len(schema.decisions) > 1:
        raise InputError("A column of choices is for a table with one decision.")
    column = Column.of(name, frame.iloc[:, column_position(frame, name)])
    column.refuse_empty(np.ones(len(frame), bool))
    codes = column.codes(schema.variables[schema.decisions[0]])[0]
    if (codes == MISSING).any():
        is_new = np.isin(np.arange(len(column.counts)), column.rows[codes == MISSING])
        raise column.complaint(is_new, "the log never chose '{}'.")
    return codes.astype(np.int64)


def _constants(always: Any, schema: Schema) -> list[int]:
    names = [schema.names[each] for each in schema.decisions]
    named = always if isinstance(always, Mapping) else {names[0]: always}
    given = {schema.index(name): value for name, value in named.items()}
    if given.keys() != {*schema.decisions}:
        raise InputError(f"Give a choice for each decision, and nothing else: {', '.join(names)}.")
    return [_code(schema.variables[each], given[each]) for each in schema.decisions]


def _code(decision: Variable, label: Any) -> int:
    if (code := decision.interpret(label)) == MISSING:
        raise InputError(f"The choice for {decision.name} is empty.")
    return code
