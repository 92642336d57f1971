"""A tree of questions that predicts one variable from the state and the action.

It is grown a little past the point where splits pay, and cut back to the subtree that the data
makes most probable.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.questions import Question
from spmn_planning.data.table import group_rows

_PATIENCE = 3
"""How many splits in a row may fail to pay, since an effect can hide behind another."""
_FAVOUR = 1.5
"""The action and the target's present value are likelier causes than other inputs, in nats."""
_CHANCE_GAIN = 3.0
"""Below this gain, the action or the target's present value is asked about instead."""
_MOST_CELLS = 1 << 25
"""Nodes times classes, which bounds the memory."""
_CONCENTRATIONS = (0.02, 0.3, 2.0)
"""Priors for a leaf, from nearly deterministic to anything goes."""
_LEAST_UNSEEN_CHANCE = 0.01
"""A rarer value that a leaf never saw is ruled out, or the reachable states would be all states."""
_FEW_INPUTS = 16
"""With no more than this, rows repeat often enough to be worth grouping."""
_LEAST_SIDE = 0.15
"""A question that is asked without a gain must leave each side this share of the rows."""
_VARIABLE, _LOW, _HIGH, _YES, _DEPTH = range(5)


class Inputs(NamedTuple):
    """What a tree may ask about."""

    codes: Ints
    """[inputs, rows]"""
    sizes: Ints
    has_thresholds: Bools
    action: int

    def rows(self, chosen: Ints | Bools | slice) -> "Inputs":
        return self._replace(codes=self.codes[:, chosen])


class Tree(NamedTuple):
    """Node 0 is the root. A node's children are `yes` and the one after it."""

    variable: Ints
    """NONE at a leaf."""
    low: Ints
    high: Ints
    yes: Ints
    counts: Floats
    """[nodes, classes]"""
    chances: Floats
    """Zero for what a leaf never saw and has no reason to expect."""
    evidence: float
    """The log-probability of the classes, under the tree and its prior."""

    @property
    def parents(self) -> list[int]:
        return np.unique(self.variable[self.variable != NONE]).tolist()

    @property
    def is_certain(self) -> bool:
        return bool((np.count_nonzero(self.counts[self.variable == NONE], axis=1) <= 1).all())

    def leaves_of(self, codes: Ints) -> Ints:
        nodes = np.zeros(codes.shape[1], np.int64)
        for node in np.flatnonzero(self.variable != NONE):
            rows = np.flatnonzero(nodes == node)
            question = Question(self.variable[node], self.low[node], self.high[node])
            nodes[rows] = self.yes[node] + ~question.holds(codes, rows)
        return nodes


