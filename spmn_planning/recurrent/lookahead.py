"""One step ahead of a value that is a quadratic function of the state's features.

A feature is one value of one state variable. The expectation needs no sampling, since blocks are
independent given the state and the action.
"""

import numpy as np
from scipy import sparse

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import SUM
from spmn_planning.recurrent.template import Options, Template

_MOST_PAIRS = 800


class Lookahead:
    """Weights are one for each feature, one for each of `pairs`, and a constant."""

    def __init__(self, template: Template, pairs: Ints, discount: float) -> None:
        circuit, frame, features = template.circuit, template.frame, _features_of_leaves(template)
        self.pairs, self._first = pairs, _first_feature(template)
        self.size = features.shape[1] + len(pairs) + 1
        going_on = discount * template.chance_of_going_on(np.arange(len(circuit.kind)))
        self._tables = (
            features.indptr.astype(np.int64),
            features.indices.astype(np.int64),
            features.data,
            circuit.weight[circuit.first[:-1]],
            going_on,
            pairs,
            len(frame.blocks),
            len(frame.action.labels),
        )

    def design(self, states: Ints) -> Floats:
        """[states, weights], without the constant."""
        flags = np.zeros((len(states), self._first[-1]), np.float32)
        np.put_along_axis(flags, states + self._first[:-1], 1, axis=1)
        return np.hstack([flags, flags[:, self.pairs[:, 0]] * flags[:, self.pairs[:, 1]]])

    def values(self, options: Options, weights: Floats) -> Floats:
        """[states, actions]. An action's effect is of first order: exact if it shifts one block."""
        return _back_up(*options, weights, *self._tables)


def _first_feature(template: Template) -> Ints:
    return template.schema.first_slot[: len(template.frame.state) + 1]


def _features_of_leaves(template: Template) -> sparse.csr_array:
    """[nodes, features]."""
    first, entries = _first_feature(template), template.chances.tocoo()
    block = template.circuit.variable[entries.row] - len(template.frame.given)
    parts = []
    for index, (members, values) in enumerate(template.frame.blocks):
        own = np.flatnonzero(block == index)
        for member, codes in zip(members, values.T, strict=True):
            parts.append(
                (
                    entries.data[own],
                    entries.row[own],
                    first[member] + codes[entries.col[own]],
                )
            )
    data, nodes, features = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((data, (nodes, features)), (entries.shape[0], first[-1]))


def interacting_features(template: Template) -> Ints:
    """Values of two variables that gates test in a row, those nearest a root first."""
    circuit, frame, first = template.circuit, template.frame, _first_feature(template)
    state, found = len(frame.state), dict[tuple[int, int], None]()
    block_of = {
        member: index for index, block in enumerate(frame.blocks) for member in block.members
    }

    def features(gate: int) -> list[tuple[int, int]]:
        tested = int(circuit.variable[gate])
        if tested >= state:
            return (
                [] if tested == state else [(each, 1) for each in frame.tallies[tested - state - 1]]
            )
        return [(tested, 1 if len(frame.state[tested].labels) == 2 else int(circuit.high[gate]))]

    level = [(int(root), list[tuple[int, int]]()) for root in template.roots[::-1]]
    while level and len(found) < _MOST_PAIRS:
        deeper = []
        for node, above in level:
            if circuit.kind[node] != SUM:
                continue
            own = features(node)
            for one, other in ((one, other) for one in own for other in above):
                if block_of[one[0]] != block_of[other[0]]:
                    low, high = sorted(first[each] + code for each, code in (one, other))
                    found[low, high] = None
            below = circuit.child[circuit.first[node] : circuit.first[node + 1]]
            deeper += [(int(child), own or above) for child in below]
        level = list({(node, tuple(above)): (node, above) for node, above in deeper}.values())
    return np.array(list(found)[:_MOST_PAIRS], np.int64).reshape(-1, 2)


@kernel
def _back_up(
    usual: Ints,
    exceptions: Ints,
    weights: Floats,
    first: Ints,
    feature: Ints,
    chance: Floats,
    amounts: Floats,
    going_on: Floats,
    pairs: Ints,
    blocks: int,
    actions: int,
) -> Floats:
    size, u, at = len(weights) - len(pairs) - 1, np.uint64, 0
    values, means, slope = np.empty((len(usual), actions)), np.empty(size), np.empty(size)
    ahead, goes_on = np.empty(actions), np.empty(actions)
    for state, ends in enumerate(usual):
        for index in range(size):
            means[index], slope[index] = 0, weights[index]
        for block in range(blocks):
            for entry in range(first[ends[block]], first[ends[block] + 1]):
                means[u(feature[entry])] += chance[entry]
        for pair in range(len(pairs)):
            one, other = u(pairs[pair, 0]), u(pairs[pair, 1])
            slope[one] += weights[size + pair] * means[other]
            slope[other] += weights[size + pair] * means[one]
        worth, reward = weights[-1], 0.0
        for index in range(size):
            worth += (weights[index] + slope[index]) / 2 * means[index]
        for tree in range(blocks + 2, len(ends)):
            reward += amounts[ends[tree]]
        for action in range(actions):
            values[state, action], ahead[action] = reward, worth
            goes_on[action] = going_on[ends[blocks]]
        while at < len(exceptions) and exceptions[at, 0] == state:
            action, tree, end = exceptions[at, 1], exceptions[at, 2], exceptions[at, 3]
            if tree < blocks:
                for node, sign in ((end, 1.0), (ends[tree], -1.0)):
                    for entry in range(first[node], first[node + 1]):
                        ahead[action] += sign * chance[entry] * slope[u(feature[entry])]
            elif tree == blocks:
                goes_on[action] = going_on[end]
            elif tree > blocks + 1:
                values[state, action] += amounts[end] - amounts[ends[tree]]
            at += 1
        for action in range(actions):
            values[state, action] += goes_on[action] * ahead[action]
    return values
