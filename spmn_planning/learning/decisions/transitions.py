"""The sum nodes between one decision and the next: where each branch of a max node leads.

Every branch reaches the same contexts through the same tree of questions, with weights of its
own. These are learned in three *tiers*: for all rows, for the rows of each earlier context, and for
the rows of each branch. A tier is smoothed towards the one before, and borrows its nodes for any
part of the tree that its own rows never reach.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_planning.circuit.arrays import PRODUCT, SUM
from spmn_planning.data.table import Table, group_rows
from spmn_planning.learning.decisions.contexts import LEAF, Tree
from spmn_planning.learning.decisions.questions import Questions
from spmn_planning.learning.density.grower import Block, DensityGrower
from spmn_planning.learning.density.tasks import histograms
from spmn_planning.learning.statistics import log_bayes_factor, smooth, sum_by

_UTILITY_RANGES = 16
_EVIDENCE_FOR_OWN_LEAVES = 2.0


@dataclass
class _Tier:
    """One entry for each group of rows and each tree node that its rows reach."""

    keys: Ints
    """Sorted: group * size + node."""
    counts: Floats
    nodes: Ints
    chances: Floats
    """Of a yes, at a question."""
    marginals: Floats
    emission: Ints
    """Which row of `marginals` belongs to the entry, at a leaf that has its own."""
    coarser: "_Tier | None"
    owner: Ints
    """Each group's group in the coarser tier."""
    size: int

    def find(self, group: Ints, node: Ints) -> Ints:
        wanted = group * self.size + node
        entry = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
        return np.where(self.keys[entry] == wanted, entry, -1)

    def nearest(self, group: Ints, node: Ints) -> tuple[Ints, Floats]:
        """The circuit node for each entry, borrowed if need be, and the group's own rows there."""
        entry = self.find(group, node)
        nodes, absent = self.nodes[entry], entry < 0
        if self.coarser is not None and absent.any():
            nodes[absent] = self.coarser.nearest(self.owner[group[absent]], node[absent])[0]
        return nodes, np.where(absent, 0, self.counts[entry])


