"""Learning from rows one at a time, by adding their expected counts (incremental EM).

Each sum, branch and leaf has a Dirichlet, held as its mean (the weights) and its *strength*. A row
adds its flow through each slot. So every row counts the same wherever it comes: the mean utility
of a choice and the frequency of a value are those of the rows, whatever their order.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, MAX, NONE, PRODUCT, SUM, UTILITY, Circuit

_LEAST_FLOW = 1e-7
"""Less changes no weight visibly, and most of a large mixture gets less."""
_LEAST_STRENGTH = 1.0
"""Forgetting stops here."""
_TINY = 1e-100
"""Values are held as a number and a power of this, so that no product underflows."""


class Choices(NamedTuple):
    """Where `absorb` notes the choices that its rows made."""

    column: Ints
    """[variables]: each decision's column of `slots`."""
    slots: Ints
    """[rows, decisions]: a max node's slot, or NONE if the row's context is in doubt."""

    @classmethod
    def blank(cls, rows: Ints, decisions: tuple[int, ...] = ()) -> "Choices":
        column = np.full(rows.shape[1], NONE)
        column[list(decisions)] = np.arange(len(decisions))
        return cls(column, np.full((len(rows), len(decisions)), NONE))


@kernel
def absorb(
    circuit: Circuit,
    strengths: Floats,
    rows: Ints,
    utilities: Floats,
    times: Ints,
    memory: float,
    choices: Choices,
) -> int:
    """Update the circuit and the strengths in place. Returns how many rows were impossible.

    Strengths shrink by the factor `memory` with each unit of `times`, which end at the present.
    Utility nodes follow the mean of `utilities`, if there are any. Decisions must be given.
    """
    kind, variable, low, high, first, child, weight, support, _ = circuit
    count = len(kind)
    u = np.uint64  # An unsigned index needs no check for wrapping around.
    value = np.ones(count)
    power = np.zeros(count, np.int32)
    flow = np.zeros(count)
    # The slots of each node that the row leaves possible, and the nodes that it reaches.
    start, stop = first[:-1].copy(), first[1:].copy()
    order = np.arange(count)
    marks = np.full(count, -1)
    stack = np.empty(len(child) + 1, np.int64)
    touched = np.zeros(count, np.int64)
    impossible = 0
    is_gated = False
    for node in range(count):
        is_gated |= kind[node] >= SUM and variable[node] != NONE
    for row in range(len(rows)):
        # Where nodes test variables, only those that the row leaves possible are visited.
        stack[0] = count - 1
        depth = 1 * is_gated
        live = 0 if is_gated else count
        while depth:
            node, before = stack[depth - 1], depth
            if marks[node] != row and kind[node] >= SUM:
                code = rows[row, variable[node]] if variable[node] != NONE else -1
                start[node], stop[node] = first[node], first[node + 1]
                if code >= 0:
                    start[node] += (
                        code if kind[node] != SUM else 1 - (low[node] <= code <= high[node])
                    )
                    stop[node] = start[node] + 1
                for slot in range(start[node], stop[node]):
                    if marks[child[slot]] != row:
                        stack[depth] = child[slot]
                        depth += 1
            if depth == before:
                if marks[node] != row:
                    marks[node], order[live] = row, node
                    live += 1
                depth -= 1

        for index in range(live):
            here = u(order[index])
            number, scale = 1.0, 0
            if kind[here] == LEAF:
                code = rows[row, u(variable[here])]
                number = weight[u(first[here] + code)] if code >= 0 else 1.0
            elif kind[here] == PRODUCT or kind[here] == MAX:
                for slot in range(start[here], stop[here]):
                    below = u(child[u(slot)])
                    number, scale = number * value[below], scale + power[below]
                    if 0 < number < _TINY:
                        number, scale = number / _TINY, scale + 1
            elif kind[here] != UTILITY:
                number, scale = 0.0, 1 << 30
                for slot in range(start[here], stop[here]):
                    scale = min(scale, power[child[slot]] if value[child[slot]] else scale)
                for slot in range(start[here], stop[here]):
                    gap = power[child[slot]] - scale
                    number += (
                        weight[slot]
                        * value[child[slot]]
                        * (1.0 if gap == 0 else _TINY * (gap == 1))
                    )
            value[here], power[here], flow[here] = number, scale if number else 0, 0.0
        if not value[-1]:
            impossible += 1
            continue

        flow[-1] = 1.0
        for index in range(live - 1, -1, -1):
            node = order[index]
            own, begin, end = flow[u(node)], first[u(node)], first[u(node + 1)]
            if own < _LEAST_FLOW:
                continue
            if kind[node] == PRODUCT:
                for slot in range(begin, end):
                    flow[u(child[u(slot)])] += own
                continue
            code = (
                rows[row, variable[node]]
                if variable[node] != NONE and kind[node] != UTILITY
                else -1
            )
            if kind[node] == MAX:
                flow[child[begin + code]] += own
                if own > 0.5:
                    support[begin + code] += 1
                    if choices.column[variable[node]] != NONE:
                        choices.slots[row, choices.column[variable[node]]] = begin + code
                continue
            if memory < 1 and times[row] > touched[node]:
                strengths[node] = _faded(strengths[node], memory ** (times[row] - touched[node]))
                touched[node] = times[row]
            if kind[node] == UTILITY:
                if utilities.shape[1]:
                    strengths[node] += own
                    weight[begin] += (
                        own * (utilities[row, variable[node]] - weight[begin]) / strengths[node]
                    )
                continue
            if kind[node] == LEAF and code < 0:
                continue
            step = 1 / (strengths[node] + own)
            kept = strengths[node] * step
            strengths[node] += own
            for slot in range(begin, end):
                if kind[node] == LEAF:
                    share = own * (slot - begin == code)
                elif start[node] <= slot < stop[node]:
                    below = u(child[slot])
                    gap = power[below] - power[node]
                    share = own * weight[slot] * value[below] / value[node]
                    share *= 1.0 if gap == 0 else _TINY * (gap == 1)
                    flow[below] += share
                else:
                    share = 0.0
                weight[u(slot)] = weight[u(slot)] * kept + share * step
                if share > 0.5:
                    support[slot] = max(support[slot], 1)
    for node in range(count if memory < 1 and len(rows) else 0):
        strengths[node] = _faded(strengths[node], memory ** (times[-1] - touched[node]))
    return impossible


@kernel
def _faded(strength: float, factor: float) -> float:
    return max(strength * factor, min(strength, _LEAST_STRENGTH))
