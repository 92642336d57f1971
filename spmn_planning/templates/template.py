"""The template: a conditional circuit for one step.

Its root is a product of *trees* of gated sums, which test only what is given: the state, the
action, and what follows from them. Given those, each tree is one leaf or one utility node, so the
whole is a valid product of distributions.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, NONE, SUM, Circuit
from spmn_planning.circuit.passes import sets_beneath
from spmn_planning.data.schema import Schema, Utility
from spmn_planning.data.variable import Variable
from spmn_planning.templates.actions import ActionPart
from spmn_planning.templates.memory import Register
from spmn_planning.templates.trends import Trend

GOES_ON, LOGGED = "(goes on)", "(logged action)"


class Block(NamedTuple):
    """State variables whose next values are drawn together."""

    members: tuple[int, ...]
    values: Ints
    """[joint values, members]. With a trend, what is added to that."""
    trend: int = NONE


@dataclass(frozen=True, eq=False)
class Scope:
    """The variables of a template."""

    observations: tuple[Variable, ...]
    action: Variable
    registers: tuple[Register, ...]
    tallies: tuple[tuple[int, ...], ...]
    blocks: tuple[Block, ...]
    parts: tuple[ActionPart, ...] = ()
    trends: tuple[Trend, ...] = ()

    @functools.cached_property
    def state(self) -> tuple[Variable, ...]:
        return (*self.observations, *(register.variable for register in self.registers))

    @functools.cached_property
    def given(self) -> tuple[Variable, ...]:
        tallies = (
            Variable(f"(tally {number})", tuple(range(len(members) + 1)))
            for number, members in enumerate(self.tallies, 1)
        )
        parts = (each.variable for each in self.parts)
        return (*self.state, self.action, *parts, *map(self._heading, self.trends), *tallies)

    @property
    def first_trend(self) -> int:
        """Its place among what is given."""
        return len(self.state) + 1 + len(self.parts)

    def schema(self, terms: int) -> Schema:
        """What is given, then the trees' own variables in their order, and the reward's terms."""
        blocks = map(self._drawn, self.blocks)
        own = (*blocks, Variable(GOES_ON, (0, 1)), Variable(LOGGED, self.action.labels))
        return Schema((*self.given, *own), tuple(Utility("reward", 0) for _ in range(terms)))

    def inputs(self, states: Ints, actions: Ints) -> Ints:
        """[given, rows], from [state variables, rows]."""
        parts = (each.codes[actions] for each in self.parts)
        plain = np.vstack([states, actions, *parts], dtype=np.int16)
        tallies = (states[list(members)].sum(axis=0) for members in self.tallies)
        return np.vstack(
            [plain, *(each.at(plain) for each in self.trends), *tallies], dtype=np.int16
        )

    def block_codes(self, inputs: Ints, next_states: Ints) -> Ints:
        """[blocks, rows], with NONE for a joint value that a block does not have."""
        codes = np.empty((len(self.blocks), inputs.shape[1]), np.int64)
        for own, (members, values, trend) in zip(codes, self.blocks, strict=True):
            if trend != NONE:
                residuals = next_states[members[0]] - inputs[self.first_trend + trend]
                own[:] = nearest_offsets(values[:, 0], residuals)
            elif len(members) == 1:
                own[:] = next_states[members[0]]
            else:
                own[:] = NONE
                for code, joint in enumerate(values):
                    own[(next_states[list(members)] == joint[:, None]).all(axis=0)] = code
        return codes

    def _heading(self, trend: Trend) -> Variable:
        return Variable(f"(trend of {self.state[trend.member].name})", tuple(range(trend.size)))

    def _drawn(self, block: Block) -> Variable:
        members, values, trend = block
        name = "next " + ", ".join(self.state[each].name for each in members)
        if trend != NONE:
            return Variable(name, tuple(f"trend {each:+} steps" for each in values[:, 0].tolist()))
        return Variable(
            name, self.state[members[0]].labels if len(members) == 1 else tuple(range(len(values)))
        )


class Posterior(NamedTuple):
    """How sure a template is, for updates."""

    strengths: Floats
    """For each node, the steps' worth of belief behind its weights."""
    gram: Floats
    """For each two terms of the reward, the steps on which both were earned."""


class Trees(NamedTuple):
    """One entry for each of a template's trees, on the last axis."""

    blocks: np.ndarray
    goes_on: np.ndarray
    logged: np.ndarray
    """The action that the log takes."""
    terms: np.ndarray
    """Of the reward."""

    @classmethod
    def split(cls, entries: np.ndarray, blocks: int) -> "Trees":
        own, goes_on, logged, terms = np.split(entries, blocks + np.arange(3), axis=-1)
        return cls(own, goes_on[..., 0], logged[..., 0], terms)


