"""Clustering rows by X-means: split a cluster in two for as long as the BIC improves."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.learning.density.tasks import Tasks
from spmn_planning.learning.limits import Limits

_LLOYD_ITERATIONS = 10


def split_rows(tasks: Tasks, limits: Limits) -> Ints:
    """At most κ clusters per task. Distances are between the rows' indicator vectors."""
    return _clusters(tasks, limits.max_clusters, limits.ignores_chance)


@kernel
def _clusters(tasks: Tasks, most: int, always_once: bool) -> Ints:
    clusters = np.zeros(len(tasks.rows), np.int64)
    members, sides = np.empty(len(tasks.rows), np.int64), np.empty(len(tasks.rows), np.int64)
    variables = np.empty(tasks.scope.shape[1], np.int64)
    for task in range(len(tasks.scope)):
        width = 0
        for variable in range(len(variables)):
            variables[width] = variable
            width += tasks.scope[task, variable]
        start, stop = tasks.starts[task], tasks.starts[task + 1]
        # Both halves of a split join the end of the queue, so clusters are refined evenly.
        queue = np.zeros(2 * min(most, stop - start), np.int64)
        head, tail, count = 0, 1, 1
        while head < tail and count < most:
            size = 0
            for entry in range(start, stop):
                members[size] = entry
                size += clusters[entry] == queue[head]
                if size == len(members):
                    break
            least_gain = -np.inf if always_once and count == 1 else 0.0
            if size > 1 and _bisect(tasks, variables[:width], members[:size], sides) > least_gain:
                for index in range(size):
                    if sides[index]:
                        clusters[members[index]] = count
                queue[tail], queue[tail + 1] = queue[head], count
                tail, count = tail + 2, count + 1
            head += 1
    return clusters


@kernel
def _bisect(tasks: Tasks, variables: Ints, members: Ints, sides: Ints) -> float:
    """Run 2-means from the most even split on one value, and return its gain in BIC."""
    slots = tasks.first_slot[-1]
    tally, totals, pull = np.zeros((3, slots)), np.zeros(3), np.zeros(slots)
    for index in range(len(members)):
        row, sides[index] = tasks.rows[members[index]], 0
        totals[2] += tasks.counts[row]
        for variable in variables:
            tally[2, tasks.slots[row, variable]] += tasks.counts[row]
    evenest = 0
    for slot in range(slots):
        if abs(2 * tally[2, slot] - totals[2]) < abs(2 * tally[2, evenest] - totals[2]):
            evenest = slot
    pull[evenest], bias = 1.0, 0.5

    for _ in range(_LLOYD_ITERATIONS):
        moved = False
        for index in range(len(members)):
            row, score = tasks.rows[members[index]], 0.0
            for variable in variables:
                score += pull[tasks.slots[row, variable]]
            if (score > bias) != sides[index]:
                change = tasks.counts[row] * (1 - 2 * sides[index])
                sides[index], moved = 1 - sides[index], True
                totals[1] += change
                for variable in variables:
                    tally[1, tasks.slots[row, variable]] += change
        totals[0] = totals[2] - totals[1]
        if not (totals[0] and totals[1]):
            return -np.inf
        bias = 0.0
        for slot in range(slots):
            tally[0, slot] = tally[2, slot] - tally[1, slot]
            here, there = tally[0, slot] / totals[0], tally[1, slot] / totals[1]
            pull[slot] = 2 * (there - here)
            bias += there**2 - here**2
        if not moved:
            break
    scores = [_score(tally[side], totals[side], totals[2], len(variables)) for side in range(3)]
    return scores[0] + scores[1] - scores[2]


@kernel
def _score(tally: Floats, size: float, total: float, variables: int) -> float:
    """A cluster's share of the BIC of a mixture of fully factorised distributions."""
    likelihood, parameters = size * np.log(size / total), 1 - variables
    for count in tally:
        if count > 0:
            likelihood += count * np.log(count / size)
            parameters += 1
    return likelihood - parameters * np.log(total) / 2
