"""A network as a sum over bundles: circuits of one shape, held side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, offsets
from spmn_planning.circuit.arrays import DTYPES, MAX, NONE, SUM, Circuit


class Bundle(NamedTuple):
    """Children of a network's root that differ only in their weights. Each is one *lane*.

    A pass visits each node once for all lanes, so its inner loops vectorise.
    """

    circuit: Circuit
    """The first lane."""
    weights: Floats
    """[slots, lanes]"""
    shares: Floats
    """Each lane's weight at the root."""

    @classmethod
    def of(cls, circuit: Circuit) -> "Bundle":
        return cls(circuit, circuit.weight[:, None], np.ones(1))

    @classmethod
    def in_shape_of(cls, circuit: Circuit, weights: Floats, shares: Floats) -> "Bundle":
        return cls(circuit._replace(weight=weights[:, 0].copy()), weights, shares)

    @property
    def nodes(self) -> int:
        return len(self.circuit.kind) * len(self.shares)

    @property
    def edges(self) -> int:
        """A group of choices counts as one edge."""
        owners, child = self.circuit.owners(), self.circuit.child
        chosen = self.circuit.kind[owners] == MAX
        branches = np.unique(owners[chosen] * len(self.circuit.kind) + child[chosen])
        return (int(np.count_nonzero(child[~chosen] != NONE)) + len(branches)) * len(self.shares)


def lane_count(bundles: Sequence[Bundle]) -> int:
    return sum(len(bundle.shares) for bundle in bundles)


def node_count(bundles: Sequence[Bundle]) -> int:
    return sum(bundle.nodes for bundle in bundles) + (lane_count(bundles) > 1)


def flatten(bundles: Sequence[Bundle]) -> Circuit:
    """The same network as one circuit, with every lane written out."""
    if lane_count(bundles) == 1:
        return bundles[0].circuit
    parts, roots, start = [], [], 0
    for circuit, weights, shares in bundles:
        lanes, size = len(shares), len(circuit.kind)
        starts = start + size * np.arange(lanes)
        child = np.where(circuit.child == NONE, NONE, circuit.child + starts[:, None])
        tiled = Circuit(*(np.tile(each, lanes) for each in _by_degree(circuit)))
        parts.append(tiled._replace(child=child.ravel(), weight=weights.T.ravel()))
        roots.append(starts + size - 1)
        start += size * lanes
    children, shares = np.concatenate(roots), np.concatenate([each.shares for each in bundles])
    ones = np.ones(len(children))
    root = ([SUM], [NONE], [0], [0], [len(children)], children, shares, ones, 0 * ones)
    whole = Circuit(
        *(
            np.concatenate(arrays).astype(dtype)
            for *arrays, dtype in zip(*parts, root, DTYPES, strict=True)
        )
    )
    return whole._replace(first=offsets(whole.first))


def with_weights(bundles: Sequence[Bundle], flat: Circuit) -> tuple[Bundle, ...]:
    """The inverse of `flatten`, for a circuit whose weights have since changed."""
    if lane_count(bundles) == 1:
        return (Bundle.of(flat),)
    weights = np.split(flat.weight, np.cumsum([each.weights.size for each in bundles]))
    shares = np.split(
        weights.pop(), np.cumsum([len(each.shares) for each in bundles[:-1]], dtype=int)
    )
    return tuple(
        Bundle.in_shape_of(bundle.circuit, own.reshape(len(share), -1).T.copy(), share)
        for bundle, own, share in zip(bundles, weights, shares, strict=True)
    )


def _by_degree(circuit: Circuit) -> Circuit:
    return circuit._replace(first=np.diff(circuit.first))
