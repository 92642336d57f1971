"""The template: a conditional circuit for one step.

Its root is a product of *trees* of gated sums, which test only what is given: the state, the
action, and tallies of flags. Given those, each tree is one leaf or one utility node, so the whole
is a valid product of distributions.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, NONE, SUM, Circuit
from spmn_planning.circuit.passes import sets_beneath
from spmn_planning.data.schema import Schema, Utility, Variable
from spmn_planning.recurrent.memory import Register

GOES_ON, LOGGED = "(goes on)", "(logged action)"


class Block(NamedTuple):
    """State variables whose next values are drawn together."""

    members: tuple[int, ...]
    values: Ints
    """[joint values, members]"""


@dataclass(frozen=True, eq=False)
class Frame:
    """The variables of a template."""

    observations: tuple[Variable, ...]
    action: Variable
    registers: tuple[Register, ...]
    tallies: tuple[tuple[int, ...], ...]
    blocks: tuple[Block, ...]

    @functools.cached_property
    def state(self) -> tuple[Variable, ...]:
        return (*self.observations, *(register.variable for register in self.registers))

    @functools.cached_property
    def given(self) -> tuple[Variable, ...]:
        tallies = (
            Variable(f"(tally {number})", tuple(range(len(members) + 1)))
            for number, members in enumerate(self.tallies, 1)
        )
        return (*self.state, self.action, *tallies)

    def schema(self, terms: int) -> Schema:
        """What is given, then the trees' own variables in their order, and the reward's terms."""
        blocks = (
            Variable(
                "next " + ", ".join(self.state[each].name for each in members),
                tuple(range(len(values))),
            )
            if len(members) > 1
            else Variable(f"next {self.state[members[0]].name}", self.state[members[0]].labels)
            for members, values in self.blocks
        )
        own = (*blocks, Variable(GOES_ON, (0, 1)), Variable(LOGGED, self.action.labels))
        return Schema((*self.given, *own), tuple(Utility("reward", 0) for _ in range(terms)))

    def inputs(self, states: Ints, actions: Ints | int) -> Ints:
        """[rows, given], from [rows, state variables]."""
        rows = _with_tallies(np.ascontiguousarray(states, np.int16), *self._tally_members)
        rows[:, len(self.state)] = actions
        return rows

    @functools.cached_property
    def _tally_members(self) -> tuple[Ints, Ints]:
        members = np.array([each for own in self.tallies for each in own], np.int64)
        return offsets([len(own) for own in self.tallies]), members

    def block_codes(self, states: Ints) -> Ints:
        """[rows, blocks], with NONE for a joint value that a block does not have."""
        codes = np.empty((len(states), len(self.blocks)), np.int64)
        for column, (members, values) in enumerate(self.blocks):
            if len(members) == 1:
                codes[:, column] = states[:, members[0]]
                continue
            is_equal = np.ones((len(states), len(values)), bool)
            for member, own in zip(members, values.T, strict=True):
                is_equal &= states[:, member, None] == own
            codes[:, column] = np.where(is_equal.any(axis=1), is_equal.argmax(axis=1), NONE)
        return codes

    def states_of(self, block_codes: Ints) -> Ints:
        states = np.empty((len(block_codes), len(self.state)), np.int16)
        for (members, values), codes in zip(self.blocks, block_codes.T, strict=True):
            states[:, members] = values[codes]
        return states


class Options(NamedTuple):
    """Where each tree ends in some states, under every action."""

    usual: Ints
    """[states, trees], for an action that no gate on the way asks about."""
    exceptions: Ints
    """One row for each exception to that, by state: the state, the action, the tree and its end."""


@dataclass(frozen=True, eq=False)
class Template:
    """A leaf's `support` is 0 for a value that it rules out, and otherwise 1 more than its rows."""

    frame: Frame
    circuit: Circuit

    @functools.cached_property
    def roots(self) -> Ints:
        """One tree per block, then for going on, the logged action, and each term."""
        return self.circuit.child[self.circuit.first[-2] :]

    @functools.cached_property
    def schema(self) -> Schema:
        return self.frame.schema(len(self.roots) - len(self.frame.blocks) - 2)

    @functools.cached_property
    def chances(self) -> sparse.csr_array:
        """[nodes, values]: each leaf's distribution over the values that it does not rule out."""
        circuit, owners = self.circuit, self.circuit.owners()
        slots = np.flatnonzero((circuit.kind[owners] == LEAF) & (circuit.support > 0))
        nodes, weights = owners[slots], circuit.weight[slots]
        entries = (
            weights / np.bincount(nodes, weights)[nodes],
            (nodes, slots - circuit.first[nodes]),
        )
        return sparse.csr_array(entries, (len(circuit.kind), self.schema.sizes.max()))

    @functools.cached_property
    def rows_behind(self) -> Floats:
        """For each leaf, the steps that it was learned from."""
        return np.bincount(self.circuit.owners(), np.maximum(self.circuit.support - 1, 0))

    def ends(self, states: Ints, actions: Ints) -> Ints:
        """[rows, trees]: the node at which each tree ends."""
        return _walk(self.circuit, self.roots, self.frame.inputs(states, actions), NONE)[0]

    def options(self, states: Ints) -> Options:
        inputs = self.frame.inputs(states, NONE)
        return Options(*_walk(self.circuit, self.roots, inputs, len(self.frame.state)))

    def fewest_rows(self, ends: Ints) -> Floats:
        """For each row of `ends`, the steps behind the thinnest leaf that bears on it."""
        blocks = len(self.frame.blocks)
        rows = self.rows_behind[ends[:, : blocks + 1]]
        return np.where(self.chance_of_going_on(ends[:, blocks]) > 0, rows.min(axis=1), rows[:, -1])

    def asked(self) -> Bools:
        """[trees, given]: what each tree asks about."""
        circuit, given = self.circuit, len(self.frame.given)
        gates = np.flatnonzero(circuit.kind == SUM)
        sets = sets_beneath(circuit, gates, circuit.variable[gates], given)[self.roots]
        return np.unpackbits(sets.view(np.uint8), axis=1, bitorder="little")[:, :given] > 0

    def rewards(self, ends: Ints) -> Floats:
        return self.circuit.weight[self.circuit.first[ends[:, len(self.frame.blocks) + 2 :]]].sum(
            axis=1
        )

    def chance_of_going_on(self, leaves: Ints) -> Floats:
        return self._going_on[leaves]

    def is_logged(self, options: Options) -> Bools:
        """[states, actions]: False where the data shows that an action is not taken."""
        first = self.circuit.first[options.usual[:, len(self.frame.blocks) + 1]]
        return self.circuit.support[first[:, None] + np.arange(len(self.frame.action.labels))] > 0

    def dependencies(self) -> dict[str, list[str]]:
        """For each variable of the next step and the reward, what its trees ask about."""
        frame, asks = self.frame, self.asked()
        names = [each.name for each in (*frame.state, frame.action)] + [
            f"how many of ({', '.join(frame.state[each].name for each in members)})"
            for members in frame.tallies
        ]
        targets = self.schema.names[len(frame.given) :]
        found = dict(zip(targets, asks, strict=False)) | {
            "reward": asks[len(targets) :].any(axis=0)
        }
        return {
            target: [names[each] for each in np.flatnonzero(row)] for target, row in found.items()
        }

    @functools.cached_property
    def _going_on(self) -> Floats:
        return self.chances[:, [1]].toarray()[:, 0]


