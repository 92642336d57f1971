"""What each action is expected to lead to: the mean of every fluent after it, and of the reward.

Where fluents change independently, that says all there is to say about the step. The value of an
action is then a function of its *afterstate* alone.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.assembly import Memory
from spmn_envs.compiler.layout import REWARD_ROW
from spmn_envs.compiler.means import MeanField
from spmn_envs.compiler.programs import Draft, Programs
from spmn_envs.models import States

_INPUTS = ("state", "action")


class Afterstates(NamedTuple):
    """One row for each pair of a state and an action. A feature is a sum of terms, or a real."""

    terms: Ints
    """[pairs, words]: one bit for each term, set where it counts."""
    reals: Floats
    """[real features, pairs]"""
    rewards: Floats


class Features(NamedTuple):
    """What an afterstate is made of, as nodes of the graph."""

    reward: int
    is_reward_exact: bool
    nodes: tuple[int, ...]

    @classmethod
    def of(cls, programs: Programs) -> "Features":
        """One for each state fluent that can vary, or for each value of an enum.

        Where a mean is only approximate, the fluents that it reads follow as features too.
        """
        dynamics = programs.dynamics
        graph = dynamics.graph
        layout = programs.layout
        values = dynamics.next_values[: dynamics.state_size]
        field = MeanField(graph, [*values, dynamics.reward])
        sources = [(node, len(layout.planes_of(index))) for index, node in enumerate(values)]
        read = graph.beneath(field.inexact.intersection([*values, dynamics.reward]))
        for kind, index in sorted(
            (graph[n].kind, graph[n].detail) for n in read if graph[n].kind in _INPUTS
        ):
            fluent = dynamics.fluents[index] if kind == "state" else dynamics.action_fluents[index]
            labels = len(layout.planes_of(index)) if kind == "state" else len(fluent.labels or ())
            sources.append((graph.add(kind, detail=index), 1 if fluent.is_boolean else labels))
        nodes = (
            field.chance(node, label) if labels > 1 else field.mean(node)
            for node, labels in sources
            for label in range(max(1, labels))
        )
        varying = tuple(node for node in nodes if graph.value(node) is None)
        return cls(field.mean(dynamics.reward), dynamics.reward not in field.inexact, varying)


class Forecaster:
    """Works out afterstates."""

    def __init__(self, programs: Programs, meaning: Features) -> None:
        self._layout = layout = programs.layout
        self.meaning = meaning
        self.is_reward_exact = meaning.is_reward_exact
        self.features = len(meaning.nodes)
        draft = Draft(programs)
        draft.asm.store(m.STORE_REAL, REWARD_ROW, draft.now.real(meaning.reward))
        reals: list[int] = []
        terms: list[tuple[int, float]] = []
        for feature, node in enumerate(meaning.nodes):
            if (cases := draft.now.cases(node)) is None:
                draft.asm.store(m.STORE_REAL, layout.row_count + len(reals), draft.now.real(node))
                reals.append(feature)
            for value, bit in (cases or {}).items():
                if 0 < abs(value) < np.inf:
                    draft.asm.store(m.STORE_PLANE, layout.plane_count + len(terms), bit)
                    terms.append((feature, value))
        self._program = draft.asm.program()
        self.real_feature = np.array(reals, np.int64)
        self.term_feature = np.array([feature for feature, _ in terms], np.int64)
        self.term_value = np.array([value for _, value in terms], np.float32)

    def features_of(self, afterstates: Afterstates, pairs: Ints) -> Floats:
        """[pairs, features], of float32."""
        features = _written_out(
            afterstates.terms[pairs], self.term_feature, self.term_value, self.features
        )
        features[:, self.real_feature] = afterstates.reals[:, pairs].T
        return features

    def __call__(self, states: States, first: Ints, actions: Ints) -> Afterstates:
        """State n goes with the actions from `first[n]` up to `first[n + 1]`."""
        layout = self._layout
        pairs = len(actions)
        held = layout.load(states)
        memory = Memory(
            np.zeros((layout.plane_count + len(self.term_value), -(-pairs // m.WORD)), np.uint64),
            actions.astype(np.int32, copy=False)[None],
            np.empty((layout.row_count + len(self.real_feature), pairs)),
        )
        _repeat(held.planes, held.reals, first, memory.planes, memory.reals)
        self._program.run(memory)
        if len(self.real_feature) or not self.is_reward_exact:
            _zero_undefined(memory.reals)
        terms = _transposed(memory.planes[layout.plane_count :])[:pairs]
        return Afterstates(terms, memory.reals[layout.row_count :], memory.reals[REWARD_ROW])


@kernel
def _zero_undefined(reals: Floats) -> None:
    """An operation that is applied to means may be undefined there, as in a division by 0."""
    for row in range(len(reals)):
        for lane in range(reals.shape[1]):
            reals[row, lane] = reals[row, lane] if abs(reals[row, lane]) < np.inf else 0.0


@kernel
def _written_out(terms: Ints, term_feature: Ints, term_value: Floats, width: int) -> Floats:
    features = np.zeros((len(terms), width), np.float32)
    for row in range(len(terms)):
        for word in range(terms.shape[1]):
            bits = terms[row, word]
            while bits:
                term = 64 * word + np.int64(trailing_zeros(bits))
                features[row, term_feature[term]] = term_value[term]
                bits &= bits - np.uint64(1)
    return features


@kernel
def _repeat(
    planes: Ints, reals: Floats, first: Ints, into_planes: Ints, into_reals: Floats
) -> None:
    """Give each state's lane to all of its pairs."""
    one = np.uint64(1)
    states = len(first) - 1
    for row in range(REWARD_ROW + 1, len(reals)):
        for state in range(states):
            into_reals[row, first[state] : first[state + 1]] = reals[row, state]
    for plane in range(len(planes)):
        # Mark the lanes at which the bit changes. A running parity then fills in the rest.
        carry = np.uint64(0)
        for word in range(planes.shape[1]):
            bits = planes[plane, word]
            changes = bits ^ (bits << one | carry)
            carry = bits >> np.uint64(63)
            while changes:
                state = word * 64 + int(np.int64(trailing_zeros(changes)))
                if state < states:
                    into_planes[plane, first[state] >> 6] ^= one << np.uint64(first[state] & 63)
                changes &= changes - one
        carry = np.uint64(0)
        for word in range(into_planes.shape[1]):
            bits = into_planes[plane, word]
            for shift in (1, 2, 4, 8, 16, 32):
                bits ^= bits << np.uint64(shift)
            into_planes[plane, word] = bits = bits ^ carry
            carry = -(bits >> np.uint64(63))


