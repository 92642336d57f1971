"""A recurrent network written out, step by step, as an ordinary SPMN."""

from dataclasses import replace
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import TooLargeError
from spmn_planning.circuit.arrays import LEAF, MAX, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.circuit.network import Network
from spmn_planning.data.schema import Schema, Utility
from spmn_planning.data.variable import Variable
from spmn_planning.planners.plans import Plan
from spmn_planning.planners.value_iteration import ExactPlan
from spmn_planning.templates.dynamics import LearnedDynamics
from spmn_rollouts.trajectories import ENDED, REWARD, at_step

MAX_TRANSITIONS = 500_000
_OVER = -1
"""The state after an episode's end."""


def unroll(
    dynamics: LearnedDynamics, plan: Plan, horizon: int, discount: float, optimism: float
) -> Network:
    """The `optimism` is taken off the first step's reward."""
    if not isinstance(plan, ExactPlan):
        raise TooLargeError("The template reaches too many states to be unrolled.")
    return _Unroller(dynamics, plan, horizon, discount, optimism).run()


class _Unroller:
    def __init__(
        self,
        dynamics: LearnedDynamics,
        plan: ExactPlan,
        horizon: int,
        discount: float,
        optimism: float,
    ) -> None:
        self._optimism = optimism
        self._origin = dynamics.origin
        self._plan = plan
        self._chain = chain = plan.chain
        self._horizon = horizon
        self._discount = discount
        self._builder = Builder()
        scope = dynamics.template.scope
        can_end = dynamics.compiled.can_end
        self._can_end = can_end
        self._observed = (*[Variable(ENDED, (0, 1))] * can_end, *scope.observations)
        self._step = (*self._observed, replace(scope.action, is_decision=True))
        # The last row is what an episode shows once it is over.
        codes = dynamics.compiled.codes(chain.states)[:, : len(scope.observations)]
        self._codes = np.pad(codes, ((0, 1), (can_end, 0)))
        self._codes[_OVER, 0] = can_end
        self._is_live = np.diff(chain.first_pair) > 0
        self._matrix = chain.components @ chain.products.matrix
        self._leaves: dict[tuple[int, int], int] = {}

    def run(self) -> Network:
        steps = range(self._horizon)
        starts = np.arange(len(self._chain.start))
        reached = [starts]
        work = 0
        for _ in steps[1:]:
            moves = self._matrix[self._chain.pairs_of(reached[-1])[0]]
            if (work := work + moves.nnz) > MAX_TRANSITIONS:
                raise TooLargeError(f"Unrolling takes more than {MAX_TRANSITIONS:,} transitions.")
            reached.append(np.unique(moves.indices[self._is_live[moves.indices]]))
        following: dict[int, int] = {}
        for step in reversed(steps):
            following = self._stage(step, reached[step], following)
        root = self._reach(starts, self._chain.start, 0, following)
        variables = [
            replace(each, name=at_step(each.name, step)) for step in steps for each in self._step
        ]
        utilities = [Utility(at_step(REWARD, step), step + 1) for step in steps]
        origin = self._origin
        schema = Schema(tuple(variables), tuple(utilities), origin.problem, origin.preconditions)
        return Network.of(self._builder.finish(root), schema)

    def _stage(self, step: int, states: Ints, following: dict[int, int]) -> dict[int, int]:
        """For each state, the product of its indicators and its max node."""
        chain = self._chain
        scale = self._discount**step
        actions = len(self._step[-1].labels)
        nodes = {}
        values = self._plan.values(chain.states[states], self._horizon - step)
        for state, worth in zip(states.tolist(), values, strict=True):
            pairs = np.arange(*chain.first_pair[state : state + 2])
            tried = chain.pair_action[pairs]
            branches = [self._branch(step, pair, following) for pair in pairs.tolist()]
            # An action that the log avoids has no rows, and borrows the worst one's branch.
            children = np.full(actions, branches[worth[tried].argmin()])
            children[tried] = branches
            rows = np.zeros(actions)
            rows[tried] = np.maximum(np.round(1 / chain.doubt[pairs]) - 1, 1)
            worth = scale * np.maximum(worth, worth[tried].min()) - self._optimism * (step == 0)
            nodes[state] = self._context(step, state, children, worth, rows)
        if self._can_end:
            idle = self._onward(step, 0, np.array([_OVER]), np.ones(1), following)
            nodes[_OVER] = self._context(step, _OVER, np.full(actions, idle), 0, 1)
        return nodes

    def _context(self, step: int, state: int, children: Ints, values: Any, rows: Any) -> int:
        first = step * len(self._step)
        decision = self._node(
            MAX,
            len(children),
            child=children,
            weight=values,
            support=rows,
            error=np.nan,
            variable=first + len(self._observed),
        )
        leaves = [self._indicator(*each) for each in enumerate(self._codes[state], first)]
        return self._node(PRODUCT, len(leaves) + 1, child=[*leaves, decision])

    def _branch(self, step: int, pair: int, following: dict[int, int]) -> int:
        span = slice(*self._matrix.indptr[pair : pair + 2])
        states = self._matrix.indices[span]
        chances = self._matrix.data[span]
        is_live = self._is_live[states]
        states = np.append(states[is_live], _OVER)
        chances = np.append(chances[is_live], chances[~is_live].sum())
        reward = self._chain.reward[pair] * self._discount**step - self._optimism * (step == 0)
        return self._onward(step, reward, states[chances > 0], chances[chances > 0], following)

    def _onward(
        self, step: int, reward: float, states: Ints, chances: Floats, following: dict[int, int]
    ) -> int:
        utility = self._node(UTILITY, 1, variable=step, weight=reward)
        if not following:
            return utility
        onward = self._reach(states, chances, step + 1, following)
        return self._node(PRODUCT, 2, child=[utility, onward])

    def _reach(self, states: Ints, chances: Floats, step: int, nodes: dict[int, int]) -> int:
        """Gated sums that tell the states apart by what is observed."""
        if len(states) == 1:
            return nodes[int(states[0])]
        codes = self._codes[states]
        index = int((codes != codes[0]).any(axis=0).argmax())
        middle = int(codes[:, index].min() + codes[:, index].max()) // 2
        sides = [codes[:, index] <= middle, codes[:, index] > middle]
        return self._node(
            SUM,
            2,
            child=[self._reach(states[side], chances[side], step, nodes) for side in sides],
            weight=[chances[side].sum() / chances.sum() for side in sides],
            variable=step * len(self._step) + index,
            high=middle,
        )

    def _indicator(self, variable: int, code: int) -> int:
        if (variable, code) not in self._leaves:
            is_own = np.arange(len(self._step[variable % len(self._step)].labels)) == code
            leaf = self._node(LEAF, len(is_own), variable=variable, weight=is_own, support=is_own)
            self._leaves[variable, code] = leaf
        return self._leaves[variable, code]

    def _node(self, kind: int, degree: int, **fields: Any) -> int:
        return int(self._builder.define(self._builder.reserve(1), kind, degree, **fields)[0])
