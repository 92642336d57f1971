"""Frames and trajectories to tables."""

import logging
import os
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.data.columns import Column, measurement
from spmn_planning.data.order import Names, Order, assign_roles
from spmn_planning.data.schema import MISSING, Schema, Utility, Variable, match_name
from spmn_planning.data.table import Table
from spmn_rollouts.trajectories import ACTION, ENDED, REWARD, Trajectories, at_step

logger = logging.getLogger("spmn")

Data: TypeAlias = Trajectories | pd.DataFrame | np.ndarray | Table


def to_table(
    data: Data, order: Order = None, decisions: Names = None, utility: Names = None
) -> Table:
    """Encode data for learning. Trajectories carry their own order; a frame needs to be told."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Trajectories):
        if order or decisions or utility:
            raise InputError(
                "Trajectories carry their own order, decisions and utility. Give none."
            )
        return _from_trajectories(data)
    frame = _as_frame(data)
    names = [str(name).strip() for name in frame.columns]
    roles = assign_roles(names, order, decisions, utility)
    used = {*roles.variables, *(position for position, _ in roles.utilities)}
    if left_out := [name for position, name in enumerate(names) if position not in used]:
        logger.warning(
            "Columns that the order does not name are left out: %s.", ", ".join(left_out)
        )
    columns = {position: Column.of(names[position], frame.iloc[:, position]) for position in used}
    schema = Schema(
        tuple(
            columns[position].variable(position in roles.decisions) for position in roles.variables
        ),
        tuple(Utility(names[position], stage) for position, stage in roles.utilities),
    )
    codes = [
        columns[p].codes(variable)
        for p, variable in zip(roles.variables, schema.variables, strict=True)
    ]
    return Table.from_columns(schema, codes, [columns[p].numbers() for p, _ in roles.utilities])


def encode_rows(
    data: Data, schema: Schema, utilities: bool = False
) -> tuple[list[Ints], list[Floats]]:
    """Every row of the data in an existing schema's codes, and its utilities if they are wanted.

    An empty cell is MISSING. So is a value that the schema lacks, with a notice.
    """
    frame = wide_frame(data) if isinstance(data, Trajectories) else _as_frame(data)
    names = [str(name) for name in frame.columns]

    def column(name: str) -> Column:
        if name.startswith(ENDED) and name not in names:
            return Column.of(name, pd.Series(0, frame.index))
        return Column.of(name, frame.iloc[:, match_name("column", name, names)])

    codes, strange = [], []
    for variable in schema.variables:
        cells = column(variable.name)
        codes.append(cells.codes(variable))
        if ((codes[-1] == MISSING) & (cells.rows >= 0)).any():
            strange.append(variable.name)
    if strange:
        logger.warning(
            "Values never seen in training count as missing, in: %s.", ", ".join(strange)
        )
    return codes, [column(each.name).numbers() for each in schema.utilities if utilities]


def wide_frame(trajectories: Trajectories) -> pd.DataFrame:
    """One row per episode, with the columns of the network that is learned from them."""
    variables, codes, rewards = _unrolled(trajectories)
    columns = {}
    for variable, column in zip(variables, codes, strict=True):
        columns[variable.name] = (
            pd.Categorical.from_codes(column, variable.labels) if variable.labels else column
        )
    return pd.DataFrame(
        columns | {at_step(REWARD, step): each for step, each in enumerate(rewards)}
    )


def _as_frame(data: Data) -> pd.DataFrame:
    if isinstance(data, str | os.PathLike):
        raise InputError(f"Data is needed here, not a file name. Use read_data({str(data)!r}).")
    frame = pd.DataFrame(data)
    if frame.empty:
        raise InputError("The table has no rows.")
    return frame


def _unrolled(data: Trajectories) -> tuple[list[Variable], list[Ints], Sequence[Floats]]:
    """A column for each variable at each step. A plain integer has no labels yet.

    If some episodes end early, a flag marks them as over, which keeps them apart from the others.
    """
    variables, columns = [], []
    for step in range(data.horizon + 1):
        over = data.lengths <= step if step < data.horizon else data.lengths < step
        if over.any():
            variables.append(Variable(at_step(ENDED, step), (0, 1)))
            columns.append(over.view(np.int8))
        for (name, labels), column in zip(
            data.observation_labels.items(), data.observations[step], strict=True
        ):
            variables.append(Variable(at_step(name, step), labels or ()))
            columns.append(column)
        if step < data.horizon:
            variables.append(Variable(at_step(ACTION, step), data.action_names, is_decision=True))
            columns.append(data.actions[step])
    return (
        variables,
        columns,
        list(data.rewards * data.discount ** np.arange(data.horizon)[:, None]),
    )


def _from_trajectories(data: Trajectories) -> Table:
    if len(data.action_names) > np.iinfo(np.int16).max:
        raise InputError(
            f"{len(data.action_names):,} actions are too many to learn from; the limit is 32,767."
        )
    variables, columns, rewards = _unrolled(data)
    for index, variable in enumerate(variables):
        if not variable.labels:
            variables[index] = measurement(variable.name, columns[index])
            columns[index] = np.searchsorted(
                variables[index].cuts or variables[index].labels, columns[index]
            )
    utilities = tuple(Utility(at_step(REWARD, step), step + 1) for step in range(data.horizon))
    return Table.from_columns(Schema(tuple(variables), utilities, data.problem), columns, rewards)
