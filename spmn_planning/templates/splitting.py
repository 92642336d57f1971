"""Growing a tree greedily, a little past the point where its splits pay."""

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import NONE

_PATIENCE = 3
"""How many splits in a row may fail to pay, since an effect can hide behind another."""
_FAVOUR = 1.5
"""The action and the target's present value are likelier causes than other inputs, in nats."""
_CHANCE_GAIN = 3.0
"""Below this gain, the action or the target's present value is asked about instead."""
_LEAST_SIDE = 0.15
"""A question that is asked without a gain must leave each side this share of the rows."""
VARIABLE, LOW, HIGH, YES, DEPTH, COLUMNS = range(6)


@kernel
def grow_greedily(
    rows: Ints,
    sizes: Ints,
    has_thresholds: Bools,
    hints: Ints,
    classes: Ints,
    size: int,
    weights: Ints,
    most_depth: int,
    cost: float,
    room: int,
) -> tuple[Ints, Floats]:
    """`rows` has the flags first. Gives [nodes, COLUMNS] and [nodes, classes], parents first."""
    flags = 0
    for variable in range(len(sizes)):
        flags += sizes[variable] <= 2
    first = np.zeros(len(sizes) + 1, np.int64)
    for variable in range(len(sizes)):
        first[variable + 1] = first[variable] + sizes[variable]
    tests = np.empty((room, COLUMNS), np.int64)
    tests[0] = NONE
    seen = np.zeros((room, size))
    spans = np.zeros((room, 2), np.int64)
    idle = np.zeros(room, np.int64)
    order = np.arange(len(rows))
    local = np.empty(size, np.int64)
    spans[0, 1] = len(rows)
    tests[0, DEPTH] = 0
    count = 1
    node = -1
    while (node := node + 1) < count:
        start, stop = spans[node, 0], spans[node, 1]
        for at in range(start, stop):
            seen[node, classes[order[at]]] += weights[order[at]]
        whole = np.empty(size)
        kinds = 0
        for value in range(size):
            local[value] = kinds
            whole[kinds] = seen[node, value]
            kinds += seen[node, value] > 0
        if kinds < 2 or tests[node, DEPTH] >= most_depth or count + 2 > room:
            continue
        table = _tabulate(
            rows, order[start:stop], classes, local, weights, first, flags, whole[:kinds]
        )
        variable, low, high, gain = _best_question(
            table, whole[:kinds], first, has_thresholds, hints
        )
        failures = 0 if gain > cost + 1 else idle[node] + 1
        if variable == NONE or failures > _PATIENCE:
            continue
        for hint in range(len(hints) if gain < _CHANCE_GAIN else 0):
            for value in range(sizes[hints[hint]] if hints[hint] != NONE else 0):
                share = table[first[hints[hint]] + value].sum() / whole[:kinds].sum()
                if _LEAST_SIDE < share < 1 - _LEAST_SIDE:
                    variable = hints[hint]
                    low = value
                    high = value
        middle = start
        for at in range(start, stop):
            if low <= rows[order[at], variable] <= high:
                order[at], order[middle] = order[middle], order[at]
                middle += 1
        tests[node, VARIABLE] = variable
        tests[node, LOW] = low
        tests[node, HIGH] = high
        tests[node, YES] = count
        spans[count, 0] = start
        spans[count, 1] = middle
        spans[count + 1, 0] = middle
        spans[count + 1, 1] = stop
        for child in range(count, count + 2):
            tests[child] = NONE
            tests[child, DEPTH] = tests[node, DEPTH] + 1
            idle[child] = failures
        count += 2
    return tests[:count].copy(), seen[:count].copy()


@kernel
def _tabulate(
    rows: Ints,
    chosen: Ints,
    classes: Ints,
    kind_of: Ints,
    weights: Ints,
    first: Ints,
    flags: int,
    whole: Floats,
) -> Floats:
    """[values of all inputs, kinds]. Flags are simply added up, which vectorises."""
    table = np.zeros((first[-1], len(whole)))
    raised = np.zeros((len(whole), flags), np.int32)
    for each in chosen:
        row = np.uint64(each)
        kind = np.uint64(kind_of[classes[row]])
        weight = weights[row]
        for flag in range(np.uint64(flags)):
            raised[kind, flag] += weight * np.int32(rows[row, flag])
        for variable in range(flags, len(first) - 1):
            table[np.uint64(first[variable] + rows[row, variable]), kind] += weight
    for flag in range(flags):
        for column, total in enumerate(whole):
            table[first[flag + 1] - 1, column] = raised[column, flag]
            table[first[flag], column] = total - raised[column, flag]
    return table


@kernel
def _best_question(
    table: Floats, whole: Floats, first: Ints, has_thresholds: Bools, hints: Ints
) -> tuple[int, int, int, float]:
    chosen = NONE
    low = 0
    high = 0
    best = -np.inf
    below = np.empty(len(whole))
    rows = whole.sum()
    for variable in range(len(has_thresholds)):
        size = first[variable + 1] - first[variable]
        so_far = 0.0
        favour = _FAVOUR * (variable == hints[0] or variable == hints[1])
        for kind in range(len(whole)):
            below[kind] = 0
        for value in range(size if size > 2 else size - 1):
            own = table[first[variable] + value]
            total = 0.0
            for kind in range(len(whole)):
                below[kind] += own[kind]
                total += own[kind]
            so_far += total
            fit = _fit(own, whole) + favour if 0 < total < rows else -np.inf
            if fit > best:
                chosen = variable
                low = value
                high = value
                best = fit
            is_new_threshold = has_thresholds[variable] and 0 < total < so_far < rows
            fit = _fit(below, whole) + favour if is_new_threshold else -np.inf
            if fit > best:
                chosen = variable
                low = 0
                high = value
                best = fit
    return chosen, low, high, best - _fit(whole, whole)


@kernel
def _fit(part: Floats, whole: Floats) -> float:
    """The greatest log-likelihood of the classes, when the part is told apart from the rest."""
    fit = 0.0
    inside = 0.0
    outside = 0.0
    for kind in range(len(whole)):
        here = part[kind]
        there = whole[kind] - part[kind]
        fit += (here * np.log(here) if here else 0.0) + (there * np.log(there) if there else 0.0)
        inside = inside + here
        outside = outside + there
    return fit - inside * np.log(max(inside, 1.0)) - outside * np.log(max(outside, 1.0))
