"""The programs that the simulator and the exact solver run, all from one ground graph."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Ints, offsets
from spmn_common.errors import TooLargeError
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.assembly import Assembler, Memory, Program, pack_bits
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.graph import Graph
from spmn_envs.compiler.lookup import look_up
from spmn_envs.compiler.lowering import Lowering, Value

TERMINATED_PLANE, RESULT_PLANE, FIRST_FLUENT_PLANE = 1, 2, 3
ACTION_ROW, FIRST_FLUENT_ROW = 0, 1
REWARD_ROW = 0


class Outcomes(NamedTuple):
    """A program that reports the chances of draws instead of making them.

    It reads the state from the integer rows and writes the next one to the rows after them.
    """

    program: Program
    shared_draws: int
    """Draws that the caller settles through the last planes. Their chances follow the reward."""
    independent: list[int]
    """Boolean fluents that are a draw which nothing else reads. Their chances come last."""


class Programs:
    """Compiles each program on first use.

    Between steps, a boolean fluent lives in one plane, an enum in one plane per value, and an
    integer in a row of reals. The integer rows carry actions in and observations out.
    """

    def __init__(
        self, dynamics: Dynamics, actions: Ints, constraints: Sequence[int], origin: str
    ) -> None:
        self.dynamics = dynamics
        self.actions = actions
        """The value of each action fluent (row) in each joint action (column)."""
        self._constraints = constraints
        self._origin = origin
        fluents = dynamics.fluents
        widths = [1 if fluent.is_boolean else len(fluent.labels or ()) for fluent in fluents]
        self._plane = (FIRST_FLUENT_PLANE + offsets(widths)).tolist()
        self._real_row = (1 + offsets([fluent.labels is None for fluent in fluents])).tolist()
        self.has_masks = bool(constraints)
        read = map(dynamics.graph.__getitem__, dynamics.graph.beneath(constraints))
        self.mask_fluents = np.array([node.detail for node in read if node.kind == "state"], int)
        """The fluents on which the legal actions depend."""
        self.can_end = (dynamics.terminal, dynamics.broken) != (Graph.FALSE, Graph.FALSE)

    def memory(self, lanes: int) -> Memory:
        rows = FIRST_FLUENT_ROW + len(self.dynamics.fluents)
        return Memory.allocate(lanes, self._plane[-1], rows, self._real_row[-1])

    @functools.cached_property
    def load(self) -> Program:
        """Integer rows to the state."""
        asm, lowering = self._start(self._from_rows)
        self._store_state(asm, lowering, self._state_nodes)
        return asm.program()

    @functools.cached_property
    def unload(self) -> Program:
        """The state to integer rows."""
        asm, lowering = self._start(self._from_planes)
        self._store_rows(lowering, self._state_nodes, FIRST_FLUENT_ROW)
        return asm.program()

    @functools.cached_property
    def step(self) -> Program:
        """Advance the state and give the reward."""
        return self._step(unload=False)

    @functools.cached_property
    def step_and_unload(self) -> Program:
        return self._step(unload=True)

    @functools.cached_property
    def ending(self) -> Program:
        """Switch off the lanes whose state is final, and mark those that are terminal."""
        asm, lowering = self._start(self._from_planes)
        active = asm.add(m.LOAD_PLANE, (), (m.ACTIVE_PLANE,))
        terminal = asm.and_(active, lowering.bit(self.dynamics.terminal))
        final = asm.or_(terminal, lowering.bit(self.dynamics.broken))
        before = asm.add(m.LOAD_PLANE, (), (TERMINATED_PLANE,))
        asm.store(m.STORE_PLANE, TERMINATED_PLANE, asm.or_(before, terminal))
        asm.store(m.STORE_PLANE, m.ACTIVE_PLANE, asm.and_(active, asm.not_(final)))
        return asm.program()

    @functools.cached_property
    def legal(self) -> tuple[Program, Ints]:
        """A program with one action per lane that sets the result plane where it is legal.

        The array holds the planes that describe the actions. They follow the state's planes.
        """
        planes: list[Ints] = []

        def plane(asm: Assembler, matches: Bools) -> int:
            planes.append(pack_bits(matches))
            return asm.add(m.LOAD_PLANE, (), (self._plane[-1] + len(planes) - 1,))

        asm, lowering = self._start(self._from_planes, plane)
        allowed = functools.reduce(asm.and_, map(lowering.bit, self._constraints))
        asm.store(m.STORE_PLANE, RESULT_PLANE, allowed)
        return asm.program(), np.array(planes)

    def outcomes(self, size: int) -> Outcomes:
        """The exact-transition program for the first `size` fluents."""
        dynamics, graph = self.dynamics, self.dynamics.graph
        values = dynamics.next_values[:size]
        checks = [fault.condition for fault in dynamics.faults]
        reward = self._mean_reward()
        nodes = graph.beneath([*values, reward, *checks])
        if any(graph[node].kind == "sample" for node in nodes):
            raise TooLargeError("it draws from a distribution whose outcomes cannot be listed")
        uses = Counter([*values, reward, *checks, *(arg for n in nodes for arg in graph[n].args)])
        independent = [
            index
            for index, node in enumerate(values)
            if graph[node].kind == "draw" and uses[node] == 1 and dynamics.fluents[index].is_boolean
        ]
        private = [values[index] for index in independent]
        shared = [n for n in nodes if graph[n].kind == "draw" and n not in set(private)]
        position = {node: index for index, node in enumerate(shared)}

        def settled(node: int) -> Value:
            forced = asm.add(m.LOAD_PLANE, (), (FIRST_FLUENT_PLANE + position[node],))
            return lowering.boolean(asm.or_(forced, lowering.equals(graph[node].args[0], 1.0)))

        asm, lowering = self._start(self._from_rows, draw=settled)
        self._check(asm, lowering)
        for row, node in enumerate([reward, *(graph[n].args[0] for n in (*shared, *private))]):
            asm.store(m.STORE_REAL, row, lowering.real(node))
        known = [Graph.FALSE if node in private else node for node in values]
        self._store_rows(lowering, known, FIRST_FLUENT_ROW + size)
        return Outcomes(asm.program(), len(shared), independent)

    def _mean_reward(self) -> int:
        """The reward with each draw that enters it linearly replaced by its chance.

        A reward that reads the next state then does not force the solver to list next states.
        """
        graph = self.dynamics.graph
        random: set[int] = set()
        for node in graph.beneath([self.dynamics.reward]):
            if graph[node].kind == "draw" or not random.isdisjoint(graph[node].args):
                random.add(node)

        @functools.cache
        def mean(node: int) -> int:
            kind, args, detail = graph[node]
            if node not in random:
                return node
            if kind == "draw":
                return mean(args[0])
            if kind == "sum":
                return graph.total(map(mean, args))
            if kind == "not":
                return graph.complement(mean(args[0]))
            if kind == "if" and args[0] not in random:
                return graph.choice(args[0], mean(args[1]), mean(args[2]))
            if (kind == "and" or detail == "*") and sum(arg in random for arg in args) == 1:
                return functools.reduce(functools.partial(graph.apply, "*"), map(mean, args))
            return node

        return mean(self.dynamics.reward)

    @functools.cached_property
    def _state_nodes(self) -> list[int]:
        count = len(self.dynamics.fluents)
        return [self.dynamics.graph.add("state", detail=index) for index in range(count)]

    def _step(self, unload: bool) -> Program:
        asm, lowering = self._start(self._from_planes)
        self._check(asm, lowering)
        reward = lowering.real(self.dynamics.reward)
        if self.can_end:
            active = asm.add(m.LOAD_PLANE, (), (m.ACTIVE_PLANE,))
            reward = asm.add(m.CHOOSE_REAL, (active, reward, lowering.real(Graph.FALSE)))
        asm.store(m.STORE_REAL, REWARD_ROW, reward)
        self._store_state(asm, lowering, self.dynamics.next_values)
        if unload:
            self._store_rows(lowering, self.dynamics.next_values, FIRST_FLUENT_ROW)
        return asm.program()

    def _start(
        self,
        state: Callable[[Assembler, Lowering, int], Value],
        action: Callable[[Assembler, Bools], int] = lambda asm, t: look_up(asm, ACTION_ROW, t),
        **inputs: Callable[[int], Value],
    ) -> tuple[Assembler, Lowering]:
        graph, asm = self.dynamics.graph, Assembler()
        indicator = functools.partial(action, asm)
        inputs["state"] = lambda node: state(asm, lowering, graph[node].detail)
        inputs["action"] = lambda node: lowering.table(self.actions[graph[node].detail], indicator)
        lowering = Lowering(graph, asm, inputs)
        return asm, lowering

    def _from_planes(self, asm: Assembler, lowering: Lowering, index: int) -> Value:
        planes = range(self._plane[index], self._plane[index + 1])
        bits = [asm.add(m.LOAD_PLANE, (), (plane,)) for plane in planes]
        if self.dynamics.fluents[index].is_boolean:
            return lowering.boolean(bits[0])
        if bits:
            return {float(value): bit for value, bit in enumerate(bits)}
        return asm.add(m.LOAD_REAL, (), (self._real_row[index],))

    def _from_rows(self, asm: Assembler, lowering: Lowering, index: int) -> Value:
        labels, row = self.dynamics.fluents[index].labels, FIRST_FLUENT_ROW + index
        if labels is None:
            return asm.add(m.LOAD_INTEGER, (), (row,))
        return lowering.table(np.arange(len(labels)), functools.partial(look_up, asm, row))

    def _store_state(self, asm: Assembler, lowering: Lowering, nodes: Sequence[int]) -> None:
        for index, (fluent, node) in enumerate(zip(self.dynamics.fluents, nodes, strict=True)):
            if fluent.labels is None:
                asm.store(m.STORE_REAL, self._real_row[index], lowering.real(node))
            elif fluent.is_boolean:
                asm.store(m.STORE_PLANE, self._plane[index], lowering.bit(node))
            else:
                for value in range(len(fluent.labels)):
                    asm.store(
                        m.STORE_PLANE, self._plane[index] + value, lowering.equals(node, value)
                    )

    @staticmethod
    def _store_rows(lowering: Lowering, nodes: Sequence[int], first_row: int) -> None:
        for index, node in enumerate(nodes):
            lowering.store_integer(first_row + index, node)

    def _check(self, asm: Assembler, lowering: Lowering) -> None:
        for condition, message in self.dynamics.faults:
            asm.check(lowering.bit(condition), f"{self._origin}: {message}.")