class Transitions:
    """Builds the nodes over one stage's observations, down to its max nodes if it has any."""

    def __init__(
        self,
        grower: DensityGrower,
        table: Table,
        questions: Questions,
        stage: int,
        tree: Tree,
        max_nodes: Ints | None,
    ) -> None:
        self._grower, self._builder = grower, grower.builder
        self._table, self._questions, self._tree, self._max_nodes = (
            table,
            questions,
            tree,
            max_nodes,
        )
        self._observations = table.schema.observations(stage)
        # Utilities are modelled with the observations beside them, so that evidence bears on them.
        # Episodes have too many branches for that: until the last, each keeps its mean reward.
        is_joint = max_nodes is None or (self._observations and not table.schema.problem)
        self.utilities = table.schema.utilities_at(stage) if is_joint else []

    def build(self, *groupings: Ints) -> list[Ints]:
        """The entry node for all rows, then for each group of each ever finer grouping of them."""
        block, example = self._block(groupings[-1:])
        context = self._tree.context[example]
        groups = [np.zeros(len(example), np.int64), *(grouping[example] for grouping in groupings)]
        has_own = self._needs_own_leaves(block, context, groups[-1]) if groupings else None
        tier, entries = None, []
        for level, group in enumerate(groups):
            owner = np.zeros(group.max() + 1, np.int64)
            owner[group] = groups[level - 1] if level else 0
            tier = self._tier(block, context, group, tier, owner, has_own if level else None)
            entries.append(tier.nearest(np.arange(len(owner)), np.zeros_like(owner))[0])
        return entries

    def _block(self, groupings: tuple[Ints, ...]) -> tuple[Block, Ints]:
        table = self._table
        columns = [
            *table.codes[self._observations],
            *map(_ranges, table.utilities[self.utilities]),
        ]
        sizes = [*table.schema.sizes[self._observations], *[_UTILITY_RANGES] * len(self.utilities)]
        kind, example = group_rows([*groupings, self._tree.context, *columns], len(table.counts))
        first_slot = offsets(sizes)
        slots = np.empty((len(example), len(columns)), np.int32)
        for index, column in enumerate(columns):
            slots[:, index] = first_slot[index] + column[example]
        sums = sum_by(kind, table.utilities[self.utilities].T, len(example), table.counts).T
        counts = np.bincount(kind, table.counts)
        return Block(slots, first_slot, counts, self._observations, self.utilities, sums), example

    def _needs_own_leaves(self, block: Block, context: Ints, group: Ints) -> Bools:
        """The contexts in which what the tree leaves open still depends on the way there."""
        contexts = len(self._tree.leaves)
        if self.utilities or not self._observations:
            return np.full(contexts, bool(self.utilities))
        cell, example = group_rows([group, context], len(context))
        counts = histograms(block.tasks(np.arange(len(cell)), cell, len(example)))
        owner, sizes = context[example], counts[:, : block.first_slot[1]].sum(axis=1, keepdims=True)
        totals, size = sum_by(owner, counts, contexts), sum_by(owner, sizes, contexts)
        excess = size * sum_by(owner, counts**2 / sizes, contexts) / np.maximum(totals, 1) - totals
        statistic, values = (
            np.add.reduceat(each, block.first_slot[:-1], axis=1)
            for each in (excess, 1 * (totals > 0))
        )
        freedom = (values - 1) * (np.bincount(owner)[:, None] - 1)
        return log_bayes_factor(statistic, freedom).max(axis=1) > _EVIDENCE_FOR_OWN_LEAVES

    def _tier(
        self,
        block: Block,
        context: Ints,
        group: Ints,
        coarser: _Tier | None,
        owner: Ints,
        has_own: Bools | None,
    ) -> _Tier:
        tree, size = self._tree, len(self._tree.question)
        keys, counts = _visits(tree, group * size + tree.leaves[context], block.counts)
        nothing = np.zeros(len(keys), np.int64)
        tier = _Tier(
            keys,
            counts,
            self._builder.reserve(len(keys)),
            nothing * 0.0,
            np.empty(0),
            nothing,
            coarser,
            owner,
            size,
        )
        entry_group, entry_node = np.divmod(keys, size)
        above = coarser.find(owner[entry_group], entry_node) if coarser else nothing

        at_leaf = tree.question[entry_node] == LEAF
        own = at_leaf.copy()
        if coarser and has_own is not None:
            own[at_leaf] = has_own[np.searchsorted(tree.leaves, entry_node[at_leaf])]
            tier.nodes[at_leaf & ~own] = coarser.nodes[above[at_leaf & ~own]]
        tier.emission = own.cumsum() - 1
        entry_of_row = tier.find(group, tree.leaves[context])
        rows = np.flatnonzero(own[entry_of_row])
        tasks = block.tasks(rows, tier.emission[entry_of_row[rows]], int(own.sum()))
        priors = (
            coarser.marginals[coarser.emission[above[own]]]
            if coarser
            else self._overall(block)[entry_node[own]]
        )
        emissions, tier.marginals = self._grower.grow(block, tasks, priors)
        children = [emissions]
        if self._max_nodes is not None:
            children.append(self._max_nodes[np.searchsorted(tree.leaves, entry_node[own])])
        self._builder.define(tier.nodes[own], PRODUCT, len(children), child=np.transpose(children))

        inner = np.flatnonzero(~at_leaf)
        prior = coarser.chances[above[inner]] if coarser else 0.5
        self._gates(tier, inner, entry_group[inner], entry_node[inner], prior)
        return tier

    def _gates(
        self, tier: _Tier, entries: Ints, group: Ints, node: Ints, prior: Floats | float
    ) -> None:
        questions, question = self._questions, self._tree.question[node]
        (yes, yes_rows), (no, no_rows) = (
            tier.nearest(group, self._tree.yes[node] + side) for side in (0, 1)
        )
        tier.chances[entries] = smooth(yes_rows, yes_rows + no_rows, prior)
        # A branch already knows the answer to a question about the past.
        past = questions.variable[question] < self._observations.start
        self._builder.define(
            tier.nodes[entries[past]], SUM, 1, child=np.where(yes_rows >= no_rows, yes, no)[past]
        )
        now, asked = ~past, question[~past]
        chance = tier.chances[entries[now]]
        no_chance = smooth(no_rows, yes_rows + no_rows, 1 - prior)[now]
        self._builder.define(
            tier.nodes[entries[now]],
            SUM,
            2,
            child=np.transpose([yes[now], no[now]]),
            weight=np.transpose([chance, no_chance]),
            support=np.transpose([yes_rows[now], no_rows[now]]) > 0,
            variable=questions.variable[asked],
            low=questions.low[asked],
            high=questions.high[asked],
        )

    def _overall(self, block: Block) -> Floats:
        """For each tree node, the distribution of all rows over the values that can reach it."""
        tree, questions = self._tree, self._questions
        sizes = np.diff(block.first_slot)
        column = np.arange(len(sizes)).repeat(sizes)
        code = np.arange(len(column)) - block.first_slot[column]
        allowed = np.ones((len(tree.question), len(column)), bool)
        level = np.zeros(1, np.int64)
        while len(level := level[tree.question[level] != LEAF]):
            asked = tree.question[level, None]
            about = questions.variable[asked] - self._observations.start == column
            inside = (questions.low[asked] <= code) & (code <= questions.high[asked])
            allowed[tree.yes[level]] = allowed[level] & ~(about & ~inside)
            allowed[tree.yes[level] + 1] = allowed[level] & ~(about & inside)
            level = np.concatenate([tree.yes[level], tree.yes[level] + 1])
        rows = np.arange(len(block.counts))
        mass = allowed * (histograms(block.tasks(rows, 0 * rows, 1)) + 1)
        return mass / sum_by(column, mass.T, len(sizes)).T[:, column]


def _visits(tree: Tree, keys: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Add each group's counts at the leaves up the tree. A key is group * nodes + node."""
    levels = []
    while len(keys):
        keys, entry = np.unique(keys, return_inverse=True)
        counts = np.bincount(entry, counts)
        levels.append((keys, counts))
        node = keys % len(tree.parent)
        keys, counts = (keys - node + tree.parent[node])[node > 0], counts[node > 0]
    keys, entry = np.unique(np.concatenate([level[0] for level in levels]), return_inverse=True)
    return keys, np.bincount(entry, np.concatenate([level[1] for level in levels]))


def _ranges(utility: Floats) -> Ints:
    """A utility's rank, coarsened, so that the splitters can treat it as one more variable."""
    entry, distinct = pd.factorize(utility, sort=True)
    return entry * min(len(distinct), _UTILITY_RANGES) // len(distinct)
