"""Every way in which one step can go, from a program that reports draws instead of making them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, ranges
from spmn_common.errors import TooLargeError
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.assembly import pack_bits
from spmn_envs.compiler.graph import Graph
from spmn_envs.compiler.layout import ACTION_ROW, REWARD_ROW
from spmn_envs.compiler.lowering import Value
from spmn_envs.compiler.means import MeanField
from spmn_envs.compiler.programs import Draft, Programs
from spmn_envs.models import Outcomes, States

_LANES_AT_ONCE = 16_384


class _Lanes(NamedTuple):
    """Outcomes that are still to be run. A draw's choice 0 is failure, or its first entry."""

    pair: Ints
    choices: Ints
    """[shared draws, lanes]"""
    last_set: Ints
    """The draw after which every choice is 0."""


class OutcomeLister:
    """Lists the next values of a problem's state fluents.

    A boolean fluent that is a draw which nothing else reads is *independent*, and is reported as
    its chance. The other draws are *shared*, and the program runs once for each way they can go.
    """

    def __init__(self, programs: Programs) -> None:
        dynamics = programs.dynamics
        graph = programs.dynamics.graph
        values = dynamics.next_values[: dynamics.state_size]
        reward = MeanField(graph, [dynamics.reward]).exact_mean(dynamics.reward)
        roots = [*values, reward, *(fault.condition for fault in dynamics.faults)]
        nodes = graph.beneath(roots)
        if any(graph[node].kind == "sample" for node in nodes):
            raise TooLargeError("it draws from a distribution whose outcomes cannot be listed")
        uses = Counter([*roots, *(arg for node in nodes for arg in graph[node].args)])
        private = {
            node: index
            for index, node in enumerate(values)
            if graph[node].kind == "draw" and uses[node] == 1 and dynamics.fluents[index].is_boolean
        }
        draws = (node for node in nodes if graph[node].kind in ("draw", "categorical"))
        shared = [node for node in draws if node not in private]

        self._layout = programs.layout
        self._size = dynamics.state_size
        self._independent = np.array([*private.values()], np.int64)
        self._shared = len(shared)
        self._categoricals = {
            draw: (np.array(graph[node].detail.first), np.array(graph[node].detail.chances))
            for draw, node in enumerate(shared)
            if graph[node].kind == "categorical"
        }
        position = {node: draw for draw, node in enumerate(shared)}
        integer_row = {draw: row for row, draw in enumerate(self._categoricals, ACTION_ROW + 1)}

        def bernoulli(node: int) -> Value:
            chosen = draft.asm.add(m.LOAD_PLANE, (), (self._layout.plane_count + position[node],))
            return draft.now.boolean(
                draft.asm.or_(chosen, draft.now.equals(graph[node].args[0], 1))
            )

        def categorical(node: int) -> Value:
            chosen = draft.asm.add(m.LOAD_INTEGER, (), (integer_row[position[node]],))
            first = graph.table(graph[node].args[0], graph[node].detail.first)
            return draft.asm.add(m.ADD, (draft.now.real(first), chosen))

        draft = Draft(programs, draw=bernoulli, categorical=categorical)
        draft.check(draft.active)
        draft.store_state([Graph.FALSE if node in private else node for node in values])
        draft.asm.store(m.STORE_REAL, REWARD_ROW, draft.now.real(reward))
        parameters = [graph[node].args[0] for node in (*shared, *private)]
        for row, node in enumerate([*parameters, dynamics.doubt], self._layout.row_count):
            draft.asm.store(m.STORE_REAL, row, draft.now.real(node))
        self._program = draft.asm.program()

    def __call__(self, states: States, actions: Ints) -> Iterator[Outcomes]:
        """Each draw after a lane's last set one starts a new lane for each of its other choices."""
        pending = [
            _Lanes(pair, np.zeros((self._shared, len(pair)), np.int16), np.full(len(pair), -1))
            for pair in _parts(np.arange(len(actions)))
        ]
        while pending:
            lanes = pending.pop()
            outcomes, others = self._run(states, actions, lanes)
            others[np.arange(self._shared)[:, None] <= lanes.last_set] = 0
            waiting = int(others.sum()) + sum(len(each.pair) for each in pending)
            yield outcomes._replace(to_come=waiting)
            draw, lane = np.nonzero(others)
            counts = others[draw, lane]
            branches = np.array([draw, lane]).repeat(counts, axis=1)
            choice = ranges(np.ones_like(counts), counts)
            for part in _parts(np.arange(len(choice))):
                draw, lane = branches[:, part]
                choices = lanes.choices[:, lane]
                choices[draw, np.arange(len(part))] = choice[part]
                pending.append(_Lanes(lanes.pair[lane], choices, draw))

    def _run(self, states: States, actions: Ints, lanes: _Lanes) -> tuple[Outcomes, Ints]:
        """The lanes' outcomes and, as [shared draws, lanes], how many other choices there are."""
        layout = self._layout
        choices = lanes.choices
        memory = layout.load(
            states.T.take(lanes.pair, axis=1).T,
            planes=self._shared,
            integers=len(self._categoricals),
            reals=self._shared + len(self._independent) + 1,
        )
        memory.planes[layout.plane_count :] = pack_bits(choices > 0)
        memory.integers[ACTION_ROW] = actions[lanes.pair]
        memory.integers[ACTION_ROW + 1 :] = choices[[*self._categoricals]]
        self._program.run(memory)

        parameters, chances = np.split(memory.reals[layout.row_count : -1], [self._shared])
        is_open = (parameters > 0) & (parameters < 1)
        others = is_open.astype(np.int16)
        shares: Floats = np.where(choices > 0, parameters, 1 - parameters * is_open)
        for draw, (first, entries) in self._categoricals.items():
            which = parameters[draw].astype(np.intp)
            others[draw] = first[which + 1] - first[which] - 1
            shares[draw] = entries[first[which] + choices[draw]]
        outcomes = Outcomes(
            pair=lanes.pair,
            probability=shares.prod(axis=0),
            reward=memory.reals[REWARD_ROW],
            doubt=memory.reals[-1],
            states=layout.unload(memory, np.int32)[:, : self._size],
            independent=self._independent,
            chances=chances.T,
        )
        return outcomes, others


def _parts(lanes: Ints) -> Iterator[Ints]:
    return (lanes[start:][:_LANES_AT_ONCE] for start in range(0, len(lanes), _LANES_AT_ONCE))
