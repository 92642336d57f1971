"""Following a network from one decision to the next, so that an episode keeps its place."""

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import MAX, NONE, PRODUCT, Circuit
from spmn_planning.circuit.passes import lowest_members, node_values, sets_beneath, values_beneath
from spmn_planning.data.schema import Schema

UNTRIED = -1e300
"""The score of a choice that the data never made: below all others, yet above an illegal one."""
ALL_LEGAL = np.zeros((0, 0), bool)
"""In place of masks, for a kernel."""

_KIND, _VARIABLE, _LOW, _HIGH, _YES, _NO, _LIKELIER, _UNSEEN = range(8)
_RECENT_ROWS = 1 << 13
_SCATTER = 0x5851F42D4C957F2D


class Routes:
    """The part of a valid network that leads to its decisions.

    A *place* is a node of that part, and an episode starts at place 0. A *context* is one of the
    max nodes of a stage.
    """

    def __init__(self, circuit: Circuit, schema: Schema) -> None:
        kind, first = circuit.kind, circuit.first
        maxes = np.flatnonzero(kind == MAX)
        self.first_decision = lowest_members(
            sets_beneath(circuit, maxes, circuit.variable[maxes], len(schema.variables))
        )
        """For each node, the variable of the first decision at or beneath it."""
        nodes = np.flatnonzero(self.first_decision < len(schema.variables))[::-1]
        place = np.full(len(kind) + 1, NONE, np.int32)
        place[nodes] = np.arange(len(nodes))
        onward = place[circuit.child]
        first_slot, last_slot = first[nodes], first[nodes + 1] - 1

        table = np.zeros((len(nodes), 8), np.int32)
        table[:, :_YES] = np.transpose([each[nodes] for each in circuit[:_YES]])
        table[:, _YES], table[:, _NO] = onward[first_slot], onward[last_slot]
        table[:, _LIKELIER] = circuit.weight[last_slot] > circuit.weight[first_slot]
        table[:, _UNSEEN] = (circuit.support[first_slot] == 0) + 2 * (
            circuit.support[last_slot] == 0
        )
        owners = circuit.owners()
        through = np.flatnonzero((onward != NONE) & (kind[owners] == PRODUCT))
        table[place[owners[through]], _YES] = onward[through]

        values = node_values(circuit, True)
        self.values: list[Floats] = []
        """By stage: the expected utility still to come, for each context and choice."""
        self.tried: list[Bools] = []
        self.next_places: list[Ints] = []
        self.groups: list[Ints] = []
        """Choices with the same entry here share a branch."""
        for decision in schema.decisions:
            contexts, slots, worth = choices_of(circuit, schema, decision, values)
            table[place[contexts], _YES] = np.arange(len(contexts))
            self.values.append(worth)
            self.tried.append(circuit.support[slots] > 0)
            self.next_places.append(onward[slots])
            self.groups.append(circuit.child[slots])
        self._table = table
        self._seen = values_beneath(circuit, schema.first_slot, circuit.support > 0)[nodes]
        self._first_slot = schema.first_slot
        self._first_variable = [
            schema.observations(stage).start for stage in range(len(schema.decisions))
        ]

    def advance(self, stage: int, places: Ints, codes: Ints, columns: Ints) -> tuple[Ints, Bools]:
        """Each episode's context, and whether it met something there that the data never showed.

        `codes` is [variables, episodes], and `columns` picks the stage's observations out of it.
        """
        return _advance(
            self._table,
            self._seen,
            self._first_slot,
            self._first_variable[stage],
            places,
            codes,
            columns,
        )

    def scores(self, stage: int) -> Floats:
        return np.where(self.tried[stage], self.values[stage], UNTRIED)