def grow_tree(
    inputs: Inputs, asked: list[int], own: int, classes: Ints, size: int, counts: Ints, depth: int
) -> Tree:
    """A tree over the `asked` inputs. `own` is the input that holds the target's present value."""
    if len(asked) <= _FEW_INPUTS and len(counts):
        group, example = group_rows([*inputs.codes[asked], classes], len(counts))
        inputs = inputs.rows(example)
        classes = classes[example]
        counts = np.bincount(group, counts)
    sizes = inputs.sizes[asked]
    has_thresholds = inputs.has_thresholds[asked]
    questions = np.where(sizes > 2, sizes * (1 + has_thresholds), 1).sum()
    cost = np.log(max(1, questions))
    hints = np.array(
        [asked.index(each) if each in asked else NONE for each in (own, inputs.action)]
    )
    rows = np.ascontiguousarray(inputs.codes[asked].T, np.int16)
    room = min(2 * len(counts) + 1, _MOST_CELLS // size)
    tests, seen = _grow(
        rows,
        sizes,
        has_thresholds,
        hints,
        classes.astype(np.int64),
        size,
        1.0 * counts,
        depth,
        cost,
        room,
    )
    tests[:, _VARIABLE] = np.append(asked, NONE)[tests[:, _VARIABLE]]
    return _pruned(tests, seen, cost)


def _pruned(tests: Ints, counts: Floats, cost: float) -> Tree:
    """`tests` has each node's variable, low, high, yes and depth, with depths in order."""
    yes = tests[:, _YES]
    totals = counts.sum(axis=1)
    levels = np.split(np.arange(len(tests)), np.flatnonzero(np.diff(tests[:, _DEPTH])) + 1)
    node, value = np.nonzero(counts)
    overall = (counts[0] > 0) / max(1, np.count_nonzero(counts[0]))
    fits = []
    for rows in _CONCENTRATIONS:
        each = gammaln(counts[node, value] + rows * overall[value]) - gammaln(rows * overall[value])
        fits.append(np.bincount(node, each, len(tests)) + gammaln(rows) - gammaln(totals + rows))
    best = np.array(fits)
    is_split = np.zeros((len(fits), len(tests)), bool)
    for level in reversed(levels):
        inner = level[yes[level] != NONE]
        below = best[:, yes[inner]] + best[:, yes[inner] + 1] - cost
        is_split[:, inner] = below > best[:, inner]
        best[:, inner] = np.maximum(below, best[:, inner])
    prior = int(best[:, 0].argmax())

    is_kept = np.arange(len(tests)) == 0
    chances = np.zeros_like(counts)
    chances[0] = (counts[0] + 1e-9) / (counts[0] + 1e-9).sum()
    rows = _CONCENTRATIONS[prior]
    for level in levels:
        inner = level[is_kept[level] & is_split[prior, level]]
        for child in (yes[inner], yes[inner] + 1):
            is_kept[child] = True
            chances[child] = (counts[child] + rows * chances[inner]) / (totals[child, None] + rows)
    # Where the world is nearly deterministic, a leaf expects only what it saw.
    least = np.inf if prior == 0 and totals[0] else _LEAST_UNSEEN_CHANCE if totals[0] else 0
    chances = np.where((counts > 0) | (chances >= least), chances, 0)[is_kept]
    variable, low, high, yes = tests[is_kept, :_DEPTH].T
    is_inner = is_split[prior, is_kept]
    return Tree(
        np.where(is_inner, variable, NONE),
        low,
        high,
        np.where(is_inner, (is_kept.cumsum() - 1)[yes], NONE),
        counts[is_kept],
        chances / chances.sum(axis=1, keepdims=True),
        float(best[prior, 0]),
    )


@kernel
def _grow(
    rows: Ints,
    sizes: Ints,
    has_thresholds: Bools,
    hints: Ints,
    classes: Ints,
    size: int,
    weights: Floats,
    most_depth: int,
    cost: float,
    room: int,
) -> tuple[Ints, Floats]:
    first = np.zeros(len(sizes) + 1, np.int64)
    for variable in range(len(sizes)):
        first[variable + 1] = first[variable] + sizes[variable]
    tests = np.full((room, 5), NONE)
    seen = np.zeros((room, size))
    spans = np.zeros((room, 2), np.int64)
    idle = np.zeros(room, np.int64)
    order = np.arange(len(rows))
    local = np.empty(size, np.int64)
    spans[0, 1] = len(rows)
    tests[0, _DEPTH] = 0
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
        if kinds < 2 or tests[node, _DEPTH] >= most_depth or count + 2 > room:
            continue
        table = np.zeros((first[-1], kinds))
        for at in range(start, stop):
            row = np.uint64(order[at])
            kind = np.uint64(local[classes[row]])
            weight = weights[row]
            for variable in range(len(sizes)):
                table[np.uint64(first[variable] + rows[row, variable]), kind] += weight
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
        tests[node, _VARIABLE] = variable
        tests[node, _LOW] = low
        tests[node, _HIGH] = high
        tests[node, _YES] = count
        spans[count, 0] = start
        spans[count, 1] = middle
        spans[count + 1, 0] = middle
        spans[count + 1, 1] = stop
        for child in range(count, count + 2):
            tests[child, _DEPTH] = tests[node, _DEPTH] + 1
            idle[child] = failures
        count += 2
    return tests[:count].copy(), seen[:count].copy()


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
