"""The work-queue grower for sub-networks without decisions.

A whole layer of the queue is split at once, so no Python runs per node.
"""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets, ranges
from spmn_planning.circuit.arrays import LEAF, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.data.schema import Schema
from spmn_planning.learning.density.leaves import Counts
from spmn_planning.learning.density.tasks import Tasks, histograms
from spmn_planning.learning.limits import Deadline, Limits


@dataclass(frozen=True)
class Block:
    """Rows over some observations and then some utilities. A utility's slots are ranges of it."""

    slots: Ints
    first_slot: Ints
    counts: Floats
    observations: range
    utilities: list[int]
    utility_sums: Floats
    """[utilities, rows]"""

    def tasks(self, rows: Ints, task_of_row: Ints, tasks: int) -> Tasks:
        """Group some rows into tasks over all the variables."""
        order = np.argsort(task_of_row, kind="stable")
        starts = offsets(np.bincount(task_of_row, minlength=tasks))
        scope = np.ones((tasks, self.slots.shape[1]), bool)
        return Tasks(self.slots, self.first_slot, self.counts, rows[order], starts, scope)


@dataclass(frozen=True)
class DensityGrower:
    builder: Builder
    limits: Limits
    deadline: Deadline
    schema: Schema

    def grow(self, block: Block, tasks: Tasks, priors: Floats) -> tuple[Ints, Floats]:
        """A sub-network for each task, and its marginals.

        Leaves are smoothed towards the task's row of `priors`, and rule out what that rules out.
        """
        roots = nodes = self.builder.reserve(len(tasks.scope))
        finished = np.zeros(len(nodes), bool)
        root_marginals = priors
        depth = 1
        while len(nodes):
            self.deadline.check()
            totals = np.add.reduceat(tasks.counts[tasks.rows], tasks.starts[:-1])
            counts = histograms(tasks)
            variables = self.schema.variables[block.observations.start : block.observations.stop]
            marginals = self._fit(
                Counts(counts, totals[:, None], priors, tasks.first_slot, variables)
            )
            finished |= totals < self.limits.least_rows
            if depth == 1:
                root_marginals = marginals
            subsets = self._subsets(tasks._replace(scope=tasks.scope & ~finished[:, None]), depth)

            # Each task is a product, with a leaf for each lone variable and a sum for each subset.
            task, variable = np.nonzero(tasks.scope)
            sizes = np.zeros(tasks.scope.shape, np.int64)
            np.add.at(sizes, (task, subsets[task, variable]), 1)
            children = np.zeros(sizes.shape, np.int64)
            children[sizes > 0] = self.builder.reserve(int(np.count_nonzero(sizes)))
            self.builder.define(
                nodes, PRODUCT, np.count_nonzero(sizes, axis=1), child=children[sizes > 0]
            )
            self._leaves(
                block, tasks, np.where(sizes == 1, children, -1), counts, marginals, totals
            )

            parent, leader = np.nonzero(sizes > 1)
            scope = tasks.scope[parent] & (subsets[parent] == leader[:, None])
            nodes, tasks, source, finished = self._mixtures(
                children[parent, leader], _select(tasks, parent, scope)
            )
            priors = marginals[parent[source]]
            depth += 1
        return roots, root_marginals

    def _fit(self, counts: Counts) -> Floats:
        weights = _part("leaves", self.limits.leaves).fit_leaves(counts)
        if weights[counts.priors == 0].any():
            # A gate above has ruled those values out, whatever the type of leaf makes of them.
            weights = weights * (counts.priors > 0)
            weights /= counts.by_column(weights).repeat(counts.sizes, axis=1)
        return weights

    def _subsets(self, tasks: Tasks, depth: int) -> Ints:
        """Variables outside a task's scope stand alone."""
        alone = np.broadcast_to(np.arange(tasks.scope.shape[1]), tasks.scope.shape)
        if depth >= self.limits.max_depth:
            return alone
        if depth == 1 and self.limits.begins_with_sum:
            return np.where(tasks.scope, 0, alone)
        return _part("splitters", self.limits.column_splitter).split_columns(tasks, self.limits)

    def _leaves(
        self,
        block: Block,
        tasks: Tasks,
        nodes: Ints,
        counts: Floats,
        marginals: Floats,
        totals: Floats,
    ) -> None:
        """Define `nodes[task, variable]`, where it is not negative."""
        observed = len(block.observations)
        lone, sizes = nodes[:, :observed] >= 0, np.diff(block.first_slot)[:observed]
        variable = np.nonzero(lone)[1]
        slots = lone.repeat(sizes, axis=1)
        self.builder.define(
            nodes[:, :observed][lone],
            LEAF,
            sizes[variable],
            variable=block.observations.start + variable,
            weight=marginals[:, : slots.shape[1]][slots],
            support=counts[:, : slots.shape[1]][slots] > 0,
        )
        for utility, sums, column in zip(
            block.utilities, block.utility_sums, nodes.T[observed:], strict=True
        ):
            means = np.add.reduceat(sums[tasks.rows], tasks.starts[:-1]) / totals
            self.builder.define(
                column[column >= 0], UTILITY, 1, variable=utility, weight=means[column >= 0]
            )

    def _mixtures(self, nodes: Ints, tasks: Tasks) -> tuple[Ints, Tasks, Ints, np.ndarray]:
        """Define each node as a sum over clusters of its task's rows.

        Returns the clusters' nodes and tasks, the task that each came from, and whether it is the
        only cluster, so that splitting it again would be in vain.
        """
        if not len(nodes):
            return nodes, tasks, nodes, np.zeros(0, bool)
        cluster = _part("splitters", self.limits.row_splitter).split_rows(tasks, self.limits)
        degree = np.maximum.reduceat(cluster, tasks.starts[:-1]) + 1
        cluster += offsets(degree)[:-1].repeat(np.diff(tasks.starts))
        source = np.arange(len(nodes)).repeat(degree)
        mass = np.bincount(cluster, tasks.counts[tasks.rows])
        children = self.builder.reserve(len(source))
        self.builder.define(
            nodes, SUM, degree, child=children, weight=mass / np.bincount(source, mass)[source]
        )
        rows, starts = tasks.rows[np.argsort(cluster, kind="stable")], offsets(np.bincount(cluster))
        return (
            children,
            tasks._replace(rows=rows, starts=starts, scope=tasks.scope[source]),
            source,
            degree[source] == 1,
        )


def _part(folder: str, name: str) -> Any:
    return importlib.import_module(f"{__package__}.{folder}.{name}")


def _select(tasks: Tasks, chosen: Ints, scope: np.ndarray) -> Tasks:
    """New tasks with the rows of the chosen ones."""
    sizes = np.diff(tasks.starts)[chosen]
    rows = tasks.rows[ranges(tasks.starts[chosen], sizes)]
    return tasks._replace(rows=rows, starts=offsets(sizes), scope=scope)