@kernel
def _with_tallies(states: Ints, first: Ints, members: Ints) -> Ints:
    """The state, a column for the action, and the tallies."""
    width = states.shape[1]
    rows = np.zeros((len(states), width + len(first)), np.int16)
    for row in range(len(states)):
        for column in range(width):
            rows[row, column] = states[row, column]
        for tally in range(len(first) - 1):
            for at in range(first[tally], first[tally + 1]):
                rows[row, width + 1 + tally] += states[row, members[at]]
    return rows


@kernel
def _walk(circuit: Circuit, roots: Ints, rows: Ints, open_input: int) -> tuple[Ints, Ints]:
    """Gates on the open input must test for one value. Each starts an exception to the walk."""
    kind, variable, low, high, first, child = circuit[:6]
    ends, u = np.empty((len(rows), len(roots)), np.int32), np.uint64
    exceptions, count = np.empty((64, 4), np.int32), 0
    for row in range(len(rows)):
        for tree in range(len(roots)):
            node = u(roots[tree])
            while kind[node] == SUM:
                code = rows[row, u(variable[node])]
                if variable[node] == open_input:
                    end = u(child[first[node]])
                    while kind[end] == SUM:
                        own = low[node] if variable[end] == open_input else rows[row, variable[end]]
                        end = u(child[u(first[end] + 1 - (low[end] <= own <= high[end]))])
                    if count == len(exceptions):
                        exceptions = np.concatenate((exceptions, exceptions))
                    exceptions[count, 0], exceptions[count, 1] = row, low[node]
                    exceptions[count, 2], exceptions[count, 3] = tree, end
                    count += 1
                node = u(child[u(first[node] + 1 - (low[node] <= code <= high[node]))])
            ends[row, tree] = node
    return ends, exceptions[:count]