@dataclass(frozen=True, eq=False)
class Template:
    """A leaf's `support` is 0 for a value that it rules out, and otherwise 1 more than its rows."""

    scope: Scope
    circuit: Circuit

    @functools.cached_property
    def all_roots(self) -> Ints:
        return self.circuit.child[self.circuit.first[-2] :]

    @functools.cached_property
    def roots(self) -> Trees:
        return Trees.split(self.all_roots, len(self.scope.blocks))

    @functools.cached_property
    def schema(self) -> Schema:
        return self.scope.schema(len(self.roots.terms))

    @functools.cached_property
    def chances(self) -> Floats:
        """For each slot of a leaf, its chance among the values that the leaf does not rule out."""
        circuit = self.circuit
        owners = self.circuit.owners()
        weights = circuit.weight * ((circuit.kind[owners] == LEAF) & (circuit.support > 0))
        return weights / np.maximum(np.bincount(owners, weights)[owners], 1e-300)

    @functools.cached_property
    def rows_behind(self) -> Floats:
        """For each leaf, the steps that it was learned from."""
        return np.bincount(self.circuit.owners(), np.maximum(self.circuit.support - 1, 0))

    def chance_of(self, leaves: Ints, values: Any) -> Floats:
        return self.chances[self.circuit.first[leaves] + values]

    def leaves(self, states: Ints, actions: Ints) -> Trees:
        """[rows, trees]: the node at which each tree ends. `states` is [variables, rows]."""
        inputs = np.ascontiguousarray(self.scope.inputs(states, actions).T)
        return Trees.split(_walk(self.circuit, self.all_roots, inputs), len(self.scope.blocks))

    def fewest_rows(self, leaves: Trees) -> Floats:
        """For each row, the steps behind the thinnest leaf that bears on it."""
        ending = self.rows_behind[leaves.goes_on]
        thinnest = np.minimum(ending, self.rows_behind[leaves.blocks].min(axis=1))
        return np.where(self.chance_of(leaves.goes_on, 1) > 0, thinnest, ending)

    def rewards(self, leaves: Trees) -> Floats:
        return self.circuit.weight[self.circuit.first[leaves.terms]].sum(axis=1)

    def asked(self) -> Trees:
        """[given, trees]: what each tree asks about."""
        circuit = self.circuit
        given = len(self.scope.given)
        gates = np.flatnonzero(circuit.kind == SUM)
        sets = sets_beneath(circuit, gates, circuit.variable[gates], given)[self.all_roots]
        asks: Bools = np.unpackbits(sets.view(np.uint8), 1, given, bitorder="little") > 0
        return Trees.split(asks.T, len(self.scope.blocks))

    def dependencies(self) -> dict[str, list[str]]:
        """For each variable of the next step and the reward, what its trees ask about."""
        scope = self.scope
        asks = self.asked()
        names = [each.name for each in scope.given[: len(scope.given) - len(scope.tallies)]] + [
            f"how many of ({', '.join(scope.state[each].name for each in members)})"
            for members in scope.tallies
        ]
        targets = [*self.schema.names[len(scope.given) :], "reward"]
        rows: Any = [*asks.blocks.T, asks.goes_on, asks.logged, asks.terms.any(axis=1)]
        for row, block in zip(rows, scope.blocks, strict=False):
            terms = () if block.trend == NONE else scope.trends[block.trend].terms
            row[[factor.variable for _, factors in terms for factor in factors]] = True
        return {
            target: [names[each] for each in np.flatnonzero(row)]
            for target, row in zip(targets, rows, strict=True)
        }


def nearest_offsets(offsets: Ints, residuals: Ints) -> Ints:
    return (offsets[:-1] / 2 + offsets[1:] / 2).searchsorted(residuals)


@kernel
def _walk(circuit: Circuit, roots: Ints, rows: Ints) -> Ints:
    kind, variable, low, high, first, child = circuit[:6]
    leaves = np.empty((len(rows), len(roots)), np.int32)
    for row in range(len(rows)):
        for tree in range(len(roots)):
            node = np.uint64(roots[tree])
            while kind[node] == SUM:
                holds = low[node] <= rows[row, np.uint64(variable[node])] <= high[node]
                node = np.uint64(child[np.uint64(first[node] + 1 - holds)])
            leaves[row, tree] = node
    return leaves