@kernel
def _transposed(planes: Ints) -> Ints:
    """[lanes, words of planes], by swapping ever smaller squares of bits."""
    groups = -(-len(planes) // 64)
    rows = np.empty((planes.shape[1] * 64, groups), np.uint64)
    square = np.empty(64, np.uint64)
    for group in range(groups):
        for word in range(planes.shape[1]):
            square[:] = 0
            for row in range(min(64, len(planes) - group * 64)):
                square[row] = planes[group * 64 + row, word]
            _swap(square, 32, np.uint64(0x00000000FFFFFFFF))
            _swap(square, 16, np.uint64(0x0000FFFF0000FFFF))
            _swap(square, 8, np.uint64(0x00FF00FF00FF00FF))
            _swap(square, 4, np.uint64(0x0F0F0F0F0F0F0F0F))
            _swap(square, 2, np.uint64(0x3333333333333333))
            _swap(square, 1, np.uint64(0x5555555555555555))
            for row in range(64):
                rows[word * 64 + row, group] = square[row]
    return rows


@kernel
def _swap(square: Ints, size: int, mask: np.uint64) -> None:
    for block in range(0, 64, 2 * size):
        for top in range(block, block + size):
            differs = (square[top] >> np.uint64(size) ^ square[top + size]) & mask
            square[top] ^= differs << np.uint64(size)
            square[top + size] ^= differs
