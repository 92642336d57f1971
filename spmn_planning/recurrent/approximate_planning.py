"""Planning with a budget, where the states are too many to list.

A state's value is a quadratic function of its variables, fitted backwards in time on states that
the template itself generates. Its expectation one step ahead needs no sampling, since blocks are
independent given the state and the action.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.circuit.arrays import SUM
from spmn_planning.recurrent.template import Template

_MOST_PAIRS = 800
_LOOKAHEAD = 24
"""With more steps than this to go, the choices are those for this many."""
_ROUNDS, _RIDGE, _EXPLORATION = 3, 3.0, 0.05
_STATES_AT_ONCE = 2048
_VALUED_STEPS = 20_000


class _Outlook(NamedTuple):
    """What follows some states. It does not depend on the values, so it is computed once."""

    rewards: Floats
    going_on: Floats
    is_logged: Bools
    usual: Floats
    """[states, features]: the next state's expected features under the usual ends."""
    pair: Ints
    """From here on, one entry for each feature that some action shifts."""
    place: Ints
    shift: Floats


class ApproximatePlan:
    is_exact = False

    def __init__(
        self,
        template: Template,
        seen: Ints,
        starts: Ints,
        horizon: int,
        discount: float,
        budget: int,
    ) -> None:
        """`budget` is the number of states that each round adds to the fit."""
        self._template, self._horizon, self._discount = template, horizon, discount
        self._rng = np.random.default_rng(0)
        self._first = template.schema.first_slot[: len(template.frame.state) + 1]
        self._leaf_features = self._features_of_leaves()
        self._pairs = self._interacting_features()
        states, length = seen[:budget], min(horizon, 2 * _LOOKAHEAD)
        trials = starts[self._rng.integers(len(starts), size=budget // length + 1)]
        rounds = []
        # The first round only improves on acting at random, which is modest but seldom goes wrong.
        for round_ in range(_ROUNDS):
            self._weights = self._fit(states, is_greedy=round_ > 0)
            self._rng = np.random.default_rng(0)
            visited, worth = self._simulate(trials, length, _EXPLORATION)
            states = np.vstack([states, visited])
            rounds.append((worth, self._weights))
        self._weights = max(reversed(rounds), key=lambda each: each[0])[1]

    def value(self, states: Ints, shares: Floats) -> float:
        """The mean return of episodes that the template simulates."""
        self._rng = np.random.default_rng(1)
        drawn = self._rng.choice(len(states), max(20, _VALUED_STEPS // self._horizon), p=shares)
        return self._simulate(states[drawn], self._horizon, 0)[1]

    def assess(self, states: Ints, steps_left: int) -> tuple[Floats, Floats, Bools]:
        """As `ExactPlan.assess`."""
        weights = self._weights[min(steps_left, len(self._weights)) - 1]
        parts = []
        for start in range(0, len(states), _STATES_AT_ONCE):
            outlook = self._outlook(states[start : start + _STATES_AT_ONCE])
            values = self._back_up(outlook, weights)
            parts.append((np.where(outlook.is_logged, values, -np.inf), values))
        scores, values = map(np.concatenate, zip(*parts, strict=True))
        return scores - scores.max(axis=1, keepdims=True), values, np.zeros(len(states), bool)

    def _fit(self, states: Ints, is_greedy: bool) -> list[Floats]:
        """The weights of the value after a decision, for 1, 2, ... steps to go."""
        flags = np.zeros((len(states), self._first[-1]), np.float32)
        np.put_along_axis(flags, states + self._first[:-1], 1, axis=1)
        design = np.hstack([flags, flags[:, self._pairs[0]] * flags[:, self._pairs[1]]])
        centre = design.mean(axis=0)
        design -= centre
        factor = linalg.cho_factor((design.T @ design).astype(float) + _RIDGE * np.eye(len(centre)))
        outlook, found = self._outlook(states), [np.zeros(len(centre) + 1)]
        while len(found) < min(self._horizon, _LOOKAHEAD):
            values, is_logged = self._back_up(outlook, found[-1]), outlook.is_logged
            best = (
                values.max(axis=1, where=is_logged, initial=-np.inf)
                if is_greedy
                else values.mean(axis=1, where=is_logged)
            )
            weights = linalg.cho_solve(factor, (best - best.mean()).astype(np.float32) @ design)
            found.append(np.append(weights, best.mean() - weights @ centre))
        return found

    def _back_up(self, outlook: _Outlook, weights: Floats) -> Floats:
        """An action's effect is taken to first order, which is exact if it shifts one block."""
        size = self._first[-1]
        linear, coupling = (
            weights[:size],
            sparse.csr_array((weights[size:-1], self._pairs), (size, size)),
        )
        pull = ((coupling + coupling.T) @ outlook.usual.T).T
        usual = weights[-1] + ((linear + pull / 2) * outlook.usual).sum(axis=1)
        shifts = outlook.shift * (linear + pull).ravel()[outlook.place]
        ahead = usual[:, None] + np.bincount(outlook.pair, shifts, outlook.rewards.size).reshape(
            len(usual), -1
        )
        return outlook.rewards + self._discount * outlook.going_on * ahead

    def _outlook(self, states: Ints) -> _Outlook:
        template, blocks = self._template, len(self._template.frame.blocks)
        options, actions = template.options(states), len(template.frame.action.labels)
        pair, replaced = (
            options.state * actions + options.action,
            options.usual[options.state, options.tree],
        )
        amounts = template.circuit.weight[template.circuit.first[:-1]]

        def by_action(usual: Floats, is_own: Bools, changes: Floats) -> Floats:
            shifts = np.bincount(pair[is_own], changes[is_own], len(states) * actions)
            return usual[:, None] + shifts.reshape(-1, actions)

        going_on = template.chance_of_going_on
        leaves = options.usual[:, :blocks]
        chosen = sparse.csr_array(
            (np.ones(leaves.size), leaves.ravel(), blocks * np.arange(len(states) + 1)),
            (len(states), len(amounts)),
        )
        moved = np.flatnonzero(options.tree < blocks)
        shifts = (
            self._leaf_features[options.end[moved]] - self._leaf_features[replaced[moved]]
        ).tocoo()
        return _Outlook(
            by_action(
                template.rewards(options.usual),
                options.tree > blocks + 1,
                amounts[options.end] - amounts[replaced],
            ),
            by_action(
                going_on(options.usual[:, blocks]),
                options.tree == blocks,
                going_on(options.end) - going_on(replaced),
            ),
            template.is_logged(options),
            (chosen @ self._leaf_features).toarray(),
            pair[moved[shifts.row]],
            options.state[moved[shifts.row]] * self._first[-1] + shifts.col,
            shifts.data,
        )

    def _simulate(self, states: Ints, steps: int, exploration: float) -> tuple[Ints, float]:
        """The states on the way, and the mean return."""
        template, blocks, chances = (
            self._template,
            len(self._template.frame.blocks),
            self._template.chances,
        )
        line = chances.data.cumsum()
        before = np.append(0, line)[chances.indptr[:-1]]
        visited, alive, total = [], np.ones(len(states)), 0.0
        for step in range(steps):
            visited.append(states[alive > 0.05])
            scores = self.assess(states, self._horizon - step)[0]
            noise = self._rng.random(scores.shape)
            explores = self._rng.random((len(states), 1)) < exploration
            ends = template.ends(
                states, np.where(explores & (scores > -np.inf), noise + 1, scores).argmax(axis=1)
            )
            total += self._discount**step * (alive * template.rewards(ends)).mean()
            alive = alive * template.chance_of_going_on(ends[:, blocks])
            if alive.max() * self._discount**step < 1e-6:
                break
            leaves = ends[:, :blocks]
            entry = line.searchsorted(before[leaves] + self._rng.random(leaves.shape), "right")
            entry = np.clip(entry, chances.indptr[leaves], chances.indptr[leaves + 1] - 1)
            states = template.frame.states_of(chances.indices[entry])
        return np.vstack(visited), float(total)

    def _features_of_leaves(self) -> sparse.csr_array:
        """[nodes, features]. A feature is one value of one state variable."""
        template, entries = self._template, self._template.chances.tocoo()
        block = template.circuit.variable[entries.row] - len(template.frame.given)
        parts = []
        for index, (members, values) in enumerate(template.frame.blocks):
            own = np.flatnonzero(block == index)
            for member, codes in zip(members, values.T, strict=True):
                parts.append(
                    (
                        entries.data[own],
                        entries.row[own],
                        self._first[member] + codes[entries.col[own]],
                    )
                )
        data, nodes, features = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((data, (nodes, features)), (entries.shape[0], self._first[-1]))

    def _interacting_features(self) -> tuple[Ints, Ints]:
        """Values of two variables that gates test in a row, those nearest a root first."""
        circuit, frame = self._template.circuit, self._template.frame
        state, found = len(frame.state), dict[tuple[int, int], None]()
        block_of = {
            member: index for index, block in enumerate(frame.blocks) for member in block.members
        }

        def features(gate: int) -> list[tuple[int, int]]:
            tested = int(circuit.variable[gate])
            if tested >= state:
                return (
                    []
                    if tested == state
                    else [(each, 1) for each in frame.tallies[tested - state - 1]]
                )
            return [
                (tested, 1 if len(frame.state[tested].labels) == 2 else int(circuit.high[gate]))
            ]

        level = [(int(root), list[tuple[int, int]]()) for root in self._template.roots[::-1]]
        while level and len(found) < _MOST_PAIRS:
            deeper = []
            for node, above in level:
                if circuit.kind[node] != SUM:
                    continue
                own = features(node)
                for one, other in ((one, other) for one in own for other in above):
                    if block_of[one[0]] != block_of[other[0]]:
                        low, high = sorted(self._first[each] + code for each, code in (one, other))
                        found[low, high] = None
                below = circuit.child[circuit.first[node] : circuit.first[node + 1]]
                deeper += [(int(child), own or above) for child in below]
            level = list({(node, tuple(above)): (node, above) for node, above in deeper}.values())
        first, second = np.array(list(found)[:_MOST_PAIRS], np.int64).reshape(-1, 2).T
        return first, second
