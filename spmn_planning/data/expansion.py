"""Several numbers for each case, as sums of table entries, products and trees over its codes."""

from typing import NamedTuple, Self

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel

LEAF = ITS_LINE = -1
INPUT, LOW, HIGH, YES = range(4)
"""The columns of a tree's nodes. A node's children are `YES` and the one after it."""
_WHOLE = ("first_slot", "pairs", "roots", "nodes")


class Expansion(NamedTuple):
    """Each input has a *slot* for being unknown, and then one for each of its codes."""

    first_slot: Ints
    """[inputs + 1]"""
    constant: Floats
    """[outputs]"""
    entries: Floats
    """[slots, outputs]"""
    lines: Floats
    """[slots]: the number that stands for it in a product."""
    pairs: Ints
    """[products, 3]: their inputs, and `ITS_LINE` or the code at which the first counts as 1."""
    pair_amounts: Floats
    """[products, outputs]"""
    roots: Ints
    """[trees, 2]: each one's first node, and its output."""
    nodes: Ints
    """[nodes, 4]"""
    leaves: Floats
    """[nodes]"""

    def __call__(self, codes: Ints) -> Floats:
        """[rows, outputs], from [inputs, rows]."""
        return _expand(np.ascontiguousarray(codes, np.int16), *self)

    def flat(self) -> tuple[tuple[float, ...], ...]:
        return tuple(tuple(each.ravel().tolist()) for each in self)

    @classmethod
    def from_flat(cls, flat: tuple[tuple[float, ...], ...], sizes: Ints, outputs: int) -> Self:
        """Raises ValueError unless the kernel can safely run on inputs of these sizes."""
        slots = int(sizes.sum()) + len(sizes)
        shapes = [(len(sizes) + 1,), (outputs,), (slots, outputs), (slots,), (-1, 3), (-1, outputs)]
        shapes += [(-1, 2), (-1, 4), (-1,)]
        kinds = [np.int64 if name in _WHOLE else float for name in cls._fields]
        own = cls(
            *(
                np.asarray_chkfinite(each).astype(kind).reshape(shape)
                for each, kind, shape in zip(flat, kinds, shapes, strict=True)
            )
        )
        inputs, yes = own.nodes[:, INPUT], own.nodes[:, YES]
        is_inner = inputs != LEAF

        def are_below(numbers: Ints, limit: int) -> bool:
            return bool(((numbers >= 0) & (numbers < limit)).all())

        if not (
            own.first_slot[0] == 0
            and np.array_equal(np.diff(own.first_slot), sizes + 1)
            and (len(own.pairs), len(own.nodes)) == (len(own.pair_amounts), len(own.leaves))
            and are_below(np.append(own.pairs[:, :2], inputs[is_inner]), len(sizes))
            and are_below(own.roots[:, 0], len(yes))
            and are_below(own.roots[:, 1], outputs)
            and ((yes > np.arange(len(yes))) & (yes < len(yes) - 1))[is_inner].all()
        ):
            raise ValueError("its score does not fit its variables")
        return own


@kernel
def _expand(
    codes: Ints,
    first_slot: Ints,
    constant: Floats,
    entries: Floats,
    lines: Floats,
    pairs: Ints,
    pair_amounts: Floats,
    roots: Ints,
    nodes: Ints,
    leaves: Floats,
) -> Floats:
    outputs = len(constant)
    sums = np.empty((codes.shape[1], outputs))
    own = np.empty(len(codes), np.int64)
    for row in range(len(sums)):
        for output in range(outputs):
            sums[row, output] = constant[output]
        for index in range(len(codes)):
            own[index] = first_slot[index] + codes[index, row] + 1
            for output in range(outputs):
                sums[row, output] += entries[own[index], output]
        for pair in range(len(pairs)):
            first, code = pairs[pair, 0], pairs[pair, 2]
            factor = lines[own[first]] if code == ITS_LINE else 1.0 * (codes[first, row] == code)
            product = factor * lines[own[pairs[pair, 1]]]
            for output in range(outputs):
                sums[row, output] += product * pair_amounts[pair, output]
        for tree in range(len(roots)):
            node = roots[tree, 0]
            while nodes[node, INPUT] != LEAF:
                code = codes[nodes[node, INPUT], row]
                node = nodes[node, YES] + ((code < nodes[node, LOW]) | (code > nodes[node, HIGH]))
            sums[row, roots[tree, 1]] += leaves[node]
    return sums
