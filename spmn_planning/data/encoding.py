"""Users' data to tables of codes."""

import logging

import numpy as np
import pandas as pd

from spmn_common.arrays import Bools, Ints, narrowest
from spmn_common.errors import InputError, listing
from spmn_planning.data.columns import Column
from spmn_planning.data.frames import Data, as_frame, column_names, columns_of, positions_of
from spmn_planning.data.measurements import with_steps
from spmn_planning.data.order import Names, Order, Roles, assign_roles
from spmn_planning.data.schema import MISSING, Schema, Utility, Variable, match_name
from spmn_planning.data.table import Table, group_rows, repeats_often
from spmn_planning.data.unrolled import unrolled_table
from spmn_rollouts.trajectories import Trajectories

logger = logging.getLogger("spmn")


def to_table(
    data: Data,
    order: Order = None,
    decisions: Names = None,
    utility: Names = None,
    cost: Names = None,
) -> Table:
    """Encode data for learning. Trajectories carry their own order; a frame needs to be told."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Trajectories):
        if order or decisions or utility or cost:
            raise InputError(
                "Trajectories carry their own order, decisions and utility. Give none."
            )
        return unrolled_table(data)
    frame = as_frame(data)
    names = column_names(frame)
    roles = assign_roles(names, order, decisions, utility, cost)
    used = {*roles.variables, *(position for position, _ in roles.utilities)}
    if left_out := [name for position, name in enumerate(names) if position not in used]:
        logger.warning(
            "Columns that the order does not name are left out: %s.", ", ".join(left_out)
        )
    series = columns_of(frame)
    columns = {position: Column.of(names[position], series[position]) for position in used}
    needed = [columns[each] for each in sorted(used.difference(roles.variables) | roles.decisions)]
    if (usable := _rows_with(needed)) is not None:
        columns = {each: Column.of(names[each], series[each][usable]) for each in used}
    if gaps := [columns[each].name for each in roles.variables if columns[each].empty_cells]:
        logger.warning("Empty cells are summed out, in: %s.", listing(gaps))
    return _from_columns(columns, roles)


def encode_rows(
    data: Data, schema: Schema, partial: bool = False, strict: bool = False
) -> list[Ints]:
    """Every row of the data in an existing schema's codes, column by column.

    An empty cell is MISSING. So is a label that the schema lacks, with a notice, and if the rows
    may be `partial`, a column that the data lacks. If `strict`, such a label is refused.
    """
    frame = as_frame(data)
    positions = positions_of(frame, schema, partial)
    if (ready := _own_codes(frame, schema, positions)) is not None:
        return list(ready)
    codes, strange = [], []
    cells = [each for _, each in frame.items()]
    for variable, position in zip(schema.variables, positions, strict=True):
        absent = np.nan if partial else 0
        series = pd.Series(absent, frame.index) if position is None else cells[position]
        column, has_new = Column.of(variable.name, series).codes(variable)
        codes.append(column)
        strange += [variable] * has_new
    if strange and strict:
        raise InputError(f"Column '{strange[0].name}' has a value that the data never had.")
    for is_quantity, fate in ((False, "missing"), (True, "the nearest number seen")):
        if names := [each.name for each in strange if each.is_quantity == is_quantity]:
            logger.warning(
                "Values never seen in training count as %s, in: %s.", fate, listing(names)
            )
    return codes


def distinct_rows(data: Data, schema: Schema) -> tuple[Ints, Ints | slice]:
    """[rows, variables] of codes without many repeats, and which of them each row has."""
    if isinstance(data, Table):
        return data.rows, slice(None)
    columns = encode_rows(data, schema)
    group: Ints | slice = slice(None)
    if repeats_often(columns):
        group, example = group_rows(columns, len(columns[0]))
        columns = [column[example] for column in columns]
    return np.array(columns, np.int16).T, group


def encode_table(data: Data, schema: Schema, in_order: bool = False) -> Table:
    """Further rows for a table of this schema."""
    if isinstance(data, Table):
        return data
    frame = as_frame(data)
    names, utilities = column_names(frame), []
    for each in schema.utilities:
        column = Column.of(each.name, frame.iloc[:, match_name("column", each.name, names)])
        utilities.append(column.as_numbers() * (-1 if each.is_cost else 1))
    table = Table.from_columns(schema, encode_rows(frame, schema), utilities, in_order)
    unusable = np.isnan(table.utilities).any(axis=0)
    unusable |= (table.codes[list(schema.decisions)] == MISSING).any(axis=0)
    if unusable.all():
        raise InputError("No row has both a utility and decisions that the training data has too.")
    if unusable.any():
        logger.warning(
            "%d further rows lack a known decision or a utility, and are left out.",
            table.counts[unusable].sum(),
        )
        return table.recounted(table.counts * ~unusable)
    return table


def _own_codes(frame: pd.DataFrame, schema: Schema, positions: list[int | None]) -> Ints | None:
    """[variables, rows], if the frame's integers are the codes already, as in a binary matrix."""
    kinds = set(frame.dtypes)
    if None in positions or not schema.counts_from_zero or len(kinds) > 1:
        return None
    if not isinstance(kind := kinds.pop(), np.dtype) or kind.kind not in "iu":
        return None
    values = frame.to_numpy().T
    values = values if positions == list(range(len(values))) else values[positions]
    fits = values.min() >= 0 and (values.max(axis=1) < schema.sizes).all()
    return values.astype(narrowest(0, schema.sizes.max()), order="C") if fits else None


def _rows_with(needed: list[Column]) -> Bools | None:
    """The rows that have all of these cells, with a notice. None if that is all of them."""
    gapped = [column for column in needed if column.empty_cells]
    if not gapped:
        return None
    empty = np.any([column.is_empty() for column in gapped], axis=0)
    names = " or ".join(f"'{column.name}'" for column in gapped)
    if empty.all():
        raise InputError(f"In every row, {names} is empty.")
    logger.warning(
        "A row in which %s is empty says nothing about the policy, so %d are left out: row %s.",
        names,
        empty.sum(),
        listing(gapped[0].row_names[empty]),
    )
    return ~empty


def _from_columns(columns: dict[int, Column], roles: Roles) -> Table:
    utilities = [
        Utility(columns[each].name, stage, each in roles.costs) for each, stage in roles.utilities
    ]
    gains = [
        columns[each].as_numbers() * (-1 if each in roles.costs else 1)
        for each, _ in roles.utilities
    ]
    variables: list[Variable] = []
    codes: list[Ints] = []
    next_choice = None
    for position in reversed(roles.variables):
        column = columns.pop(position)
        variable = column.variable(position in roles.decisions)
        if variable.cuts and next_choice is not None:
            variable = with_steps(variable, column.as_numbers(), next_choice, np.sum(gains, axis=0))
        variables.insert(0, variable)
        codes.insert(0, column.codes(variable)[0])
        next_choice = codes[0] if variable.is_decision else next_choice
    if not utilities and all(set(each.labels) <= {0, 1} for each in variables):
        # In a binary table, a flag that training never raised can still be raised.
        for index, each in enumerate(variables):
            if len(each.labels) == 1:
                kind = type(each.labels[0])
                variables[index] = Variable(each.name, (kind(0), kind(1)))
                codes[index] = np.where(codes[index] == MISSING, MISSING, int(each.labels[0]))
    return Table.from_columns(Schema(tuple(variables), tuple(utilities)), codes, gains)
