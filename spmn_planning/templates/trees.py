"""A tree of questions that predicts one variable from the state and the action.

It is grown greedily, and cut back to the subtree that the data makes most probable.
"""

import math
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.table import group_rows
from spmn_planning.learning.limits import UNLIMITED
from spmn_planning.templates.inputs import Inputs
from spmn_planning.templates.splitting import DEPTH, VARIABLE, YES, grow_greedily

_MOST_CELLS = 1 << 25
"""Nodes times classes, which bounds the memory."""
_CONCENTRATIONS = (0.02, 0.3, 2.0)
"""Priors for a leaf, from nearly deterministic to anything goes. A tree has one of them for all
its leaves, or lets each leaf choose."""
_LEAST_UNSEEN_CHANCE = 0.01
"""A rarer value that a leaf never saw is ruled out, or the reachable states would be all states."""
_LEAST_SURE_ROWS = 4
"""Where leaves choose their own prior, so many rows that agree rule out all else."""


class Target(NamedTuple):
    """Rows to learn from."""

    inputs: Inputs
    classes: Ints
    size: int
    counts: Ints
    own: int = NONE
    """The input that holds the target's present value."""
    scepticism: float = 1.0
    """The share of its usual cost that a split must pay."""

    def only(self, kept: list[int]) -> "Target":
        """With just these inputs, and equal rows as one."""
        inputs = self.inputs.only(kept)
        own = kept.index(self.own) if self.own in kept else NONE
        if not len(self.counts):
            return self._replace(inputs=inputs, own=own)
        group, example = group_rows([*inputs.codes, self.classes], len(self.counts))
        counts = np.bincount(group, self.counts).astype(np.int32)
        classes = self.classes[example]
        return self._replace(inputs=inputs.rows(example), classes=classes, counts=counts, own=own)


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
        return sorted({*self.variable.tolist()} - {NONE})

    @property
    def is_certain(self) -> bool:
        return bool((np.count_nonzero(self.counts[self.variable == NONE], axis=1) <= 1).all())

    def renumbered(self, inputs: list[int] | Ints) -> "Tree":
        """Its input n becomes `inputs[n]`."""
        return self._replace(variable=np.array([*inputs, NONE])[self.variable])

    def grafted(self, leaf: int, branch: "Tree") -> "Tree":
        """With another tree in place of a leaf."""
        yes = np.where(branch.yes == NONE, NONE, branch.yes + len(self.yes) - 1)
        arrays = []
        for own, other in zip(self[:-1], branch._replace(yes=yes), strict=False):
            arrays.append(np.concatenate([own, other[1:]]))  # type: ignore[index]
            arrays[-1][leaf] = other[0]  # type: ignore[index]
        return self._replace(**dict(zip(self._fields, arrays, strict=False)))  # type: ignore[arg-type]

    def raised_above(self, node: int) -> list[int]:
        """The inputs that are known to be other than 0 on the way to a node."""
        raised = []
        while node:
            parent = int(
                np.flatnonzero((self.yes != NONE) & (self.yes >= node - 1) & (self.yes <= node))[0]
            )
            if (self.yes[parent] == node) == (self.low[parent] > 0):
                raised.append(self.variable.item(parent))
            node = parent
        return raised

    def leaves_of(self, codes: Ints) -> Ints:
        return _leaves(
            *map(np.ascontiguousarray, (self.variable, self.low, self.high, self.yes, codes))
        )


def count_tree(target: Target) -> Tree:
    """No two rows share a leaf unless they agree, in their inputs or in their class."""
    few = target.only([*range(len(target.inputs.sizes))])
    tests, counts = _grown(few, UNLIMITED, -np.inf)
    chances = counts + (not counts.any())
    return Tree(*tests[:, VARIABLE:DEPTH].T, counts, chances / chances.sum(axis=1)[:, None], 0)  # type: ignore[call-arg]


def grow_tree(target: Target, depth: int) -> Tree:
    inputs = target.inputs
    sizes = inputs.sizes
    cost = math.log(max(1, np.where(sizes > 2, sizes * (1 + inputs.has_thresholds), 1).sum()))
    cost *= target.scepticism
    tests, counts = _grown(target, depth, cost)
    yes = np.ascontiguousarray(tests[:, YES])
    fits = _leaf_evidence(counts)
    is_split, evidence = _best_subtrees(fits, yes, cost)
    prior = int(evidence.argmax())
    is_kept, chances = _chances(counts, yes, is_split[prior], fits, prior)
    is_inner = is_split[prior, is_kept]
    variable, low, high, yes = tests[is_kept, VARIABLE:DEPTH].T
    return Tree(
        np.where(is_inner, variable, NONE),
        low,
        high,
        np.where(is_inner, (is_kept.cumsum() - 1)[yes], NONE),
        counts[is_kept],
        chances[is_kept],
        float(evidence[prior]),
    )


