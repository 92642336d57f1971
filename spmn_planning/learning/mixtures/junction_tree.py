"""Chow-Liu trees, widened so that a variable may have several parents.

As in Prim's algorithm, the variable that gains most is attached next. Its parents come from one
earlier variable's family, which keeps the result a junction tree, and its circuit small.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import BRANCH, LEAF, NONE, PRODUCT, Circuit
from spmn_planning.circuit.builder import Builder
from spmn_planning.circuit.selection import Selector
from spmn_planning.data.table import Table

_CANDIDATES = 32
"""Sets of several parents are scored for this many variables: those most tied to the newest."""


class _Sample(NamedTuple):
    codes: Ints
    counts: Ints
    starts: Ints
    slots: Ints
    """Each row's unusual values. The last of a variable's slots stands for a missing one."""
    first_slot: Ints


def find_parents(
    table: Table, counts: Ints, factorised: Selector, may_branch: Bools, capacity: int, root: int
) -> list[list[int]]:
    """Each variable's parents, with at most `capacity` joint values. The first holds the rest in
    its own family. Only variables that `may_branch` become parents."""
    sizes, variable = table.schema.sizes, factorised.variable
    first_slot = table.schema.first_slot + np.arange(len(sizes) + 1)
    circuit = factorised.circuit
    code = np.append(np.arange(len(circuit.child)) - circuit.first[circuit.owners()], sizes)
    renumbered = (first_slot[variable] + code).astype(np.uint32)
    starts, slots, _ = factorised.select(table.codes)
    sample = _Sample(table.rows, counts, starts, renumbered[slots], first_slot)
    # The more candidates there are, the more the best of them gains by luck.
    penalty = max(2.0, np.log(len(sizes)) / 2)
    whole = np.arange(counts.sum() + 1)
    found = _attach(sample, may_branch, capacity, root, penalty, xlogy(whole, whole))
    return [[parent for parent in row if parent != NONE] for row in found.tolist()]


def to_circuit(parents: list[list[int]], sizes: Ints) -> Circuit:
    """One leaf or branch for each variable and each joint value of its parents."""
    builder = Builder()
    if not any(parents):
        leaves = builder.reserve(len(sizes))
        builder.define(leaves, LEAF, sizes, variable=np.arange(len(sizes)))
        return builder.finish(
            builder.define(builder.reserve(1), PRODUCT, len(sizes), child=leaves)[0]
        )
    nodes = [builder.reserve(int(sizes[each].prod())) for each in parents]
    children: dict[int, list[int]] = {}
    for variable, each in enumerate(parents):
        children.setdefault(each[0] if each else NONE, []).append(variable)
    for variable, own in enumerate(nodes):
        slots = len(own) * sizes[variable]
        below = np.full(slots, NONE)
        if variable in children:
            family = [*parents[variable], variable]
            values = dict(zip(family, np.unravel_index(range(slots), sizes[family]), strict=True))
            reached = [
                nodes[child][
                    np.ravel_multi_index([values[p] for p in parents[child]], sizes[parents[child]])
                ]
                for child in children[variable]
            ]
            below = builder.reserve(slots)
            builder.define(below, PRODUCT, len(reached), child=np.transpose(reached))
        # Weights that differ keep the builder from merging nodes that are yet to be fitted.
        kind, marks = BRANCH if variable in children else LEAF, np.arange(slots)
        builder.define(own, kind, sizes[variable], child=below, weight=marks, variable=variable)
    roots = [nodes[variable][0] for variable in children[NONE]]
    return builder.finish(builder.define(builder.reserve(1), PRODUCT, len(roots), child=roots)[0])


@kernel
def _attach(
    sample: _Sample, may_branch: Bools, capacity: int, newest: int, penalty: float, n_log_n: Floats
) -> Ints:
    variables = len(may_branch)
    sizes = sample.first_slot[1:] - sample.first_slot[:-1] - 1
    parents = np.full((variables, int(np.log2(capacity)) + 1), NONE)
    family = np.empty(parents.shape[1] + 1, np.int64)
    table = _count(sample, family[:0], sizes)
    alone, gain, pull = np.empty(variables), np.zeros(variables), np.empty(variables)
    for variable in range(variables):
        alone[variable] = _score(sample, table, np.zeros(1, np.int64), variable, penalty, n_log_n)

    for _ in range(variables - 1):
        gain[newest] = np.inf
        family[0], members, cells = newest, 1, sizes[newest]
        for parent in parents[newest]:
            if parent != NONE and cells * sizes[parent] <= 4 * capacity:
                family[members], members, cells = parent, members + 1, cells * sizes[parent]
        if may_branch[newest] and 1 < sizes[newest] <= capacity:
            table, least = _count(sample, family[:members], sizes), -np.inf
            # Each odd number picks a subset of the family that holds the newest variable.
            for subset in range(1, 1 << members, 2):
                merged, stride, width = np.zeros(cells, np.int64), 1, 1
                for member in range(members):
                    size = sizes[family[member]]
                    if subset >> member & 1:
                        for cell in range(cells):
                            merged[cell] += cell // stride % size * width
                        width *= size
                    stride *= size
                for variable in range(variables if width <= capacity else 0):
                    if subset == 1:
                        pull[variable] = -np.inf
                    if gain[variable] == np.inf or pull[variable] < least:
                        continue
                    found = _score(sample, table, merged, variable, penalty, n_log_n)
                    if subset == 1:
                        pull[variable] = found - alone[variable]
                    if found - alone[variable] > gain[variable]:
                        gain[variable], count = found - alone[variable], 0
                        for place in range(parents.shape[1]):
                            parents[variable, place] = NONE
                        for member in range(members):
                            if subset >> member & 1:
                                parents[variable, count], count = family[member], count + 1
                if subset == 1:
                    least = _nth_largest(pull, _CANDIDATES)
        most = -1.0
        for variable in range(variables):
            if most < gain[variable] < np.inf:
                most, newest = gain[variable], variable
    return parents


@kernel
def _nth_largest(values: Floats, rank: int) -> float:
    bound = np.inf
    for _ in range(rank):
        below = -np.inf
        for value in values:
            below = value if below < value < bound else below
        bound = below
    return bound


@kernel
def _count(sample: _Sample, family: Ints, sizes: Ints) -> Ints:
    """[joint values of the family, slots + 1]: the rows with each unusual value, then all rows."""
    cells = 1
    for member in family:
        cells *= sizes[member]
    table = np.zeros((cells, sample.first_slot[-1] + 1), np.int32)
    for row in range(len(sample.counts)):
        count, cell, stride = sample.counts[row], 0, 1
        if count:
            for member in family:
                cell += stride * sample.codes[row, member]
                stride *= sizes[member]
            line = table[cell]
            line[-1] += count
            for at in range(sample.starts[row], sample.starts[row + 1]):
                line[sample.slots[np.uint64(at)]] += count
    return table


@kernel
def _score(
    sample: _Sample, table: Ints, merged: Ints, variable: int, penalty: float, n_log_n: Floats
) -> float:
    """A variable's penalised log-likelihood, when the table's cells are merged as given."""
    start = sample.first_slot[variable]
    size = sample.first_slot[variable + 1] - start - 1
    counts = np.zeros((merged[-1] + 1, size + 1), np.int64)
    for cell in range(len(merged)):
        if table[cell, -1]:
            counts[merged[cell], size] += table[cell, -1] - table[cell, start + size]
            for value in range(size):
                counts[merged[cell], value] += table[cell, start + value]
    score = 0.0
    for cell in range(len(counts)):
        usual = total = counts[cell, size]
        for value in range(size):
            score += n_log_n[counts[cell, value]]
            usual -= counts[cell, value]
        score += n_log_n[usual] - n_log_n[total] - penalty * (size - 1) * (1 if total else 0.25)
    return score
