"""A table with one row per step, as trajectories."""

import functools
import logging
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError, listing
from spmn_planning.data.binning import Binning
from spmn_planning.data.cells import WHOLE_FLOATS
from spmn_planning.data.columns import MAX_LABELS, Column
from spmn_planning.data.frames import as_frame, column_names, column_position, with_index
from spmn_planning.data.hindsight import known_only_afterwards
from spmn_planning.data.labels import holds_labels, identifies, variable_of
from spmn_planning.data.order import Names
from spmn_planning.data.table import group_rows
from spmn_planning.data.variable import Variable
from spmn_planning.data.words import fold
from spmn_rollouts.trajectories import Labels, Trajectories
from spmn_rollouts.trajectory_files import CHANCE, MASK

logger = logging.getLogger("spmn")

_ENDINGS = re.compile(
    r"(?:is[ _]?)?(?:(?P<terminated>terminated|terminals?|terminations?)"
    r"|(?P<truncated>truncated|truncations?|time[ _]?outs?|timelimit\.truncated)"
    r"|(?P<done>dones?|(?<=is_)last))"
)
_NEXT = re.compile(r"next[ _.-]?(.+)|(.+?)[ _.-]?next")
_OWN_PREFIX = "obs."
"""Of the observations in a table that `Trajectories.to_frame` made."""
_NOTHING = "(nothing)"
"""The observation of a table that has none."""


@dataclass(frozen=True)
class StepRoles:
    """The names of the columns that make a table of steps into episodes."""

    episode: str
    step: str
    action: str
    reward: str
    observations: tuple[str, ...]
    labelled: tuple[str, ...] = ()
    """Those that hold labels, even in a table where all of them look like numbers."""


