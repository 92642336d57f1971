"""The programs that simulate a problem, all from one ground graph."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.action_planes import ActionAssembler
from spmn_envs.compiler.assembly import Assembler, Program
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.graph import Graph
from spmn_envs.compiler.layout import (
    ACTION_ROW,
    RESULT_PLANE,
    REWARD_ROW,
    TERMINATED_PLANE,
    Layout,
)
from spmn_envs.compiler.lookup import look_up
from spmn_envs.compiler.lowering import Lowering, Value

_MOST_PLANES = 48
"""A learned fluent with more labels is held as a number, so that a threshold is one comparison."""


class Programs:
    """Compiles each program on first use."""

    def __init__(
        self, dynamics: Dynamics, actions: Ints, constraints: Sequence[int], origin: str
    ) -> None:
        self.dynamics = dynamics
        self.actions = actions
        """The value of each action fluent (row) in each joint action (column)."""
        self.constraints = constraints
        """Those that the state can make an action break."""
        self.origin = origin
        """What an error names as the place of a fault."""
        many = [
            index
            for index, fluent in enumerate(dynamics.fluents)
            if dynamics.is_learned and len(fluent.labels or ()) > _MOST_PLANES
        ]
        self.layout = Layout(dynamics.fluents, many)
        self.has_masks = bool(constraints)
        read = map(dynamics.graph.__getitem__, dynamics.graph.beneath(constraints))
        self.mask_fluents = np.array([node.detail for node in read if node.kind == "state"], int)
        """The fluents on which the legal actions depend."""
        self.can_end = (dynamics.terminal, dynamics.broken) != (Graph.FALSE, Graph.FALSE)

    @functools.cached_property
    def step(self) -> Program:
        """Advance the active lanes, whose actions are legal, and switch off those that end."""
        draft = Draft(self)
        draft.advance(draft.active)
        return draft.asm.program()

    @functools.cached_property
    def checked_step(self) -> Program:
        """As `step`, from any state. It sets the result plane where an action is illegal."""
        draft = Draft(self)
        asm = draft.asm
        live = asm.and_(draft.active, asm.not_(draft.is_final(draft.now)))
        # The first action also serves where none is legal.
        is_marked = asm.add(m.LOAD_PLANE, (), (RESULT_PLANE,))
        illegal = asm.and_(live, asm.not_(asm.or_(draft.is_legal(), is_marked)))
        asm.store(m.STORE_PLANE, RESULT_PLANE, illegal if self.has_masks else Assembler.ZERO)
        draft.advance(asm.and_(live, asm.not_(illegal)), keeps_others=self.can_end)
        return asm.program()

    @functools.cached_property
    def ending(self) -> Program:
        """Switch off the lanes whose state is final, and mark those that are terminal."""
        draft = Draft(self)
        draft.end(draft.now)
        return draft.asm.program()

    @functools.cached_property
    def legal(self) -> tuple[Program, Ints]:
        """A program with one action per lane that sets the result plane where it is legal.

        The array holds the planes that describe the actions. They follow the state's planes.
        """
        asm = ActionAssembler(self.layout.plane_count)
        draft = Draft(self, asm.indicator, asm)
        asm.store(m.STORE_PLANE, RESULT_PLANE, draft.is_legal())
        return asm.with_planes()


class Draft:
    """One program as it is being put together.

    Args:
        indicator: Gives the bit that tells whether a lane's action is among the marked ones.
        draws: Take over the lowering of these kinds of node.
    """

    def __init__(
        self,
        programs: Programs,
        indicator: Callable[[Bools], int] | None = None,
        asm: Assembler | None = None,
        **draws: Callable[[int], Value],
    ) -> None:
        self._programs = programs
        self._dynamics = programs.dynamics
        self._layout = programs.layout
        self.asm = asm or Assembler()
        self.active = self.asm.add(m.LOAD_PLANE, (), (m.ACTIVE_PLANE,))
        graph = programs.dynamics.graph
        indicator = indicator or functools.partial(look_up, self.asm, ACTION_ROW)
        inputs = {
            "state": lambda node: self._held(graph[node].detail),
            "action": lambda node: self.now.table(programs.actions[graph[node].detail], indicator),
        }
        self.now: Lowering = Lowering(graph, self.asm, inputs | draws)
        """Reads the state and the action from memory."""

    def is_legal(self) -> int:
        allowed = map(self.now.bit, self._programs.constraints)
        return functools.reduce(self.asm.and_, allowed, Assembler.ONE)

    def is_final(self, state: Lowering) -> int:
        return self.asm.or_(state.bit(self._dynamics.terminal), state.bit(self._dynamics.broken))

    def check(self, live: int) -> None:
        for condition, message in self._dynamics.faults:
            broken = self.asm.and_(live, self.now.bit(condition))
            self.asm.check(broken, f"{self._programs.origin}: {message}.")

    def advance(self, live: int, keeps_others: bool = False) -> None:
        """Take a step in the live lanes. The others earn nothing."""
        asm = self.asm
        dynamics = self._dynamics
        self.check(live)
        reward = self.now.real(dynamics.reward)
        if self._programs.can_end:
            reward = asm.add(m.CHOOSE_REAL, (live, reward, self.now.real(Graph.FALSE)))
        asm.store(m.STORE_REAL, REWARD_ROW, reward)
        values = self.store_state(dynamics.next_values, live if keeps_others else Assembler.ONE)
        if self._programs.can_end:
            following = {"state": lambda node: values[dynamics.graph[node].detail]}
            self.end(Lowering(dynamics.graph, asm, following))

    def end(self, state: Lowering) -> None:
        asm = self.asm
        terminal = asm.and_(self.active, state.bit(self._dynamics.terminal))
        before = asm.add(m.LOAD_PLANE, (), (TERMINATED_PLANE,))
        asm.store(m.STORE_PLANE, TERMINATED_PLANE, asm.or_(before, terminal))
        going_on = asm.and_(self.active, asm.not_(self.is_final(state)))
        asm.store(m.STORE_PLANE, m.ACTIVE_PLANE, going_on)

    def store_state(self, nodes: Sequence[int], lanes: int = Assembler.ONE) -> list[Value]:
        """Give the leading fluents these values in some lanes, and return what they then hold."""
        asm = self.asm
        values = list[Value]()
        for index, node in enumerate(nodes):
            planes = self._layout.planes_of(index)
            if not planes:
                row = self._layout.row_of(index)
                number = self.now.real(node)
                if lanes != Assembler.ONE:
                    number = asm.add(
                        m.CHOOSE_REAL, (lanes, number, asm.add(m.LOAD_REAL, (), (row,)))
                    )
                asm.store(m.STORE_REAL, row, number)
                values.append(number)
                continue
            is_boolean = self._dynamics.fluents[index].is_boolean
            bits = []
            for label, plane in enumerate(planes):
                bit = self.now.bit(node) if is_boolean else self.now.equals(node, label)
                bits.append(asm.choose(lanes, bit, asm.add(m.LOAD_PLANE, (), (plane,))))
                asm.store(m.STORE_PLANE, plane, bits[-1])
            values.append(self._cases(index, bits))
        return values

    def _held(self, index: int) -> Value:
        planes = self._layout.planes_of(index)
        if not planes:
            return self.asm.add(m.LOAD_REAL, (), (self._layout.row_of(index),))
        return self._cases(index, [self.asm.add(m.LOAD_PLANE, (), (each,)) for each in planes])

    def _cases(self, index: int, bits: list[int]) -> Value:
        if self._dynamics.fluents[index].is_boolean:
            return self.now.boolean(bits[0])
        return {float(label): bit for label, bit in enumerate(bits)}
