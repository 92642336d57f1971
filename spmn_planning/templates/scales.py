"""An observation as a variable of a template, which keeps a number's order and resolution."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spmn_common.arrays import Bools, Floats
from spmn_planning.data.binning import Binning, as_label
from spmn_planning.data.variable import Label, Variable

_BINNING = Binning(ranges=10, most_states=1_000)
"""Of all that it would cut into ranges, only dates and times stay so."""
_MOST_LEVELS = 4096
"""On a grid. A step of a cart or a pendulum then spans several."""
_LEVELS_IN_ALL = 1 << 19
"""Very many measurements get coarser grids, which keeps a model's file small."""
_MOST_GAPS = 4
"""Whole numbers that fill less of their range than one in so many are codes."""
_ROWS_AT_A_WALL = 3
"""An extreme that so many rows share is a bound of the world, and not just of the data."""
_LONGEST_DRIFT = 0.8
"""In standard deviations. A number with longer steps is drawn afresh, so it cannot wander off."""


def fit_scale(
    name: str, labels: Sequence[Label] | None, values: Floats, is_seen: Bools, width: int
) -> Variable:
    """`values` is [steps, episodes], and `width` the number of observations in all."""
    seen = values[is_seen]
    variable = _BINNING.fit_observed(name, labels, seen)
    if labels:
        return variable
    if variable.cuts:
        steps = np.diff(values / np.abs(seen).max(), axis=0)[is_seen[1:]]
        drifts = np.abs(steps).mean() < _LONGEST_DRIFT * (seen / np.abs(seen).max()).std()
        return _grid(name, seen, min(_MOST_LEVELS, _LEVELS_IN_ALL // width), bool(drifts))
    numbers: Sequence[int] = variable.labels  # type: ignore[assignment]
    if len(numbers) > 2 and all(type(each) is int for each in numbers):
        step = math.gcd(*(each - numbers[0] for each in numbers))
        whole = range(numbers[0], numbers[-1] + 1, step)
        if (numbers[-1] - numbers[0]) // step < _MOST_GAPS * len(numbers):
            return Variable(name, tuple(whole))
    return variable


def is_grid(variable: Variable) -> bool:
    """Its labels are its codes. The outermost of them hold a wall, or lie beyond the data."""
    return bool(variable.cuts) and variable.labels[0] == 0


def unseen_codes(variable: Variable) -> list[int]:
    """Those of a grid that lie beyond the data."""
    if not is_grid(variable):
        return []
    seen = variable.encode_numbers(np.array(variable.span or ()))
    return [code for code in (0, len(variable.labels) - 1) if code not in seen]


def is_evenly_spaced(variable: Variable) -> bool:
    labels = variable.labels
    is_whole = len(labels) > 2 and all(type(each) is int and abs(each) < 2**31 for each in labels)
    return is_whole and len(gaps := {*np.diff(labels).tolist()}) == 1 and min(gaps) > 0


def _grid(name: str, seen: Floats, levels: int, drifts: bool) -> Variable:
    low, high = float(seen.min()), float(seen.max())
    step = high / (levels - 3) - low / (levels - 3)
    if not (seen % 1).any():
        step = math.ceil(step)
    below, above = (
        drifts and np.count_nonzero(seen == each) < _ROWS_AT_A_WALL for each in (low, high)
    )
    means = low + step * np.arange(-int(below), round(high / step - low / step) + 1 + above)
    cuts = means[:-1] / 2 + means[1:] / 2
    values: Any = map(as_label, means.tolist())
    return Variable(
        name, tuple(range(len(means))), False, (*cuts.tolist(),), (*values,), span=(low, high)
    )
