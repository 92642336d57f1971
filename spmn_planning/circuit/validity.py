"""Whether a circuit is a valid SPMN."""

from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_planning.circuit.arrays import (
    BRANCH,
    DTYPES,
    LEAF,
    MAX,
    NONE,
    PRODUCT,
    SUM,
    UTILITY,
    Circuit,
)
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.passes import lowest_members, sets_beneath, values_beneath
from spmn_planning.data.schema import Schema


def violations(bundles: Sequence[Bundle], schema: Schema, given: int = 0) -> list[str]:
    """One line for each property that fails, naming a node at which it does.

    A conditional circuit has its first `given` variables in gates only.
    """
    try:
        for bundle in bundles:
            check_arrays(bundle.circuit, schema)
            _check_weights(bundle)
        shares = np.concatenate([bundle.shares for bundle in bundles])
        _require((shares >= 0) & (abs(shares.sum() - 1) < 1e-9), "probabilities do not sum to one")
        _require(len(shares) == 1 or not schema.decisions, "a mixture holds decisions")
    except ValueError as error:
        return [f"not well-formed: {error}"]
    return [
        line for bundle in bundles for line in _broken_properties(bundle.circuit, schema, given)
    ]


def _broken_properties(circuit: Circuit, schema: Schema, given: int) -> list[str]:
    kind, variable = circuit.kind, circuit.variable
    count = len(schema.variables)
    owning = np.flatnonzero(np.isin(kind, (LEAF, UTILITY, MAX, BRANCH)))
    members = variable[owning] + count * (kind[owning] == UTILITY)
    scopes = sets_beneath(circuit, owning, members, count + len(schema.utilities))
    sizes = np.bitwise_count(scopes).sum(axis=1)
    slots = np.flatnonzero(circuit.child != NONE)
    parent, child = circuit.owners()[slots], circuit.child[slots]
    under = kind[parent]

    def nodes_where(flags: Bools) -> Bools:
        return np.bincount(parent[flags], minlength=len(kind)) > 0

    below_itself = (under >= MAX) & _has(scopes, child, variable[parent])
    own_variable = under == BRANCH
    next_decision = lowest_members(scopes & _bits(schema.decisions, scopes.shape[1]))
    decides = next_decision < count
    eldest = circuit.child[circuit.first[parent]]
    failures = {
        "not sum-complete": nodes_where(
            ((under == SUM) | own_variable) & (sizes[child] + own_variable != sizes[parent])
        ),
        "not decomposable: a branch's variable lies beneath it": nodes_where(
            below_itself & own_variable
        ),
        "not decomposable": (kind == PRODUCT)
        & (np.bincount(parent, sizes[child], len(kind)) != sizes),
        "not max-complete": nodes_where(
            (under == MAX) & (scopes[child] != scopes[eldest]).any(axis=1)
        ),
        "not max-unique": nodes_where(below_itself & (under == MAX)),
        "does not respect the order: a variable known before a decision lies beneath it": (
            (kind == MAX) & (lowest_members(scopes) < variable)
        ),
        "does not respect the order: decisions lie side by side": (
            (kind == PRODUCT) & (np.bincount(parent, decides[child], len(kind)) > 1)
        ),
        "clairvoyant: a sum above a decision does not split on an earlier observation": (
            (kind == SUM) & decides & ((variable == NONE) | (variable >= next_decision))
        ),
        "a gate disagrees with the leaves beneath it": _unsound_gates(circuit, schema),
        "does not cover every variable": (
            (np.arange(len(kind)) == len(kind) - 1)
            & (sizes != count - given + len(schema.utilities))
        ),
        "not conditional: it models a variable that is given": lowest_members(scopes) < given,
    }
    return [f"{name} (node {np.argmax(nodes)})" for name, nodes in failures.items() if nodes.any()]