def _grown(target: Target, depth: int, cost: float) -> tuple[Ints, Floats]:
    inputs = target.inputs
    order = inputs.flags_first
    place = np.append(order.argsort(), NONE)
    tests, counts = grow_greedily(
        inputs.by_row,
        inputs.sizes[order],
        inputs.has_thresholds[order],
        place[[target.own, inputs.action]],
        target.classes.astype(np.int16, copy=False),
        target.size,
        target.counts.astype(np.int32, copy=False),
        depth,
        cost,
        min(2 * len(target.counts) + 1, _MOST_CELLS // target.size),
    )
    tests[:, VARIABLE] = np.append(order, NONE)[tests[:, VARIABLE]]
    return tests, counts


@kernel
def _leaves(variable: Ints, low: Ints, high: Ints, yes: Ints, codes: Ints) -> Ints:
    leaves = np.empty(codes.shape[1], np.int64)
    for row in range(len(leaves)):
        node = 0
        while variable[node] != NONE:
            node = yes[node] + (not low[node] <= codes[variable[node], row] <= high[node])
        leaves[row] = node
    return leaves


@kernel
def _leaf_evidence(counts: Floats) -> Floats:
    """[priors, nodes]. The last prior is the even mixture of the others."""
    priors = len(_CONCENTRATIONS)
    fits = np.zeros((priors + 1, len(counts)))
    classes = max(1, int(np.count_nonzero(counts[0])))
    for node in range(len(counts)):
        for prior, rows in enumerate(_CONCENTRATIONS):
            fit = math.lgamma(rows) - math.lgamma(counts[node].sum() + rows)
            for count in counts[node]:
                if count:
                    fit += math.lgamma(count + rows / classes) - math.lgamma(rows / classes)
            fits[prior, node] = fit
        most = fits[:priors, node].max()
        fits[priors, node] = most + math.log(np.exp(fits[:priors, node] - most).mean())
    return fits


@kernel
def _best_subtrees(fits: Floats, yes: Ints, cost: float) -> tuple[Bools, Floats]:
    """For each prior, which nodes are split, and the evidence for the whole."""
    best = fits.copy()
    is_split = np.zeros(fits.shape, np.bool_)
    for prior in range(len(fits)):
        for node in range(len(yes) - 1, -1, -1):
            if yes[node] != NONE:
                below = best[prior, yes[node]] + best[prior, yes[node] + 1] - cost
                is_split[prior, node] = below > best[prior, node]
                best[prior, node] = max(below, best[prior, node])
    return is_split, best[:, 0]


@kernel
def _chances(
    counts: Floats, yes: Ints, is_split: Bools, fits: Floats, prior: int
) -> tuple[Bools, Floats]:
    """Which nodes are kept, and their chances. Each is drawn towards its parent's."""
    is_kept = np.zeros(len(yes), np.bool_)
    is_kept[0] = True
    smoothed = np.zeros_like(counts)
    chances = np.zeros_like(counts)
    parent = np.zeros(len(yes), np.int64)
    smoothed[0] = (counts[0] + 1e-9) / (counts[0] + 1e-9).sum()
    for node in range(len(yes)):
        if not is_kept[node]:
            continue
        total = counts[node].sum()
        own = prior
        if prior == len(_CONCENTRATIONS):
            own = 1 if total < _LEAST_SURE_ROWS else int(fits[:prior, node].argmax())
        rows = _CONCENTRATIONS[own]
        smoothed[node] = (counts[node] + rows * smoothed[parent[node]]) / (total + rows)
        # Where the world is nearly deterministic, a leaf expects only what it saw.
        least = 0.0 if not total else _LEAST_UNSEEN_CHANCE if own else np.inf
        for value in range(counts.shape[1]):
            is_possible = counts[node, value] > 0 or smoothed[node, value] >= least
            chances[node, value] = smoothed[node, value] * is_possible
        chances[node] /= chances[node].sum()
        if is_split[node]:
            for child in range(yes[node], yes[node] + 2):
                is_kept[child] = True
                parent[child] = node
    return is_kept, chances
