"""Readying a network that was learned in a batch for updates."""

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets, ranges
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, MAX, NONE, PRODUCT, Circuit

_MOST_NODES = 5_000_000


@kernel
def rows_reaching(circuit: Circuit, rows: float) -> Floats:
    """How many of the training rows stand behind each node, and one more as its prior."""
    kind, _, _, _, first, child, weight, support, _ = circuit
    reached = np.zeros(len(kind))
    reached[-1] = rows
    for node in range(len(kind) - 1, -1, -1):
        for slot in range(first[node], first[node + 1]):
            if child[slot] != NONE:
                reached[child[slot]] += (
                    support[slot] if kind[node] == MAX else reached[node] * weight[slot]
                )
    return reached + 1


def unshared(circuit: Circuit) -> Circuit:
    """Give each way to a node its own copy, since nodes that are equal now need not stay so.

    Max nodes stay shared, as do parts with nothing to learn, and those that stand in for
    observations never seen. A network that would grow too large stays as it is.
    """
    degree, is_free = np.diff(circuit.first), _has_parameters(circuit)
    origins, children = [np.arange(len(degree))], [circuit.child.astype(np.int64)]
    owners = circuit.owners()
    slots = places = np.flatnonzero((circuit.kind[owners] == MAX) | (owners == len(degree) - 1))
    count = len(degree)
    while len(slots):
        below = circuit.child[slots]
        is_own = (circuit.support[slots] > 0) | (circuit.kind[owners[slots]] == MAX)
        is_copied = (below != NONE) & is_free[below] & is_own
        below = below[is_copied]
        children[-1][places[is_copied]] = count + np.arange(len(below))
        if (count := count + len(below)) > _MOST_NODES:
            return circuit
        slots = _slots_of(circuit.first, below)
        places = np.arange(len(slots))
        origins.append(below)
        children.append(circuit.child[slots].astype(np.int64))

    origin, child = np.concatenate(origins), np.concatenate(children)
    first, is_used = offsets(degree[origin]), np.zeros(count + 1, bool)
    is_used[NONE], frontier = True, np.array([len(degree) - 1])
    while len(frontier := np.unique(frontier[~is_used[frontier]])):
        is_used[frontier] = True
        frontier = child[_slots_of(first, frontier)]
    # A copy sorts beside its original, so children still come first.
    kept = np.flatnonzero(is_used[:-1])
    kept = kept[np.argsort(origin[kept], kind="stable")]
    renamed = np.full(count + 1, NONE, np.int32)
    renamed[kept] = np.arange(len(kept))
    nodes, slots = origin[kept], _slots_of(circuit.first, origin[kept])
    return Circuit._make(
        [
            *(each[nodes] for each in circuit[:4]),
            offsets(degree[nodes]),
            renamed[child[_slots_of(first, kept)]],
            *(each[slots] for each in circuit[6:]),
        ]
    )


def _slots_of(first: Ints, nodes: Ints) -> Ints:
    return ranges(first[nodes], first[nodes + 1] - first[nodes])


@kernel
def _has_parameters(circuit: Circuit) -> np.ndarray:
    """Whether a node has any, at itself or beneath it and above the next max node."""
    kind, _, _, _, first, child, weight, _, _ = circuit
    is_free = np.zeros(len(kind), np.bool_)
    for node in range(len(kind)):
        for slot in range(first[node], first[node + 1]):
            if kind[node] == PRODUCT:
                is_free[node] |= is_free[child[slot]]
            elif kind[node] == LEAF:
                is_free[node] |= 0 < weight[slot] < 1
            else:
                is_free[node] = kind[node] != MAX
    return is_free
