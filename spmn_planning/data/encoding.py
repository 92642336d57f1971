"""Users' data to tables of codes."""

import dataclasses
import logging
from collections.abc import Collection

import numpy as np
import pandas as pd

from spmn_common.arrays import Bools, Floats, Ints, narrowest
from spmn_common.errors import InputError, listing
from spmn_planning.data.binning import Outcomes
from spmn_planning.data.blanks import is_telling
from spmn_planning.data.columns import Column
from spmn_planning.data.cut_off import continued
from spmn_planning.data.frames import (
    Data,
    as_frame,
    column_names,
    column_position,
    columns_of,
    naming_source,
    positions_of,
    with_index,
)
from spmn_planning.data.labels import identifies, variable_of
from spmn_planning.data.order import Names, Order, Roles, assign_roles
from spmn_planning.data.schema import Schema, Utility
from spmn_planning.data.scores import DERIVED
from spmn_planning.data.table import Table, group_rows, repeats_often
from spmn_planning.data.unreached import is_sometimes_unreached, unearned_as_zero, with_no_choice
from spmn_planning.data.unrolled import unrolled_table
from spmn_planning.data.variable import MISSING, Variable
from spmn_rollouts.trajectories import ENDED, Trajectories, at_step

logger = logging.getLogger("spmn")


