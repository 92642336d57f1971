"""Passes over a circuit's arrays. They assume arrays that `validity.check_arrays` accepts."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import TooLargeError
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, MAX, NONE, PRODUCT, SUM, UTILITY, Circuit

MAX_SET_BITS = 30_000_000_000


@kernel
def node_values(circuit: Circuit, offsets: bool) -> Floats:
    """Each node's maximum expected utility, with no evidence.

    Without `offsets`, the weights of a max node are taken to be its choices' whole values.
    """
    kind, _, _, _, first, child, weight, support, _ = circuit
    values = np.zeros(len(kind))
    for node in range(len(kind)):
        value = -np.inf if kind[node] == MAX else 0.0
        for slot in range(first[node], first[node + 1]):
            if kind[node] == UTILITY:
                value = weight[slot]
            elif kind[node] == MAX:
                if support[slot]:
                    value = max(value, weight[slot] + (values[child[slot]] if offsets else 0.0))
            elif kind[node] != LEAF:
                value += weight[slot] * values[child[slot]]
        values[node] = value
    return values


@kernel
def _unite(first: Ints, child: Ints, owners: Ints, bits: Ints, words: int) -> Ints:
    sets = np.zeros((len(first) - 1, words), np.uint64)
    for index in range(len(owners)):
        sets[owners[index], bits[index] >> 6] |= np.uint64(1) << np.uint64(bits[index] & 63)
    for node in range(len(sets)):
        for slot in range(first[node], first[node + 1]):
            if child[slot] != NONE:
                for word in range(words):
                    sets[node, word] |= sets[child[slot], word]
    return sets


def sets_beneath(circuit: Circuit, owners: Ints, members: Ints, size: int) -> Ints:
    """For each node, as words of bits, the members that it or any node beneath it owns."""
    if len(circuit.kind) * size > MAX_SET_BITS:
        raise TooLargeError(
            f"A network's nodes times its variables or values may be at most {MAX_SET_BITS:,}."
        )
    return _unite(
        circuit.first,
        circuit.child,
        owners.astype(np.int64),
        members.astype(np.int64),
        size // 64 + 1,
    )


def lowest_members(sets: Ints) -> Ints:
    """Each set's lowest member, or a large number if it is empty."""
    trailing_zeros = np.bitwise_count(~sets & (sets - np.uint64(1))).astype(np.int64)
    return np.where(sets != 0, 64 * np.arange(sets.shape[1]) + trailing_zeros, 2**31).min(axis=1)


def values_beneath(circuit: Circuit, first_slot: Ints, wanted: np.ndarray) -> Ints:
    """For each node, the values of variables for which a leaf beneath it has a `wanted` slot."""
    owners = circuit.owners()
    slots = np.flatnonzero(wanted & (circuit.kind[owners] == LEAF))
    owners = owners[slots]
    members = first_slot[circuit.variable[owners]] + slots - circuit.first[owners]
    return sets_beneath(circuit, owners, members, int(first_slot[-1]))


@kernel
def evaluate(circuit: Circuit, rows: Ints, settled: Ints) -> Floats:
    """For each row of evidence, its log-likelihood and MEU in a network with decisions.

    A negative code is summed out or, for a decision, chosen. Only the nodes that the evidence
    leaves possible are visited. The offsets of decisions before variable `settled[row]` are left
    out, since what they stand in for has been observed.
    """
    kind, variable, low, high, first, child, weight, support, _ = circuit
    results = np.empty((len(rows), 2))
    log_weight = np.log(np.abs(weight))
    found = np.zeros((len(kind), 2))
    visited = np.full(len(kind), -1)
    stack = np.empty(len(child) + 1, np.int32)
    for row in range(len(rows)):
        stack[0], depth = len(kind) - 1, 1
        while depth:
            node = stack[depth - 1]
            start, stop = first[node], first[node + 1]
            code = (
                rows[row, variable[node]]
                if variable[node] != NONE and kind[node] != UTILITY
                else -1
            )
            if code >= 0:
                start += code if kind[node] != SUM else 1 - (low[node] <= code <= high[node])
                stop = start + 1
            before = depth
            if kind[node] >= SUM and visited[node] != row:
                for slot in range(start, stop):
                    if visited[child[slot]] != row:
                        stack[depth] = child[slot]
                        depth += 1
            if depth > before:
                continue
            depth -= 1
            visited[node] = row

            likelihood, utility = 0.0, 0.0
            if kind[node] == LEAF:
                likelihood = log_weight[start] if code >= 0 else 0.0
            elif kind[node] == UTILITY:
                utility = weight[start]
            elif kind[node] == PRODUCT or (kind[node] == SUM and code >= 0):
                for slot in range(start, stop):
                    likelihood += log_weight[slot] + found[child[slot], 0]
                    utility += found[child[slot], 1]
            elif kind[node] == SUM:
                likelihood, total = -np.inf, 0.0
                for slot in range(start, stop):
                    likelihood = max(likelihood, log_weight[slot] + found[child[slot], 0])
                if likelihood > -np.inf:
                    for slot in range(start, stop):
                        share = np.exp(log_weight[slot] + found[child[slot], 0] - likelihood)
                        total += share
                        utility += share * found[child[slot], 1]
                    likelihood, utility = likelihood + np.log(total), utility / total
            else:
                likelihood = utility = -np.inf
                for slot in range(start, stop):
                    value = found[child[slot], 1] + (
                        weight[slot] if variable[node] > settled[row] else 0.0
                    )
                    if (
                        (code >= 0 or support[slot])
                        and value > utility
                        and found[child[slot], 0] > -np.inf
                    ):
                        likelihood, utility = found[child[slot], 0], value
                if likelihood == -np.inf:
                    utility = 0.0
            found[node, 0], found[node, 1] = likelihood, utility
        for column in range(2):
            results[row, column] = found[len(kind) - 1, column]
    return results
