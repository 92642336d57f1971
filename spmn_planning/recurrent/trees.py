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
from spmn_planning.data.table import group_rows

_PATIENCE = 3
"""How many splits in a row may fail to pay, since an effect can hide behind another."""
_FAVOUR = 1.5
"""The action and the target's present value are likelier causes than other inputs, in nats."""
_CHANCE_GAIN = 3.0
"""Below this gain, the action or the target's present value is asked about instead."""
_MOST_CELLS = 1 << 25
_CONCENTRATIONS = (0.02, 0.3, 2.0)
"""Priors for a leaf, from nearly deterministic to anything goes."""
_LEAST_UNSEEN_CHANCE = 0.01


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
        node = np.zeros(codes.shape[1], np.int64)
        while len(rows := np.flatnonzero(self.variable[node] != NONE)):
            at = node[rows]
            code = codes[self.variable[at], rows]
            node[rows] = self.yes[at] + ((code < self.low[at]) | (code > self.high[at]))
        return node


def grow_tree(
    inputs: Inputs, asked: list[int], own: int, classes: Ints, size: int, counts: Ints, depth: int
) -> Tree:
    """A tree over the `asked` inputs. `own` is the input that holds the target's present value."""
    if len(asked) <= 16 and len(counts):
        group, example = group_rows([*inputs.codes[asked], classes], len(counts))
        inputs, classes, counts = inputs.rows(example), classes[example], np.bincount(group, counts)
    sizes, has_thresholds = inputs.sizes[asked], inputs.has_thresholds[asked]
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
    tests[:, 0] = np.append(asked, NONE)[tests[:, 0]]
    return _pruned(tests, seen, cost)


def _pruned(tests: Ints, counts: Floats, cost: float) -> Tree:
    """`tests` has each node's variable, low, high, yes and depth, with depths in order."""
    yes, totals = tests[:, 3], counts.sum(axis=1)
    levels = np.split(np.arange(len(tests)), np.flatnonzero(np.diff(tests[:, 4])) + 1)
    node, value = np.nonzero(counts)
    overall = (counts[0] > 0) / max(1, np.count_nonzero(counts[0]))
    fits = []
    for rows in _CONCENTRATIONS:
        each = gammaln(counts[node, value] + rows * overall[value]) - gammaln(rows * overall[value])
        fits.append(np.bincount(node, each, len(tests)) + gammaln(rows) - gammaln(totals + rows))
    best, is_split = np.array(fits), np.zeros((len(fits), len(tests)), bool)
    for level in reversed(levels):
        inner = level[yes[level] != NONE]
        below = best[:, yes[inner]] + best[:, yes[inner] + 1] - cost
        is_split[:, inner] = below > best[:, inner]
        best[:, inner] = np.maximum(below, best[:, inner])
    prior = int(best[:, 0].argmax())

    is_kept, chances = np.arange(len(tests)) == 0, np.zeros_like(counts)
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
    variable, low, high, yes = tests[is_kept, :4].T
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
    tests, seen = np.full((room, 5), NONE), np.zeros((room, size))
    spans, idle = np.zeros((room, 2), np.int64), np.zeros(room, np.int64)
    order, local = np.arange(len(rows)), np.empty(size, np.int64)
    spans[0, 1], tests[0, 4], count, node = len(rows), 0, 1, -1
    while (node := node + 1) < count:
        start, stop = spans[node, 0], spans[node, 1]
        for at in range(start, stop):
            seen[node, classes[order[at]]] += weights[order[at]]
        whole, kinds = np.empty(size), 0
        for value in range(size):
            local[value], whole[kinds] = kinds, seen[node, value]
            kinds += seen[node, value] > 0
        if kinds < 2 or tests[node, 4] >= most_depth or count + 2 > room:
            continue
        table = np.zeros((first[-1], kinds))
        for at in range(start, stop):
            row = np.uint64(order[at])
            kind, weight = np.uint64(local[classes[row]]), weights[row]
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
                if 0.15 < table[first[hints[hint]] + value].sum() / whole[:kinds].sum() < 0.85:
                    variable, low, high = hints[hint], value, value
        middle = start
        for at in range(start, stop):
            if low <= rows[order[at], variable] <= high:
                order[at], order[middle] = order[middle], order[at]
                middle += 1
        tests[node, 0], tests[node, 1], tests[node, 2], tests[node, 3] = variable, low, high, count
        spans[count, 0], spans[count, 1] = start, middle
        spans[count + 1, 0], spans[count + 1, 1] = middle, stop
        for child in range(count, count + 2):
            tests[child, 4], idle[child] = tests[node, 4] + 1, failures
        count += 2
    return tests[:count].copy(), seen[:count].copy()


@kernel
def _best_question(
    table: Floats, whole: Floats, first: Ints, has_thresholds: Bools, hints: Ints
) -> tuple[int, int, int, float]:
    chosen, low, high, best = NONE, 0, 0, -np.inf
    below, rows = np.empty(len(whole)), whole.sum()
    for variable in range(len(has_thresholds)):
        size, so_far = first[variable + 1] - first[variable], 0.0
        favour = _FAVOUR * (variable == hints[0] or variable == hints[1])
        for kind in range(len(whole)):
            below[kind] = 0
        for value in range(size if size > 2 else size - 1):
            own, total = table[first[variable] + value], 0.0
            for kind in range(len(whole)):
                below[kind] += own[kind]
                total += own[kind]
            so_far += total
            fit = _fit(own, whole) + favour if 0 < total < rows else -np.inf
            if fit > best:
                chosen, low, high, best = variable, value, value, fit
            is_new_threshold = has_thresholds[variable] and 0 < total < so_far < rows
            fit = _fit(below, whole) + favour if is_new_threshold else -np.inf
            if fit > best:
                chosen, low, high, best = variable, 0, value, fit
    return chosen, low, high, best - _fit(whole, whole)


@kernel
def _fit(part: Floats, whole: Floats) -> float:
    """The greatest log-likelihood of the classes, when the part is told apart from the rest."""
    fit, inside, outside = 0.0, 0.0, 0.0
    for kind in range(len(whole)):
        here, there = part[kind], whole[kind] - part[kind]
        fit += (here * np.log(here) if here else 0.0) + (there * np.log(there) if there else 0.0)
        inside, outside = inside + here, outside + there
    return fit - inside * np.log(max(inside, 1.0)) - outside * np.log(max(outside, 1.0))
