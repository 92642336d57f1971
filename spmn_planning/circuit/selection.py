"""Junction trees as circuits, in which a row selects one slot for each variable.

A lane's log-likelihood is then a sum over the selected slots. It is held as that of a *usual*
row, plus a difference for each slot that is not the usual one.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets, ranges
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import BRANCH, LEAF, NONE, PRODUCT, Circuit

_ROWS_AT_ONCE = 64


class Selection(NamedTuple):
    """The unusual slots of some rows. Slot `slots + v` stands for a missing variable v."""

    starts: Ints
    slots: Ints
    is_selective: Bools
    """False for a row that lacks the variable of a branch. It needs the general pass."""


class _Tree(NamedTuple):
    """Each variable's node follows from the slot that its parent selects."""

    order: Ints
    """The variables, parents first."""
    parent: Ints
    """A root's parent is the number of variables, and has one slot."""
    first_link: Ints
    links: Ints
    """For each variable and each slot of its parent: where the node's slots start among its own."""
    first_slot: Ints
    slots: Ints
    """The circuit's slots by variable, each variable's followed by the one for a missing value."""


class Selector:
    def __init__(self, circuit: Circuit, tree: _Tree, usual_row: Ints) -> None:
        self.circuit, self._tree = circuit, tree
        count = len(usual_row)
        self.variable = np.append(circuit.variable[circuit.owners()], np.arange(count))
        """Of each slot, and NONE for those of products."""
        self.usual = np.full(count, NONE)
        slots = self.select(usual_row[:, None]).slots
        self.usual[self.variable[slots]] = slots

    @classmethod
    def of(cls, circuit: Circuit, usual_row: Ints) -> "Selector | None":
        """None unless the valid circuit is a junction tree."""
        tree = _as_tree(circuit, len(usual_row))
        return tree and cls(circuit, tree, usual_row)

    def select(self, codes: Ints) -> Selection:
        """`codes` is [variables, rows]."""
        return Selection(*_select(self._tree, np.ascontiguousarray(codes, np.int16), self.usual))

    def differences(self, log_weights: Floats, log_shares: Floats) -> Floats:
        """[slots + variables + 1, lanes]. The last row is the usual row's log-probability."""
        usual = log_weights[self.usual]
        table = np.zeros((len(self.variable) + 1, len(log_shares)), log_weights.dtype)
        table[: len(log_weights)] = log_weights
        table[:-1] -= usual[self.variable]
        table[-1] = usual.sum(axis=0) + log_shares
        return table


def _as_tree(circuit: Circuit, count: int) -> _Tree | None:
    kind, first, owners = circuit.kind, circuit.first, circuit.owners()
    if not np.isin(kind, (LEAF, PRODUCT, BRANCH)).all():
        return None
    variable = np.append(circuit.variable[owners], np.arange(count))
    slots = np.argsort(variable, kind="stable")[np.count_nonzero(variable == NONE) :]
    first_slot = offsets(np.bincount(variable[slots]))
    place = np.zeros(len(variable) + 1, np.int64)
    place[slots] = np.arange(len(slots)) - first_slot[variable[slots]]

    # The nodes that each branch's slot leads to, through a product or not. The root comes last.
    sources = np.append(np.flatnonzero(kind[owners] == BRANCH), len(variable))
    below = np.append(circuit.child[sources[:-1]], len(kind) - 1)
    fans = np.where(kind[below] == PRODUCT, np.diff(first)[below], 1)
    factor = ranges(first[below], fans)
    sources, below = sources.repeat(fans), below.repeat(fans)
    nodes = np.where(kind[below] == PRODUCT, circuit.child[factor], below)
    reached, origin = circuit.variable[nodes], np.append(variable, count)[sources]
    parent = np.full(count, count)
    parent[reached] = origin
    if (reached == NONE).any() or (parent[reached] != origin).any():
        return None
    first_link = offsets(np.append(np.diff(first_slot), 1)[parent])
    links = np.zeros(first_link[-1], np.int32)
    links[first_link[reached] + place[sources]] = place[first[nodes]]
    last_node = np.zeros(count, np.int64)
    np.maximum.at(last_node, reached, nodes)
    return _Tree(np.argsort(-last_node), parent, first_link, links, first_slot, slots.astype("u4"))


@kernel
def _select(tree: _Tree, codes: Ints, usual: Ints) -> tuple[Ints, Ints, Bools]:
    (variables, rows), u = codes.shape, np.uint64
    starts, slots = np.zeros(rows + 1, np.int64), np.empty(codes.size + 1, np.uint32)
    is_selective, has_children = np.ones(rows, np.bool_), np.zeros(variables + 1, np.bool_)
    for parent in tree.parent:
        has_children[parent] = True
    places = np.zeros((variables + 1, _ROWS_AT_ONCE), np.uint32)
    unusual, end = np.empty((_ROWS_AT_ONCE, variables), np.uint32), 0
    found = np.empty(_ROWS_AT_ONCE, np.uint32)
    order, parents, first_link, links, first_slot, own = tree
    for top in range(0, rows, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, rows - top)
        for row in range(count):
            found[row] = 0
        for index in range(variables):
            variable = u(order[index])
            parent, link, common = u(parents[variable]), first_link[variable], usual[variable]
            start, stop = first_slot[variable], first_slot[variable + u(1)]
            for row in range(count):
                code = codes[variable, u(top + row)]
                place = links[u(link + places[parent, row])] + code
                if code < 0:
                    place = stop - start - 1
                    is_selective[top + row] &= not has_children[variable]
                places[variable, row] = place
                slot, length = own[u(start + place)], found[row]
                unusual[row, length] = slot
                found[row] = length + (slot != common)
        for row in range(count):
            for index in range(found[row]):
                slots[u(end + index)] = unusual[row, index]
            end += found[row]
            starts[top + row + 1] = end
    return starts, slots[:end], is_selective
