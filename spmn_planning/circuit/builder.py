"""Assembling a circuit from batches of nodes."""

import numpy as np
from numpy.typing import ArrayLike

from spmn_common.arrays import Ints, offsets
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import DTYPES, MAX, NONE, PRODUCT, SUM, Circuit
from spmn_planning.circuit.passes import node_values


class Builder:
    """Nodes may be defined in any order, many at a time, and may refer to reserved ones."""

    def __init__(self) -> None:
        self._count = 0
        self._nodes: list[tuple[np.ndarray, ...]] = []
        self._slots: list[tuple[np.ndarray, ...]] = []

    def reserve(self, count: int) -> Ints:
        self._count += count
        return np.arange(self._count - count, self._count)

    def define(
        self,
        nodes: Ints,
        kind: int,
        degree: ArrayLike,
        *,
        child: ArrayLike = NONE,
        weight: ArrayLike = 1.0,
        support: ArrayLike = 1,
        error: ArrayLike = 0.0,
        variable: ArrayLike = NONE,
        low: ArrayLike = 0,
        high: ArrayLike = 0,
    ) -> Ints:
        """Give each node `degree` slots. A scalar applies to every node or slot.

        The weights of a max node are its choices' values; `finish` turns them into offsets.
        """
        if len(nodes):
            fields = tuple(
                _spread(each, len(nodes)) for each in (nodes, kind, variable, low, high, degree)
            )
            slots = fields[-1].sum()
            self._nodes.append(fields)
            self._slots.append(
                tuple(_spread(each, slots) for each in (child, weight, support, error))
            )
        return nodes

    def finish(self, root: int) -> Circuit:
        """What the root reaches, with identical sub-networks stored once and no one-child nodes."""
        nodes, *fields, degree = map(np.concatenate, zip(*self._nodes, strict=True))
        child, *contents = map(np.concatenate, zip(*self._slots, strict=True))
        position = np.full(self._count + 1, NONE)
        position[nodes] = np.arange(len(nodes))
        arrays = (*fields, offsets(degree), position[child], *contents)
        loose = Circuit(*(array.astype(kind) for array, kind in zip(arrays, DTYPES, strict=True)))
        *kept, origin = _compact(loose, position[root])
        circuit = Circuit(*map(np.copy, kept), loose.error[origin])  # type: ignore[call-arg]
        choices = circuit.kind[circuit.owners()] == MAX
        circuit.weight[choices] -= node_values(circuit, False)[circuit.child[choices]]
        return circuit


def _spread(values: ArrayLike, count: int) -> np.ndarray:
    flat = np.array(values).ravel()
    return flat.repeat(count) if len(flat) == 1 else flat.reshape(count)


@kernel
def _compact(loose: Circuit, root: int) -> tuple[np.ndarray, ...]:
    """The arrays up to `support`, and where each slot came from."""
    size = len(loose.kind)
    kind, variable = np.empty(size, np.int8), np.empty(size, np.int32)
    low, high, first = (
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.zeros(size + 1, np.int64),
    )
    child, support = np.empty(len(loose.child), np.int32), np.empty(len(loose.child), np.int32)
    weight, origin = np.empty(len(loose.child)), np.empty(len(loose.child), np.int64)
    weight_bits = weight.view(np.int64)
    renamed = np.full(size, NONE)
    table = np.full(2 * size + 1, NONE)
    stack = np.empty(len(loose.child) + 1, np.int32)
    stack[0], depth, count = root, 1, 0
    while depth:
        node, before = stack[depth - 1], depth
        if renamed[node] != NONE:
            depth -= 1
            continue
        for slot in range(loose.first[node], loose.first[node + 1]):
            if loose.child[slot] != NONE and renamed[loose.child[slot]] == NONE:
                stack[depth] = loose.child[slot]
                depth += 1
        if depth > before:
            continue

        # Write the node at the end. It stays there only if it is new.
        start = stop = first[count]
        digest = np.int64(loose.variable[node]) * 8 + loose.kind[node]
        for slot in range(loose.first[node], loose.first[node + 1]):
            below = NONE if loose.child[slot] == NONE else renamed[loose.child[slot]]
            if loose.kind[node] == PRODUCT and first[below] == first[below + 1]:
                continue
            child[stop], weight[stop], support[stop] = (
                below,
                loose.weight[slot],
                loose.support[slot],
            )
            origin[stop] = slot
            digest = ((digest ^ digest >> 29) + below) * 0x5851F42D4C957F2D + weight_bits[stop]
            stop += 1
        if stop == start + 1 and (loose.kind[node] == SUM or loose.kind[node] == PRODUCT):
            renamed[node] = child[start]
            continue
        kind[count], variable[count] = loose.kind[node], loose.variable[node]
        low[count], high[count], first[count + 1] = loose.low[node], loose.high[node], stop
        place = (digest ^ digest >> 29) % len(table)
        while table[place] != NONE:
            other = table[place]
            shift = first[other] - start
            same = first[other + 1] - stop == shift and kind[other] == kind[count]
            same = same and variable[other] == variable[count]
            same = same and low[other] == low[count] and high[other] == high[count]
            for slot in range(start, stop):
                same = (
                    same
                    and child[slot] == child[slot + shift]
                    and weight[slot] == weight[slot + shift]
                )
                same = same and support[slot] == support[slot + shift]
            if same:
                break
            place = (place + 1) % len(table)
        if table[place] == NONE:
            table[place] = count
            count += 1
        renamed[node] = table[place]
    count = renamed[root] + 1
    slots = first[count]
    nodes = kind[:count], variable[:count], low[:count], high[:count], first[: count + 1]
    return (
        nodes[0],
        nodes[1],
        nodes[2],
        nodes[3],
        nodes[4],
        child[:slots],
        weight[:slots],
        support[:slots],
        origin[:slots],
    )
