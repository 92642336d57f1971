"""Bounds on ground expressions when the state is unknown and the action is partly known."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from spmn_common.arrays import Floats
from spmn_envs.compiler.dynamics import Dynamics

Interval = tuple[Any, Any]
"""The lowest and highest value: numbers, or arrays with one entry per candidate action."""
_ANYTHING = (-math.inf, math.inf)
_LARGEST_SMALL = 2**15
"""Sums of hundreds of such whole numbers are exact in single precision."""


def bounds(
    dynamics: Dynamics, root: int, action: Callable[[int], Interval], state: Floats | None = None
) -> Interval:
    """An interval for a node, given one for each action fluent and, if it is known, the state."""
    found: dict[int, Interval] = {}
    for index in dynamics.graph.beneath([root]):
        kind, args, detail = dynamics.graph[index]
        if kind == "const":
            # A Python float takes on an array's single precision. One of NumPy's does not.
            is_small = detail.is_integer() and abs(detail) <= _LARGEST_SMALL
            found[index] = (detail if is_small else np.float64(detail),) * 2
        elif kind == "action":
            found[index] = action(detail)
        elif kind == "state" and state is not None:
            found[index] = (state[detail], state[detail])
        elif kind == "state":
            labels = dynamics.fluents[detail].labels
            found[index] = (0, len(labels) - 1) if labels else _ANYTHING
        else:
            found[index] = _operate(detail if kind == "apply" else kind, [found[a] for a in args])
    return found[root]


def _operate(operation: str, args: list[Interval]) -> Interval:
    lows, highs = [low for low, _ in args], [high for _, high in args]
    match operation:
        case "not":
            return 1 - highs[0], 1 - lows[0]
        case "and" | "min":
            return functools.reduce(np.minimum, lows), functools.reduce(np.minimum, highs)
        case "or" | "max":
            return functools.reduce(np.maximum, lows), functools.reduce(np.maximum, highs)
        case "sum":
            return sum(lows), sum(highs)
        case "if":
            low = np.minimum(
                np.where(highs[0], lows[1], math.inf), np.where(lows[0], math.inf, lows[2])
            )
            high = np.maximum(
                np.where(highs[0], highs[1], -math.inf), np.where(lows[0], -math.inf, highs[2])
            )
            return low, high
        case "<":
            return 1 * (highs[0] < lows[1]), 1 * (lows[0] < highs[1])
        case "==":
            surely = (highs[0] <= lows[1]) & (highs[1] <= lows[0])
            return 1 * surely, 1 * ((lows[0] <= highs[1]) & (lows[1] <= highs[0]))
        case "*":
            with np.errstate(invalid="ignore"):  # Zero times an unbounded value is zero.
                corners = [
                    np.where((x == 0) | (y == 0), 0, np.multiply(x, y, dtype=float))
                    for x in args[0]
                    for y in args[1]
                ]
            return functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)
    return _ANYTHING