def check_arrays(circuit: Circuit, schema: Schema) -> None:
    """Raise ValueError unless a kernel can safely run over these arrays."""
    _require(
        [a.ndim == 1 and a.dtype == t for a, t in zip(circuit, DTYPES, strict=True)],
        "an array has the wrong type",
    )
    kind, variable, low, high, first, child, weight, support, error = circuit
    _require(
        0 < len(kind) == len(variable) == len(low) == len(high) == len(first) - 1,
        "node arrays differ in length",
    )
    _require(
        first[0] == 0 and first[-1] == len(child) == len(weight) == len(support) == len(error),
        "slot arrays differ in length",
    )
    degree = np.diff(first)
    _require((first >= 0) & (first <= len(child)), "slots are out of range")
    _require(
        (degree >= 0) & (kind >= LEAF) & (kind <= (MAX if schema.decisions else BRANCH)),
        "a node has an unknown kind or size",
    )
    owner = circuit.owners()
    inner = kind[owner] >= SUM
    _require(
        np.where(inner, (child >= 0) & (child < owner), child == NONE),
        "a child does not precede its parent",
    )

    gated = (kind == SUM) & (variable != NONE)
    limit = np.where(kind == UTILITY, len(schema.utilities), len(schema.variables))
    plain = (kind == PRODUCT) | ((kind == SUM) & ~gated)
    _require(
        np.where(plain, variable == NONE, (variable >= 0) & (variable < limit)),
        "a node names no variable",
    )
    discrete = ~plain & (kind != UTILITY)
    named, sizes = variable[discrete], schema.sizes[variable[discrete]]
    _require(
        np.isin(named, schema.decisions) == (kind[discrete] == MAX), "a variable has the wrong role"
    )
    _require(
        degree[discrete] == np.where(gated[discrete], 2, sizes),
        "a node has the wrong number of slots",
    )
    _require(
        (low[discrete] >= 0) & (low[discrete] <= high[discrete]) & (high[discrete] < sizes),
        "a gate is out of range",
    )
    _require(degree[kind == UTILITY] == 1, "a utility node has the wrong number of slots")

    _require(degree[kind == SUM] > 0, "a sum has no children")
    _require(support >= 0, "a count is negative")
    _require(
        np.bincount(owner, support, len(kind))[kind == MAX] > 0, "a decision has no tried choice"
    )


def _check_weights(bundle: Bundle) -> None:
    circuit, weights, shares = bundle
    _require(
        weights.dtype == shares.dtype == float
        and weights.shape == (len(circuit.child), *shares.shape),
        "an array has the wrong type",
    )
    _require(np.isfinite(weights), "a weight is not a number")
    kind = circuit.kind[circuit.owners()]
    _require(len(shares) == 1 or SUM not in kind, "a bundle of several lanes holds a sum")
    mixing = np.isin(kind, (LEAF, SUM, BRANCH))
    starts = np.flatnonzero(np.diff(circuit.owners()[mixing], prepend=NONE))
    _require(weights[mixing] >= 0, "a probability is negative")
    totals = np.add.reduceat(weights[mixing], starts) if len(starts) else np.ones(1)
    _require(np.abs(totals - 1) < 1e-9, "probabilities do not sum to one")
    _require(weights[kind == PRODUCT] == 1, "a product has weights")


def _require(condition: object, complaint: str) -> None:
    if not np.all(condition):  # type: ignore[call-overload]
        raise ValueError(complaint)


def _unsound_gates(circuit: Circuit, schema: Schema) -> Bools:
    gates = np.flatnonzero((circuit.kind == SUM) & (circuit.variable != NONE))
    unsound = np.zeros(len(circuit.kind), bool)
    if not len(gates):
        return unsound
    possible = values_beneath(circuit, schema.first_slot, circuit.weight > 0)
    for code in range(int(schema.sizes[circuit.variable[gates]].max(initial=0))):
        gates = gates[code < schema.sizes[circuit.variable[gates]]]
        inside = (circuit.low[gates] <= code) & (code <= circuit.high[gates])
        wrong_side = circuit.child[circuit.first[gates] + inside]
        unsound[gates] |= _has(
            possible, wrong_side, schema.first_slot[circuit.variable[gates]] + code
        )
    return unsound


def _has(sets: Ints, nodes: Ints, members: Ints) -> Bools:
    return (sets[nodes, members >> 6] >> (members & 63).astype(np.uint64) & np.uint64(1)).astype(
        bool
    )


def _bits(members: tuple[int, ...], words: int) -> Ints:
    return np.packbits(np.isin(np.arange(64 * words), members), bitorder="little").view(np.uint64)
