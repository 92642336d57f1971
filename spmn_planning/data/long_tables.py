"""A table with one row per step, as trajectories."""

import logging
import re
from typing import Any

import numpy as np
import pandas as pd

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError, listing
from spmn_planning.data.columns import Column
from spmn_planning.data.frames import as_frame, column_names
from spmn_planning.data.order import Names
from spmn_planning.data.schema import fold, match_name
from spmn_rollouts.trajectories import Labels, Trajectories

logger = logging.getLogger("spmn")

_TERMINATED, _TRUNCATED = ("terminated", "terminal"), ("truncated", "timeout")
_NEXT = re.compile(r"next[ _.-]?(.+)|(.+?)[ _.-]?next")


def as_trajectories(data: object) -> Trajectories:
    return data if isinstance(data, Trajectories) else from_table(data)


def from_table(
    table: Any,
    *,
    episode: str = "episode",
    step: str = "step",
    action: str = "action",
    reward: str = "reward",
    observations: Names = None,
) -> Trajectories:
    """Each row holds what was observed, the action then taken, and the reward that it earned.

    The arguments name the columns. By default the observations are all the others, except for:

    - `terminated` and `truncated`, or `done`, which say how an episode ended. Without them, one
      as long as the longest counts as truncated, and a shorter one as terminated.
    - `next_NAME`, which gives an episode's final observation. So does a last row with no action.
    """
    sheet = _Sheet(as_frame(table))
    which, when, choices, rewards = map(sheet.take, (episode, step, action, reward))
    flags = {
        name: sheet.take(name) for name in (*_TERMINATED, *_TRUNCATED, "done") if sheet.has(name)
    }
    following = sheet.take_next()
    listed = observations.split(",") if isinstance(observations, str) else observations
    seen = [sheet.take(name.strip()) for name in listed or sheet.rest()]
    if not seen:
        raise InputError("The table has no column left to be an observation.")
    if left_out := sheet.rest():
        logger.warning("Columns that are not named are left out: %s.", listing(left_out))
    for column in (which, when, *seen):
        column.refuse_empty(np.ones(len(which.rows), bool))

    order, is_last = _in_order(which, when)
    is_step = ~(choices.is_empty()[order] & is_last)
    steps = order[is_step]
    for column in (choices, rewards):
        column.refuse_empty(np.isin(np.arange(len(order)), steps))
    number = np.append(0, is_last.cumsum()[:-1])
    lengths = np.bincount(number[is_step], minlength=number[-1] + 1)
    terminated = _terminated(
        {name: each.as_numbers()[order] > 0 for name, each in flags.items()}, number, lengths
    )

    # An episode whose last row has an action needs one more row, for its final observation.
    has_next = all(fold(column.name) in following for column in seen)
    rows = np.arange(len(order)).repeat(1 + (is_last & is_step))
    is_added = np.diff(rows, prepend=-1) == 0
    columns = {}
    for column in seen:
        cells = sheet.cells(column).iloc[order[rows]].astype(object)
        if has_next:
            final = following[fold(column.name)].iloc[order[rows]].to_numpy(object)
            is_given = is_added & ~Column.of(column.name, pd.Series(final)).is_empty()
            cells = cells.mask(is_given, final)
        columns[column.name.removeprefix("obs.")] = _values(
            Column.of(column.name, cells.infer_objects())
        )
    names = choices.variable(is_decision=True)
    return Trajectories.from_steps(
        np.column_stack([values for _, values in columns.values()]),
        choices.codes(names)[0][steps],
        rewards.as_numbers()[steps],
        lengths,
        None,
        problem="a table",
        observation_labels={name: labels for name, (labels, _) in columns.items()},
        action_names=names.labels,
        terminated=terminated,
        has_final_observations=has_next or not (is_step[is_last] & ~terminated).any(),
    )


class _Sheet:
    """Hands out each column once."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self._names = frame, column_names(frame)
        self._taken = {index for index, name in enumerate(self._names) if name == "action_mask"}

    def has(self, name: str) -> bool:
        return name in map(fold, self.rest())

    def rest(self) -> list[str]:
        return [name for index, name in enumerate(self._names) if index not in self._taken]

    def take(self, name: str) -> Column:
        position = match_name("column", name, self._names)
        if position in self._taken:
            raise InputError(f"Column '{self._names[position]}' cannot have two roles.")
        self._taken.add(position)
        return Column.of(self._names[position], self._frame.iloc[:, position])

    def cells(self, column: Column) -> pd.Series:
        return self._frame.iloc[:, self._names.index(column.name)]

    def take_next(self) -> dict[str, pd.Series]:
        """The columns that hold another's next value, which would give the future away."""
        found = {}
        for name in self.rest():
            match = _NEXT.fullmatch(fold(name))
            if match and self.has(base := match[1] or match[2]):
                found[base] = self.cells(self.take(name))
        return found


def _in_order(which: Column, when: Column) -> tuple[Ints, Bools]:
    """The rows by episode and step, and which of them ends its episode."""
    is_number = np.isfinite(which.numbers[which.counts > 0]).all()
    episode = pd.factorize(which.cells(bool(is_number)))[0]
    times = when.as_numbers()
    order = np.lexsort([times, episode])
    is_last = np.append(np.diff(episode[order]) != 0, True)
    gaps = np.diff(times[order])
    stride = np.median(gaps[~is_last[:-1]]) if not is_last.all() else 1
    if (is_odd := ~is_last[:-1] & ((gaps == 0) | ~np.isclose(gaps, stride))).any():
        before, row = order[is_odd.argmax() :][:2]
        raise InputError(
            f"Row {when.row_names[row]}, column '{when.name}': {times[row]:g} follows "
            f"{times[before]:g} in its episode, so a step is missing or repeated."
        )
    return order, is_last


def _terminated(flags: dict[str, Bools], number: Ints, lengths: Ints) -> Bools:
    def raised(names: tuple[str, ...]) -> Bools | None:
        given = [np.bincount(number, flags[name]) > 0 for name in names if name in flags]
        return given[0] if given else None

    if (terminated := raised(_TERMINATED)) is not None:
        return terminated
    done, truncated = raised(("done",)), raised(_TRUNCATED)
    if truncated is None:
        truncated = lengths == lengths.max()
        logger.warning(
            "There is no column 'terminated', so episodes of %d steps count as cut off, and "
            "shorter ones as over.",
            lengths.max(),
        )
    return ~truncated if done is None else done & ~truncated


def _values(column: Column) -> tuple[Labels, Floats]:
    variable = column.variable(is_decision=False)
    if variable.is_ordered and set(variable.labels) - {0, 1}:
        return None, column.as_numbers()
    if variable.is_ordered:
        return (0, 1), column.as_numbers()
    return tuple(map(str, variable.labels)), column.codes(variable)[0]