def to_table(
    data: Data,
    order: Order = None,
    decisions: Names = None,
    utility: Names = None,
    cost: Names = None,
    propensity: str | None = None,
    *,
    keep_last: int = 0,
    in_order: bool = False,
) -> Table:
    """Encode data for learning. Trajectories carry their own order; a frame needs to be told.

    Without an order, columns that only identify rows are left out, but never the `keep_last` last.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, Trajectories):
        if order or decisions or utility or cost or propensity:
            raise InputError(
                "Trajectories carry their own order, decisions and utility. Give none."
            )
        return unrolled_table(data)
    frame = with_index(as_frame(data)) if order else as_frame(data)
    names = column_names(frame)
    with naming_source(frame):
        roles = assign_roles(names, order, decisions, utility, cost)
    used = {*roles.variables, *(position for position, _ in roles.utilities)}
    known = None if propensity is None else _chance_column(frame, propensity, roles, used)
    used |= {known} - {None}  # type: ignore[arg-type]
    if left_out := [name for position, name in enumerate(names) if position not in used]:
        logger.warning(
            "Columns that the order does not name are left out: %s.", ", ".join(left_out)
        )
    series = columns_of(frame)
    columns = {position: Column.of(names[position], series[position]) for position in used}
    if not order:
        roles = roles._replace(
            variables=_without_identifiers(columns, range(len(names) - keep_last))
        )

    positions = np.arange(len(frame))

    def keep(usable: Bools) -> None:
        nonlocal positions
        positions = positions if usable.all() else positions[usable]
        for each in () if usable.all() else used:
            series[each] = series[each][usable]
            columns[each] = Column.of(names[each], series[each])

    optional = _optional_decisions(columns, roles)
    needed = [columns[each] for each in sorted(roles.decisions - optional)]
    keep(_rows_with(needed, [each.is_empty() for each in needed]))
    valued = [columns[each] for each, _ in roles.utilities]
    signs = [-1 if each in roles.costs else 1 for each, _ in roles.utilities]
    gains = [sign * each.as_utilities() for sign, each in zip(signs, valued, strict=True)]
    gains = unearned_as_zero(gains, [columns[each].is_empty() for each in optional])
    keep(usable := _rows_with(valued, [*map(np.isnan, gains)]))
    gains = [each[usable] for each in gains] if not usable.all() else gains
    observations = [columns[each] for each in roles.variables if each not in roles.decisions]
    if gaps := [each.name for each in observations if each.empty_cells]:
        logger.warning("Empty cells are summed out, in: %s.", listing(gaps))
    utilities = (
        Utility(names[each], stage, each in roles.costs) for each, stage in roles.utilities
    )
    chances = None if known is None else _chances(columns[known])
    schema, codes = _from_columns(columns, roles, tuple(utilities), gains)
    table = Table.from_columns(schema, codes, gains, in_order, chances)
    return dataclasses.replace(table, positions=positions) if in_order else table


def _chance_column(frame: pd.DataFrame, name: str, roles: Roles, used: set[int]) -> int:
    if len(roles.decisions) != 1:
        raise InputError("A propensity is for a table with one decision.")
    if (position := column_position(frame, name)) in used:
        raise InputError(f"'{name}' is the propensity, so it takes no other role.")
    return position


def _chances(column: Column) -> Floats:
    column.refuse_empty(np.ones(len(column.rows), bool))
    chances = column.as_numbers()
    if (is_bad := (column.counts > 0) & ~((column.numbers > 0) & (column.numbers <= 1))).any():
        raise column.complaint(is_bad, "a propensity is above 0 and at most 1, unlike '{}'.")
    return chances


def _without_identifiers(columns: dict[int, Column], among: range) -> list[int]:
    """The positions of the columns that do more than tell rows apart, with a notice."""
    found = [each for each in among if identifies(columns[each], columns[each].counts.sum())]
    names = listing(columns[each].name for each in found)
    if len(found) == len(columns):
        raise InputError(f"Every column only identifies rows: {names}.")
    if found:
        logger.warning(
            "Columns that only identify rows are left out: %s. To keep one, name it in the order.",
            names,
        )
    return sorted(columns.keys() - found)


def encode_rows(
    data: Data,
    schema: Schema,
    partial: bool = False,
    strict: bool = False,
    *,
    derives: bool = False,
    ignored: Collection[int] = (),
) -> list[Ints]:
    """Every row of the data in an existing schema's codes, column by column.

    An empty cell is MISSING. So is a label that the schema lacks, with a notice, and if the rows
    may be `partial`, a column that the data lacks. If `strict`, such a label is refused. Derived
    observations are MISSING unless it `derives` them, and the `ignored` variables always are.
    """
    frame = with_index(as_frame(data), schema.names)
    own_positions = iter(positions_of(frame, schema.plain, partial))
    positions = [
        None if index in schema.derived else next(own_positions)
        for index in range(len(schema.names))
    ]
    if not ignored and (ready := _own_codes(frame, schema, positions)) is not None:
        return list(ready)
    codes: list[Ints] = []
    strange = []
    cells = [each for _, each in frame.items()]
    for index, (variable, position) in enumerate(zip(schema.variables, positions, strict=True)):
        if index in schema.derived or index in ignored or (partial and position is None):
            is_flag = (
                derives and index - 1 in schema.blank_flags and positions[index - 1] is not None
            )
            codes.append(
                (codes[-1] == MISSING).view(np.int8)
                if is_flag
                else np.full(len(frame), MISSING, np.int8)
            )
            continue
        series = pd.Series(0, frame.index) if position is None else cells[position]
        if variable.cuts and variable.kind == "number" and _is_finite_or_empty(series):
            # Finding a measurement's distinct values would take longer than coding every one.
            numbers = series.to_numpy()
            is_known = ~np.isnan(numbers)
            variable.notice_far(numbers[is_known])
            codes.append(
                np.where(is_known, variable.encode_numbers(numbers), MISSING).astype(np.int16)
            )
            continue
        column = Column.of(variable.name, series)
        own, has_new = column.codes(variable)
        if not partial and len(codes) in schema.optional:
            own = np.where(column.is_empty(), len(variable.labels) - 1, own)
        codes.append(own)
        strange += [variable] * has_new
    schema.settle_flags(codes)
    if derives:
        schema.fill_scores(codes)
    if strange and strict:
        raise InputError(f"Column '{strange[0].name}' has a value that the data never had.")
    for is_quantity, fate in ((False, "missing"), (True, "the nearest number seen")):
        if names := [each.name for each in strange if each.is_quantity == is_quantity]:
            logger.warning(
                "Values never seen in training count as %s, in: %s.", fate, listing(names)
            )
    return codes


def _is_finite_or_empty(series: pd.Series) -> bool:
    return series.dtype == float and not np.isinf(series.to_numpy()).any()


def distinct_rows(data: Data, schema: Schema) -> tuple[Ints, Ints | slice]:
    """[rows, variables] of codes without many repeats, and which of them each row has."""
    if isinstance(data, Table):
        rows = data.rows
        if schema.scores and not data.schema.scores:
            rows = np.insert(rows, np.repeat(data.schema.decisions, DERIVED), MISSING, axis=1)
        return rows, slice(None)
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
    frame = as_frame(continued(data) if isinstance(data, Trajectories) else data)
    codes = encode_rows(frame, schema, derives=True)
    utilities = [
        Column.of(each.name, frame.iloc[:, column_position(frame, each.name)]).as_utilities()
        * (-1 if each.is_cost else 1)
        for each in schema.utilities
    ]
    utilities = unearned_as_zero(utilities, [codes[each - 1] == 1 for each in schema.optional])
    table = Table.from_columns(schema, codes, utilities, in_order)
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


def _optional_decisions(columns: dict[int, Column], roles: Roles) -> set[int]:
    """The later decisions that some rows never reached, unless the table flags those itself."""
    if any(each.name.startswith(ENDED) for each in columns.values()):
        return set()
    places = [place for place, each in enumerate(roles.variables) if each in roles.decisions]
    ordered = [columns[each] for each in roles.variables]
    utilities = [columns[each] for each, _ in roles.utilities]
    return {
        roles.variables[place]
        for place in places[1:]
        if is_sometimes_unreached(ordered[place], ordered[:place] + utilities)
    }


def _rows_with(needed: list[Column], empty: list[Bools]) -> Bools:
    """Which rows have all of these cells, with a notice. True alone if that is all of them."""
    gapped = [column for column, rows in zip(needed, empty, strict=True) if rows.any()]
    if not gapped:
        return np.array(True)
    is_gapped = np.any(empty, axis=0)
    names = " or ".join(f"'{column.name}'" for column in gapped)
    if is_gapped.all():
        raise InputError(f"In every row, {names} is empty.")
    logger.warning(
        "A row in which %s is empty says nothing about the policy, so %d are left out: row %s.",
        names,
        is_gapped.sum(),
        listing(gapped[0].row_names[is_gapped]),
    )
    return ~is_gapped


def _from_columns(
    columns: dict[int, Column], roles: Roles, utilities: tuple[Utility, ...], gains: list[Floats]
) -> tuple[Schema, list[Ints]]:
    """From the last variable to the first, so that each is binned knowing the next decision."""
    variables: list[Variable] = []
    codes: list[Ints] = []
    stage = len(roles.decisions)
    outcomes = None
    blanks: list[str] = []
    for position in reversed(roles.variables):
        column, is_decision = columns.pop(position), position in roles.decisions
        variable = variable_of(column, is_decision, outcomes)
        own = column.codes(variable)[0]
        is_optional = is_decision and column.empty_cells > 0
        if is_optional:
            logger.warning("Where '%s' is empty, the case never reached it.", column.name)
            variable, own = with_no_choice(variable, own)
        if is_decision:
            stage -= 1
            outcomes = Outcomes(own, np.sum(gains, axis=0))
        elif outcomes and column.empty_cells and is_telling(own == MISSING, outcomes):
            logger.warning(
                "Whether '%s' is empty goes with the choice or the utility, so it counts.",
                column.name,
            )
            blanks.insert(0, column.name)
            variables.insert(0, Variable(f"({column.name} is blank)", (False, True)))
            codes.insert(0, (own == MISSING).view(np.int8))
        variables.insert(0, variable)
        codes.insert(0, own)
        if is_optional:
            variables.insert(0, Variable(at_step(ENDED, stage), (0, 1)))
            codes.insert(0, (own == len(variable.labels) - 1).view(np.int8))
    if not utilities and all(set(each.labels) <= {0, 1} for each in variables):
        # In a binary table, a flag that training never raised can still be raised.
        for index, each in enumerate(variables):
            if len(each.labels) == 1:
                kind = type(each.labels[0])
                variables[index] = Variable(each.name, (kind(0), kind(1)))
                codes[index] = np.where(codes[index] == MISSING, MISSING, int(each.labels[0]))
    return Schema(tuple(variables), utilities, blanks=tuple(blanks)), codes
