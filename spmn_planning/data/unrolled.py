"""Trajectories with one row per episode, and a column for each variable at each step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, narrowest
from spmn_common.errors import TooLargeError
from spmn_planning.data.binning import Binning
from spmn_planning.data.cut_off import continued
from spmn_planning.data.schema import Schema, Utility
from spmn_planning.data.table import Table
from spmn_planning.data.variable import MAX_CODES, MISSING, Label, Variable
from spmn_rollouts.trajectories import ACTION, ENDED, REWARD, Trajectories, at_step


class _Column(NamedTuple):
    name: str
    step: int
    labels: tuple[Label, ...] | None
    values: np.ndarray
    """[episodes]: numbers, or indices into the labels."""
    is_decision: bool = False


def wide_frame(trajectories: Trajectories) -> pd.DataFrame:
    """One row per episode, with the columns of the network that is learned from them.

    Cells are empty from where an episode was cut off.
    """
    data = trajectories
    columns = {}
    is_cut = ~data.terminated & (data.lengths < data.horizon)
    rewards = (_Column(REWARD, step, None, each, True) for step, each in enumerate(_rewards(data)))
    for name, step, labels, values, is_own_act in (*_unrolled(data), *rewards):
        is_seen = data.has_final_observations and not (is_own_act or name == ENDED)
        is_unknown = is_cut & (step >= data.lengths + is_seen)
        if labels:
            codes = values.astype(narrowest(MISSING, len(labels)))
            codes[is_unknown] = MISSING
            values = pd.Categorical.from_codes(codes, labels)
        elif is_unknown.any():
            values = np.where(is_unknown, np.nan, values)
        columns[at_step(name, step)] = values
    return pd.DataFrame(columns)


def unrolled_table(data: Trajectories, in_order: bool = False) -> Table:
    most = max(len(each or ()) for each in (data.action_names, *data.observation_labels.values()))
    if most > MAX_CODES:
        raise TooLargeError(
            f"{most:,} actions or labels are too many to learn from; the limit is {MAX_CODES:,}."
        )
    data = continued(data)
    variables, codes = [], []
    for name, step, labels, values, is_decision in _unrolled(data):
        if labels and is_decision:
            variable = Variable(at_step(name, step), labels, is_decision)
        else:
            variable = Binning().fit_observed(at_step(name, step), labels, values)
        variables.append(variable)
        codes.append(variable.encode_observed(labels, values))
    utilities = tuple(Utility(at_step(REWARD, step), step + 1) for step in range(data.horizon))
    schema = Schema(tuple(variables), utilities, data.problem, data.preconditions)
    return Table.from_columns(schema, codes, _rewards(data), in_order)


def _unrolled(data: Trajectories) -> Iterator[_Column]:
    """If some episodes end early, a flag marks them as over, which keeps them apart from others."""
    for step in range(data.horizon + 1):
        is_over = data.lengths <= step if step < data.horizon else data.lengths < step
        if is_over.any():
            yield _Column(ENDED, step, (0, 1), is_over.view(np.int8))
        observed = zip(data.observation_labels.items(), data.observations[step], strict=True)
        for (name, labels), values in observed:
            yield _Column(name, step, labels, values)
        if step < data.horizon:
            yield _Column(ACTION, step, data.action_names, data.actions[step], is_decision=True)


def _rewards(data: Trajectories) -> Floats:
    """[T, episodes], discounted."""
    return data.rewards * data.discount ** np.arange(data.horizon)[:, None]
