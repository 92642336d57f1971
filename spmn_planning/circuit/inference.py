"""The general passes over a bundle, for any evidence: up for likelihoods, down for the rest.

Only the nodes that a row leaves possible are visited. A negative code is summed out. The weights
of a max node are the chances with which its policy chooses, and a given decision overrides them.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, MAX, NONE, PRODUCT, SUM, UTILITY, Circuit


class Scratch(NamedTuple):
    values: Floats
    """[nodes, lanes]: the log-probability of the evidence beneath each node."""
    order: Ints
    """The visited nodes, children first."""
    is_visited: Bools
    stack: Ints

    @classmethod
    def of(cls, circuit: Circuit, lanes: int) -> "Scratch":
        nodes = len(circuit.kind)
        order, stack = np.empty(nodes, np.int32), np.empty(len(circuit.child) + 1, np.int32)
        return cls(np.empty((nodes, lanes)), order, np.zeros(nodes, bool), stack)


@kernel
def _open_slots(
    kind: int, code: int, low: int, high: int, start: int, stop: int
) -> tuple[int, int]:
    if code < 0:
        return start, stop
    start += code if kind != SUM else 1 - (low <= code <= high)
    return start, start + 1


@kernel
def _ascend(
    circuit: Circuit, log_weights: Floats, row: Ints, maximise: bool, scratch: Scratch
) -> int:
    """Fill in the values of the nodes that the row reaches, and return how many they are."""
    kind, variable, low, high, first, child = circuit[:6]
    values, order, is_visited, stack = scratch
    lanes = values.shape[1]
    stack[0], depth, count = len(kind) - 1, 1, 0
    while depth:
        node, before = stack[depth - 1], depth
        if is_visited[node]:
            depth -= 1
            continue
        code = row[variable[node]] if variable[node] != NONE and kind[node] != UTILITY else -1
        start, stop = _open_slots(
            kind[node], code, low[node], high[node], first[node], first[node + 1]
        )
        if kind[node] >= SUM:
            for slot in range(start, stop):
                if not is_visited[child[slot]]:
                    stack[depth] = child[slot]
                    depth += 1
            if depth > before:
                continue
        is_visited[node], order[count] = True, node
        count += 1

        if kind[node] == PRODUCT or kind[node] == UTILITY or (kind[node] == MAX and code >= 0):
            for lane in range(lanes):
                values[node, lane] = 0
            for slot in range(start, stop if kind[node] != UTILITY else start):
                below = child[slot]
                for lane in range(lanes):
                    values[node, lane] += values[below, lane]
        elif kind[node] == LEAF:
            for lane in range(lanes):
                values[node, lane] = log_weights[start, lane] if code >= 0 or maximise else 0.0
            for slot in range(start + 1, stop if maximise else start):
                for lane in range(lanes):
                    values[node, lane] = max(values[node, lane], log_weights[slot, lane])
        else:
            below = child[start]
            for lane in range(lanes):
                values[node, lane] = log_weights[start, lane] + values[below, lane]
            for slot in range(start + 1, stop):
                below = child[slot]
                for lane in range(lanes):
                    so_far, term = values[node, lane], log_weights[slot, lane] + values[below, lane]
                    values[node, lane] = max(so_far, term)
                    if not maximise and min(so_far, term) > -np.inf:
                        values[node, lane] += np.log(1 + np.exp(-abs(so_far - term)))
    for index in range(count):
        is_visited[order[index]] = False
    return count


@kernel
def lane_values(
    circuit: Circuit, log_weights: Floats, rows: Ints, maximise: bool, scratch: Scratch
) -> Floats:
    """[rows, lanes]: the log-likelihood or, if `maximise`, that of the best single path."""
    result = np.empty((len(rows), log_weights.shape[1]))
    for row in range(len(rows)):
        _ascend(circuit, log_weights, rows[row], maximise, scratch)
        for lane in range(result.shape[1]):
            result[row, lane] = scratch.values[-1, lane]
    return result


@kernel
def add_posteriors(
    circuit: Circuit,
    log_weights: Floats,
    rows: Ints,
    log_scales: Floats,
    columns: Ints,
    is_needed: Bools,
    scratch: Scratch,
    result: Floats,
) -> Floats:
    """Add each missing variable's chances to its part of `result`, which starts at `columns`.

    `log_scales[row, lane]` turns a lane's likelihood into its posterior. Flow goes only to the
    nodes that are needed. Returns the last row's flow through each node.
    """
    kind, variable, low, high, first, child = circuit[:6]
    values, order = scratch.values, scratch.order
    lanes, weights = values.shape[1], np.exp(log_weights)
    flows, count = np.zeros(values.shape), 0
    for row in range(len(rows)):
        for index in range(count):
            for lane in range(lanes if is_needed[order[index]] else 0):
                flows[order[index], lane] = 0
        count = _ascend(circuit, log_weights, rows[row], False, scratch)
        for lane in range(lanes):
            flows[-1, lane] = np.exp(values[-1, lane] + log_scales[row, lane])
        for node in order[:count][::-1]:
            if not is_needed[node] or kind[node] == UTILITY:
                continue
            code = rows[row, variable[node]] if variable[node] != NONE else -1
            start, stop = _open_slots(
                kind[node], code, low[node], high[node], first[node], first[node + 1]
            )
            for slot in range(start, stop):
                below, total = child[slot], 0.0
                if code >= 0 or kind[node] == PRODUCT:
                    for lane in range(lanes if below != NONE and is_needed[below] else 0):
                        flows[below, lane] += flows[node, lane]
                    continue
                for lane in range(lanes):
                    flow = flows[node, lane] * weights[slot, lane]
                    if below != NONE and flow > 0:
                        flow *= np.exp(values[below, lane] - values[node, lane])
                        flows[below, lane] += flow * is_needed[below]
                    total += flow
                if kind[node] != SUM and columns[variable[node]] >= 0:
                    result[row, columns[variable[node]] + slot - start] += total
    return flows


@kernel
def fill_in(
    circuit: Circuit,
    log_weights: Floats,
    rows: Ints,
    source: Ints,
    lanes: Ints,
    noise: Floats,
    scratch: Scratch,
) -> Ints:
    """Complete row `source[i]` within lane `lanes[i]`: by the best path, or by chance if there
    is `noise`, one number from 0 to 1 for each completion."""
    kind, variable, low, high, first, child = circuit[:6]
    values, stack, maximise = scratch.values, scratch.stack, len(noise) == 0
    result = np.empty((len(source), rows.shape[1]), rows.dtype)
    for index in range(len(source)):
        row, lane = rows[source[index]], lanes[index]
        if index == 0 or source[index] != source[index - 1]:
            _ascend(circuit, log_weights, row, maximise, scratch)
        state = np.uint64(0 if maximise else noise[index] * 2.0**63)
        for column in range(len(row)):
            result[index, column] = row[column]
        stack[0], depth = len(kind) - 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if kind[node] == UTILITY:
                continue
            code = row[variable[node]] if variable[node] != NONE else -1
            start, stop = _open_slots(
                kind[node], code, low[node], high[node], first[node], first[node + 1]
            )
            if kind[node] != PRODUCT and stop > start + 1:
                state = state * np.uint64(0x5851F42D4C957F2D) + np.uint64(0x14057B7EF767814F)
                left, best, chosen = (state >> np.uint64(11)) * 2.0**-53, -np.inf, start
                for slot in range(start, stop):
                    term = log_weights[slot, lane] - values[node, lane]
                    term += 0.0 if child[slot] == NONE else values[child[slot], lane]
                    if term > best:
                        chosen = slot
                        if maximise:
                            best = term
                        elif (left := left - np.exp(term)) < 0:
                            break
                start, stop = chosen, chosen + 1
            if code < 0 and kind[node] != PRODUCT and kind[node] != SUM:
                result[index, variable[node]] = start - first[node]
            for slot in range(start, stop if kind[node] != LEAF else start):
                stack[depth] = child[slot]
                depth += 1
    return result