def as_trajectories(data: object, columns: dict[str, Any] | None = None) -> Trajectories:
    """A table is read with the `columns` of earlier trajectories, if those came from one."""
    if isinstance(data, Trajectories):
        return data
    if columns is None:
        return from_table(data)
    try:
        roles = msgspec.convert(columns, StepRoles)
    except msgspec.ValidationError as error:
        raise InputError(f"The stored names of the columns are damaged: {error}") from None
    return _Sheet(data, roles.episode, roles.step, roles.action, roles.reward).episodes(roles)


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

    The arguments name the columns, or levels of the index. By default the observations are all the
    other columns, except for:

    - `terminated` and `truncated`, or `done`, which say how an episode ended. Without them, one
      as long as the longest counts as truncated, and a shorter one as terminated.
    - `next_NAME`, which gives an episode's final observation. So does a last row with no action.
    - Any that only identifies a row or an episode, or gives away the step's own outcome.
    """
    sheet = _Sheet(table, episode, step, action, reward)
    return sheet.episodes(sheet.roles(observations))


class _Order(NamedTuple):
    """[rows], by episode and step."""

    rows: Ints
    episode: Ints
    is_last: Bools
    is_step: Bools
    """False for a last row that holds only the final observation."""


class _Sheet:
    def __init__(self, table: Any, episode: str, step: str, action: str, reward: str) -> None:
        self._frame = with_index(as_frame(table))
        self._names = column_names(self._frame)
        self._columns: dict[int, Column] = {}
        self._taken = {index for index, name in enumerate(self._names) if name in (MASK, CHANCE)}
        self._episode, self._step, self._action, self._reward = map(
            self._take, (episode, step, action, reward)
        )
        self._endings = {
            str(match.lastgroup): self._take(name)
            for name in self._rest()
            if (match := _ENDINGS.fullmatch(fold(name))) and self._is_flag(name)
        }
        folded = set(map(fold, self._rest()))
        self._following = {
            base: self._take(name)
            for name in self._rest()
            if (match := _NEXT.fullmatch(fold(name))) and (base := match[1] or match[2]) in folded
        }

    def roles(self, observations: Names) -> StepRoles:
        listed = observations.split(",") if isinstance(observations, str) else observations
        seen = [self._column(name.strip()) for name in listed or self._rest()]
        if not listed:
            seen = self._known_in_advance(seen)
        elif left_out := [each for each in self._rest() if self._column(each) not in seen]:
            logger.warning("Columns that are not named are left out: %s.", listing(left_out))
        labelled = [each.name for each in seen if holds_labels(each, is_decision=False)]
        labelled += [self._action.name] * holds_labels(self._action, is_decision=True)
        return StepRoles(
            self._episode.name,
            self._step.name,
            self._action.name,
            self._reward.name,
            tuple(each.name for each in seen),
            tuple(labelled),
        )

    def episodes(self, roles: StepRoles) -> Trajectories:
        seen = [self._take(name) for name in roles.observations]
        order = self._order
        for column in seen:
            column.refuse_empty(np.ones(len(order.rows), bool))
        steps = order.rows[order.is_step]
        lengths = np.bincount(order.episode[order.is_step], minlength=order.episode[-1] + 1)
        terminated = self._terminated(lengths)

        # An episode whose last row has an action needs one more row, for its final observation.
        rows = order.rows.repeat(1 + (order.is_last & order.is_step))
        has_next = all(fold(column.name) in self._following for column in seen)
        observed = {} if seen else {_NOTHING: _Observed((0, 1), np.zeros(len(rows)))}
        for column in seen:
            whole = self._with_finals(column, rows, has_next)
            name = column.name.removeprefix(_OWN_PREFIX)
            observed[name] = _observed(whole, column.name in roles.labelled)
        actions = variable_of(self._action, True, as_labels=self._action.name in roles.labelled)
        return Trajectories.from_steps(
            np.column_stack([each.values for each in observed.values()]),
            self._action.codes(actions)[0][steps],
            self._reward.as_utilities()[steps],
            lengths,
            None,
            problem="a table",
            columns=msgspec.json.decode(msgspec.json.encode(roles)),
            observation_labels={name: each.labels for name, each in observed.items()},
            action_names=_storable(actions),
            terminated=terminated,
            has_final_observations=has_next
            or not (order.is_step[order.is_last] & ~terminated).any(),
        )

    def _rest(self) -> list[str]:
        return [name for index, name in enumerate(self._names) if index not in self._taken]

    def _cells(self, name: str) -> pd.Series:
        return self._frame.iloc[:, column_position(self._frame, name)]

    def _column(self, name: str) -> Column:
        position = column_position(self._frame, name)
        if position not in self._columns:
            self._columns[position] = Column.of(self._names[position], self._cells(name))
        return self._columns[position]

    def _take(self, name: str) -> Column:
        if (position := column_position(self._frame, name)) in self._taken:
            raise InputError(f"Column '{self._names[position]}' cannot have two roles.")
        self._taken.add(position)
        return self._column(name)

    def _is_flag(self, name: str) -> bool:
        """An airport's `terminal` and a team's `timeouts` are observations."""
        column = self._column(name)
        is_binary = set(_truths(column)[column.counts > 0]) <= {0, 1}
        return is_binary or fold(name) in ("terminated", "truncated", "done")

    def _known_in_advance(self, columns: list[Column]) -> list[Column]:
        order = self._order
        episodes = order.episode[-1] + 1

        def is_identifier(column: Column) -> bool:
            if identifies(column, len(order.rows)):
                return True
            if column.kind == "date" and column.distinct == len(order.rows):
                return True
            pairs = group_rows([order.episode, column.rows[order.rows]], len(order.rows))[1]
            return len(pairs) == episodes and identifies(column, episodes)

        doubted = [each for each in columns if not each.name.startswith(_OWN_PREFIX)]
        identifiers = [each for each in doubted if is_identifier(each)]
        outcomes = known_only_afterwards(
            [each for each in doubted if each not in identifiers],
            self._action,
            self._reward,
            order.rows[order.is_step],
            np.diff(order.episode[order.is_step], prepend=-1) > 0,
        )
        for found, reason in (
            (identifiers, "only identify rows or episodes"),
            (outcomes, "give away a step's own outcome"),
        ):
            if found:
                logger.warning(
                    "Columns that %s are left out: %s. To keep one, name it as an observation.",
                    reason,
                    listing(each.name for each in found),
                )
        return [each for each in columns if each not in identifiers + outcomes]

    @functools.cached_property
    def _order(self) -> _Order:
        for column in (self._episode, self._step):
            column.refuse_empty(np.ones(len(column.rows), bool))
        # As text, no two names are alike but for the digits that a number would lose.
        names = self._cells(self._episode.name)
        episode = pd.factorize(
            names if names.dtype.kind in "iu" else names.astype(str).str.strip()
        )[0]
        times = _times(self._step)
        rows = np.lexsort([times, episode])
        is_last = np.append(np.diff(episode[rows]) != 0, True)
        _check_gaps(self._step, rows, np.where(is_last[:-1], np.nan, np.diff(times[rows])))
        is_step = ~(self._action.is_empty()[rows] & is_last)
        for column in (self._action, self._reward):
            column.refuse_empty(np.isin(np.arange(len(rows)), rows[is_step]))
        return _Order(rows, episode[rows], is_last, is_step)

    def _terminated(self, lengths: Ints) -> Bools:
        order = self._order
        raised = {}
        for ending, column in self._endings.items():
            if np.isnan(_truths(column)[column.counts > 0]).any():
                column.as_numbers()
            is_raised = np.append(_truths(column), 0)[column.rows[order.rows]] > 0
            raised[ending] = np.bincount(order.episode, is_raised) > 0
        if "terminated" in raised:
            return raised["terminated"]
        if "truncated" not in raised:
            raised["truncated"] = lengths == lengths.max()
            logger.warning(
                "There is no column 'terminated', so episodes of %d steps count as cut off, and "
                "shorter ones as over.",
                lengths.max(),
            )
        return raised.get("done", True) & ~raised["truncated"]

    def _with_finals(self, column: Column, rows: Ints, has_next: bool) -> Column:
        cells = self._cells(column.name).iloc[rows]
        if has_next:
            following = self._following[fold(column.name)]
            is_given = (np.diff(rows, prepend=-1) == 0) & ~following.is_empty()[rows]
            finals = self._cells(following.name).to_numpy(object)[rows]
            cells = cells.astype(object).mask(is_given, finals)
        return Column.of(column.name, cells)


class _Observed(NamedTuple):
    labels: Labels
    values: Floats
    """[rows]: numbers, or indices into the labels."""


def _observed(column: Column, as_labels: bool) -> _Observed:
    if column.kind != "number" and not (as_labels or holds_labels(column, is_decision=False)):
        # Dates travel as text, which the learners bin again.
        moments = column.as_numbers(column.kind)
        distinct, counts = np.unique(moments, return_counts=True)
        variable = Binning(MAX_LABELS // 2).fit(column.name, distinct, counts, column.kind)
        labels = tuple(str(variable.shown(each)) for each in variable.values)
        return _Observed(labels, column.codes(variable)[0])
    variable = variable_of(column, is_decision=False, as_labels=as_labels)
    if variable.is_ordered:
        return _Observed((0, 1) if set(variable.labels) <= {0, 1} else None, column.as_numbers())
    return _Observed(tuple(map(str, variable.labels)), column.codes(variable)[0])


def _storable(actions: Variable) -> tuple[Any, ...]:
    """A file of trajectories holds long codes as text."""
    is_long = any(
        not isinstance(each, str) and abs(each) >= WHOLE_FLOATS for each in actions.labels
    )
    return tuple(map(str, actions.labels)) if is_long else actions.labels


def _truths(column: Column) -> Floats:
    """Each value as a number, with yes and no as 1 and 0."""
    if not column.has_words:
        return column.numbers
    words = {"yes": 1.0, "no": 0.0}
    pairs = zip(column.texts, column.numbers, strict=True)
    return np.array([words.get(fold(text), number) for text, number in pairs])


def _times(step: Column) -> Floats:
    """Each row's step. Long whole numbers are counted from the least, to keep their last digits."""
    times = step.as_numbers(step.kind)
    if np.abs(times).max() < WHOLE_FLOATS:
        return times
    exact = step.cells(as_numbers=True)
    return (exact - exact.min()).astype(float)


def _check_gaps(step: Column, rows: Ints, gaps: Floats) -> None:
    """`gaps` lie between successive rows, and are NaN between episodes."""
    if np.isnan(gaps).all():
        return
    stride = np.nanmedian(gaps)
    if step.kind == "number":
        is_odd = (gaps == 0) | (np.abs(gaps - stride) > 1e-5 * stride)
    else:
        # Months, working days and visits are unevenly spaced, so only a repeat is surely wrong.
        is_odd = gaps == 0
        if np.nanmax(gaps) > 1.5 * stride:
            logger.warning("Column '%s' has uneven gaps. Each row counts as one step.", step.name)
    if is_odd.any():
        before, row = rows[is_odd.argmax() :][:2]
        earlier, later = (step.texts[step.rows[each]] for each in (before, row))
        raise InputError(
            f"Row {step.row_names[row]}, column '{step.name}': {later} follows {earlier} in its "
            "episode, so a step is missing or repeated."
        )