def choices_of(
    circuit: Circuit, schema: Schema, decision: int, values: Floats
) -> tuple[Ints, Ints, Floats]:
    """A decision's max nodes and, as [nodes, choices], their slots and what each is worth."""
    nodes = np.flatnonzero((circuit.kind == MAX) & (circuit.variable == decision))
    slots = circuit.first[nodes, None] + np.arange(schema.sizes[decision])
    return nodes, slots, circuit.weight[slots] + values[circuit.child[slots]]


def best_group(scores: Floats, groups: Ints) -> Bools:
    """In each row, the choices that share the best one's branch and score."""
    arrays = np.ascontiguousarray(scores, float), np.ascontiguousarray(groups, np.int32)
    return best_legal_group(*arrays, np.arange(len(scores), dtype=np.int32), ALL_LEGAL)


@kernel
def best_legal_group(scores: Floats, groups: Ints, contexts: Ints, legal: Bools) -> Bools:
    """As `best_group`, for each of `contexts` and among its row of `legal`."""
    members = np.zeros((len(contexts), scores.shape[1]), np.bool_)
    for row, context in enumerate(contexts):
        best = -1
        for choice in range(scores.shape[1]):
            members[row, choice] = not len(legal) or legal[row, choice]
            if members[row, choice] and (
                best < 0 or scores[context, choice] > scores[context, best]
            ):
                best = choice
        for choice in range(scores.shape[1]):
            members[row, choice] &= scores[context, choice] == scores[context, best]
            members[row, choice] &= groups[context, choice] == groups[context, best]
    return members


@kernel
def _advance(
    table: Ints,
    seen: Ints,
    first_slot: Ints,
    first_variable: int,
    places: Ints,
    codes: Ints,
    columns: Ints,
) -> tuple[Ints, Bools]:
    contexts = np.empty(len(places), np.int32)
    unseen = np.empty(len(places), np.bool_)
    keys, is_exact = _situations(len(table), first_slot[first_variable:], places, codes, columns)
    # Episodes meet the same few situations, so a recent row with the same key gives the answer.
    recent = np.full(_RECENT_ROWS if is_exact and len(places) > 1 else 1, -1, np.int32)
    for row in range(len(places)):
        entry = (keys[row] * _SCATTER >> 40) & len(recent) - 1
        twin = recent[entry]
        if is_exact and twin >= 0 and keys[twin] == keys[row]:
            contexts[row], unseen[row] = contexts[twin], unseen[twin]
            continue
        recent[entry] = row

        place = before = places[row]
        strange = 0
        while table[place, _KIND] != MAX:
            before, side = place, 0
            if table[place, _KIND] != PRODUCT:
                code = codes[columns[table[place, _VARIABLE] - first_variable], row]
                side = 1 - ((table[place, _LOW] <= code) & (code <= table[place, _HIGH]))
                if code < 0:
                    side = table[place, _LIKELIER]
                strange |= table[place, _UNSEEN] >> side & 1
            place = table[place, _YES + side]
        for index in range(len(columns)):
            code = codes[columns[index], row]
            bit = first_slot[first_variable + index] + code
            if code < 0 or bit >= first_slot[first_variable + index + 1]:
                strange = 1
            else:
                strange |= not seen[before, bit >> 6] >> np.uint64(bit & 63) & np.uint64(1)
        contexts[row], unseen[row] = table[place, _YES], strange
    return contexts, unseen


@kernel
def _situations(
    span: int, first_slot: Ints, places: Ints, codes: Ints, columns: Ints
) -> tuple[Ints, bool]:
    """Each row's place and observations as one number, and whether they all fit in it."""
    keys = np.empty(len(places), np.int64)
    for row in range(len(places)):
        keys[row] = places[row]
    for index in range(len(columns)):
        size, values = first_slot[index + 1] - first_slot[index], codes[columns[index]]
        if span >= 2**62 // (size + 2):
            return keys, False
        span *= size + 2
        for row in range(len(places)):
            keys[row] = keys[row] * (size + 2) + min(max(values[row], -1), size)
    return keys, True
