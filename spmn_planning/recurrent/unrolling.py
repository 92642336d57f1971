"""A recurrent network written out, step by step, as an ordinary SPMN."""

from dataclasses import replace
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, TooLargeError
from spmn_planning.circuit.arrays import LEAF, MAX, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.circuit.network import Network
from spmn_planning.data.schema import Schema, Utility, Variable
from spmn_planning.recurrent.deciding import behind_the_choice
from spmn_planning.recurrent.exact_planning import ExactPlan
from spmn_planning.recurrent.model import RecurrentNetwork
from spmn_rollouts.trajectories import ENDED, REWARD, at_step

MAX_TRANSITIONS = 500_000
_OVER = -1
"""The state after an episode's end."""


def unroll(model: RecurrentNetwork) -> Network:
    if model.horizon is None:
        raise InputError("This model plans without a horizon. Give the steps to unroll.")
    if not isinstance(model.plan, ExactPlan):
        raise TooLargeError("The template reaches too many states to be unrolled.")
    return _Unroller(model, model.plan).run()


class _Unroller:
    def __init__(self, model: RecurrentNetwork, plan: ExactPlan) -> None:
        self._model, self._plan, self._backups, self._builder = model, plan, plan.backups, Builder()
        frame, self._can_end = model.template.frame, bool((plan.backups.going_on < 1).any())
        self._observed = (*[Variable(ENDED, (0, 1))] * self._can_end, *frame.observations)
        self._step = (*self._observed, replace(frame.action, is_decision=True))
        # The last row is what an episode shows once it is over.
        codes = np.pad(
            plan.backups.states[:, : len(frame.observations)], ((0, 1), (self._can_end, 0))
        )
        codes[_OVER, 0] = self._can_end
        self._codes, self._matrix = codes, plan.backups.successors.matrix()
        self._leaves: dict[tuple[int, int], int] = {}

    def run(self) -> Network:
        model, steps = self._model, range(self._model.steps)
        actions, starts = len(self._backups.rewards.T), self._plan.find(model.starts.states)[0]
        reached, work = [starts], 0
        for _ in steps[1:]:
            moves = self._matrix[(reached[-1][:, None] * actions + np.arange(actions)).ravel()]
            if (work := work + moves.nnz) > MAX_TRANSITIONS:
                raise TooLargeError(f"Unrolling takes more than {MAX_TRANSITIONS:,} transitions.")
            reached.append(np.unique(moves.indices))
        following: dict[int, int] = {}
        for step in reversed(steps):
            following = self._stage(step, reached[step], following)
        root = self._reach(starts, model.starts.counts / model.starts.counts.sum(), 0, following)
        variables = [
            replace(each, name=at_step(each.name, step)) for step in steps for each in self._step
        ]
        utilities = [Utility(at_step(REWARD, step), step + 1) for step in steps]
        return Network.of(
            self._builder.finish(root), Schema(tuple(variables), tuple(utilities), model.problem)
        )

    def _stage(self, step: int, states: Ints, following: dict[int, int]) -> dict[int, int]:
        """For each state, the product of its indicators and its max node."""
        backups, scale = self._backups, self._model.discount**step
        actions, nodes = len(backups.rewards.T), {}
        asked = backups.states[states], self._model.steps - step
        scores, values = self._plan.rank(*asked)[0], self._plan.values(*asked)
        rows = dict(zip(states.tolist(), behind_the_choice(scores, values) * scale, strict=True))
        for state, worth in (rows | ({_OVER: np.zeros(actions)} if self._can_end else {})).items():
            children = [self._branch(step, state, action, following) for action in range(actions)]
            support = np.where(
                backups.is_logged[state] | (state == _OVER), np.maximum(backups.rows[state], 1), 0
            )
            first = step * len(self._step)
            decision = self._node(
                MAX,
                actions,
                child=children,
                weight=worth,
                support=support,
                error=np.nan,
                variable=first + len(self._observed),
            )
            leaves = [
                self._indicator(first + index, code)
                for index, code in enumerate(self._codes[state])
            ]
            nodes[state] = self._node(PRODUCT, len(leaves) + 1, child=[*leaves, decision])
        return nodes

    def _branch(self, step: int, state: int, action: int, following: dict[int, int]) -> int:
        backups, is_on = self._backups, state != _OVER
        reward = is_on * backups.rewards[state, action] * self._model.discount**step
        utility = self._node(UTILITY, 1, variable=step, weight=reward)
        if not following:
            return utility
        pair, going_on = (
            state * len(backups.rewards.T) + action,
            is_on * backups.going_on[state, action],
        )
        span = slice(*self._matrix.indptr[pair : pair + 2]) if is_on else slice(0)
        states = np.append(self._matrix.indices[span], _OVER)
        chances = np.append(self._matrix.data[span] * going_on, 1 - going_on)
        if not chances.any():
            # The template leads nowhere that is listed, so any next state will do.
            states, chances = np.array([next(iter(following))]), np.ones(1)
        onward = self._reach(states[chances > 0], chances[chances > 0], step + 1, following)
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
