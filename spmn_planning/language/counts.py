"""A context tree with modified Kneser-Ney counts.

Each node is a sum of two children: its own discounted counts, and its parent's distribution.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_common.kernels import kernel

ABSENT = -1
"""A feature of a context that ends the walk, as one from before the sentence does."""


class CountTree(NamedTuple):
    """Node 0 is the root. Children and entries are sorted within each node."""

    first_child: Ints
    feature: Ints
    """The value that leads to each node."""
    backoff: Floats
    first_entry: Ints
    target: Ints
    chance: Floats

    def check(self) -> None:
        """Raise ValueError unless the kernel can safely run over these arrays."""
        nodes = len(self.feature)
        for array, kind in zip(self, _TYPES, strict=True):
            if array.dtype != kind or array.ndim != 1:
                raise ValueError("an array has the wrong type")
        for first, end in ((self.first_child, nodes), (self.first_entry, len(self.target))):
            if (
                len(first) != nodes + 1
                or first[0] < 0
                or first[-1] != end
                or (np.diff(first) < 0).any()
            ):
                raise ValueError("a tree's nodes are out of range")
        if not nodes or len(self.backoff) != nodes or len(self.chance) != len(self.target):
            raise ValueError("a tree's arrays differ in length")
        owners = np.arange(nodes).repeat(np.diff(self.first_entry))
        totals = self.backoff + np.bincount(owners, self.chance, nodes)
        if (
            not (np.abs(totals - 1) < 1e-4).all()
            or self.backoff.min() <= 0
            or (self.chance < 0).any()
        ):
            raise ValueError("probabilities do not sum to one")


_TYPES = (np.int32, np.int32, np.float32, np.int32, np.int32, np.float32)


def count_tree(features: Ints, targets: Ints, skipped: int = 0) -> CountTree:
    """`features` is [rows, depth], the most telling first. `skipped` levels hold no counts."""
    width = int(max(features.max(initial=0), targets.max())) + 1
    rows, node = np.arange(len(targets)), np.zeros(len(targets), np.int64)
    parents, values, keys, counts = (
        [np.zeros(0, np.int64)],
        [np.zeros(1, np.int64)],
        [],
        list[Ints](),
    )
    above = np.zeros(0, np.int64)
    for depth in range(features.shape[1] + 1):
        distinct, entry = np.unique(node * width + targets[rows], return_inverse=True)
        # A shorter context counts each longer one that led to the target once, not each row.
        if depth:
            shorter = np.empty(len(distinct), np.int64)
            shorter[entry] = above
            counts[-1] += np.bincount(shorter, minlength=len(counts[-1]))
        goes_on = features[rows, depth] != ABSENT if depth < features.shape[1] else rows < 0
        keys.append(distinct)
        counts.append(np.bincount(entry[~goes_on], minlength=len(distinct)))
        if not goes_on.any():
            break
        rows, above = rows[goes_on], entry[goes_on]
        children, node = np.unique(
            node[goes_on] * width + features[rows, depth], return_inverse=True
        )
        node += sum(map(len, values))
        parents.append(children // width)
        values.append(children % width)

    nodes = sum(map(len, values))
    owner, target = np.divmod(np.concatenate(keys[skipped:]), width)
    count = np.concatenate(counts[skipped:])
    kept = count - np.concatenate([_discounts(each) for each in counts[skipped:]])
    chance = kept / np.bincount(owner, count)[owner]
    arrays = (
        1 + offsets(np.bincount(np.concatenate(parents), minlength=nodes)),
        np.concatenate(values),
        1 - np.bincount(owner, chance, nodes),
        offsets(np.bincount(owner, minlength=nodes)),
        target,
        chance,
    )
    return CountTree._make(array.astype(kind) for array, kind in zip(arrays, _TYPES, strict=True))


def _discounts(counts: Ints) -> Floats:
    """Chen and Goodman's, for counts of one, two, and three or more."""
    times, ranks = np.bincount(np.minimum(counts, 5), minlength=6)[1:5] + 1e-3, np.arange(1, 4)
    found = ranks - (ranks + 1) * times[0] / (times[0] + 2 * times[1]) * times[1:] / times[:-1]
    return np.clip(found, 0.1, ranks - 0.02)[np.minimum(counts, 3) - 1]


@kernel
def walk(tree: CountTree, features: Ints, targets: Ints, base: Floats) -> tuple[Floats, Ints]:
    """Each target's probability, backing off to `base`, and the last node with its depth."""
    chances, reached = base.copy(), np.zeros((len(targets), 2), np.int32)
    # Level by level, so that the rows' reads from memory overlap.
    for depth in range(features.shape[1] + 1):
        for row in range(len(targets)):
            node = reached[row, 0]
            if depth:
                if reached[row, 1] < depth - 1:
                    continue
                node = _find(
                    tree.feature,
                    tree.first_child[node],
                    tree.first_child[node + 1],
                    features[row, depth - 1],
                )
                if node < 0:
                    continue
                reached[row, 0], reached[row, 1] = node, depth
            entry = _find(
                tree.target, tree.first_entry[node], tree.first_entry[node + 1], targets[row]
            )
            chances[row] = chances[row] * tree.backoff[node] + (
                tree.chance[entry] if entry >= 0 else 0.0
            )
    return chances, reached


@kernel
def _find(values: Ints, start: int, stop: int, wanted: int) -> int:
    size, at = np.int64(stop - start), np.int64(start)
    if size <= 0:
        return -1
    while size > 1:
        half = size >> 1
        at += half * (values[np.uint64(at + half)] <= wanted)
        size -= half
    return int(at) if values[np.uint64(at)] == wanted else -1
