"""Trajectories with one row per episode, and a column for each variable at each step."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import TooLargeError
from spmn_planning.data.measurements import numeric_variable
from spmn_planning.data.schema import MAX_CODES, Schema, Utility, Variable
from spmn_planning.data.table import Table
from spmn_rollouts.trajectories import ACTION, ENDED, REWARD, Trajectories, at_step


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
            columns.append(
                column.astype(np.int16) if labels and column.dtype.kind == "f" else column
            )
        if step < data.horizon:
            variables.append(Variable(at_step(ACTION, step), data.action_names, is_decision=True))
            columns.append(data.actions[step])
    return (
        variables,
        columns,
        list(data.rewards * data.discount ** np.arange(data.horizon)[:, None]),
    )


def unrolled_table(data: Trajectories) -> Table:
    most = max(len(each or ()) for each in (data.action_names, *data.observation_labels.values()))
    if most > MAX_CODES:
        raise TooLargeError(
            f"{most:,} actions or labels are too many to learn from; the limit is {MAX_CODES:,}."
        )
    variables, columns, rewards = _unrolled(data)
    for index, variable in enumerate(variables):
        if not variable.labels:
            variables[index] = numeric_variable(variable.name, columns[index])
            columns[index] = variables[index].nearest(columns[index])
    utilities = tuple(Utility(at_step(REWARD, step), step + 1) for step in range(data.horizon))
    return Table.from_columns(Schema(tuple(variables), utilities, data.problem), columns, rewards)
