"""The reachable states of a problem, with exact rewards and transitions."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spmn_common.arrays import Bools, Floats, Ints, ranges
from spmn_common.errors import TooLargeError
from spmn_common.row_index import RowIndex
from spmn_envs.exact.outcomes import Batch, list_outcomes
from spmn_envs.exact.packing import Packing
from spmn_envs.exact.products import Products, list_states, support_sizes
from spmn_envs.problems import Problem
from spmn_envs.simulator import Simulator


@dataclass(frozen=True)
class Budget:
    """How much exact computation to attempt. Limits count work, so no machine differs."""

    states: int = 2_000_000
    pairs: int = 100_000_000
    """States times actions, legal or not."""
    outcomes: int = 5_000_000
    """Legal state-action pairs, times the outcomes of any draws that several fluents share."""
    cells: int = 250_000_000
    """Outcomes times fluents."""
    transitions: int = 50_000_000
    """Next states that are listed one by one."""
    multiplications: int = 30_000_000_000
    """Over all steps of value iteration."""

    def check(self, limit: str, amount: float, what: str) -> None:
        if amount > getattr(self, limit):
            raise TooLargeError(f"it has more than {getattr(self, limit):,} {what}")


_PAIRS_AT_ONCE = 1 << 18
FULL = Budget()
CHEAP = Budget(200_000, 20_000_000, 500_000, 25_000_000, 10_000_000, 2_000_000_000)
"""About a second. For exact values that merely accompany a simulation."""


@dataclass(frozen=True, eq=False)
class Chain:
    """State 0 is the initial state. A *pair* is a state with one of its legal actions.

    Final states, and states first reached after the last step, have no pairs.
    """

    packing: Packing
    index: RowIndex
    pair_state: Ints
    """In ascending order."""
    pair_action: Ints
    reward: Floats
    """The mean reward of each pair."""
    mixture: sparse.csr_array
    """Each pair's next state, as a mixture of `products`."""
    products: Products

    def __len__(self) -> int:
        return len(self.index)

    @functools.cached_property
    def states(self) -> Ints:
        """One row of fluent values per state."""
        return self.packing.unpack(self.index.rows)

    @functools.cached_property
    def first_pair(self) -> Ints:
        """Where each state's pairs start, then the number of pairs."""
        return np.searchsorted(self.pair_state, np.arange(len(self) + 1))

    def find(self, states: Ints) -> Ints:
        """The number of each state, or -1 if it is not reachable."""
        return self.index.find(self.packing.pack(states))

    def back_up(self, values: Floats, discount: float) -> Floats:
        """The value of each pair, given that of each state one step later."""
        return self.reward + discount * (self.mixture @ self.products.expect(values))

    def pairs_of(self, states: Ints) -> tuple[Ints, Ints]:
        """The pairs of the given states, each with its position in `states`."""
        counts = np.diff(self.first_pair)[states]
        return ranges(self.first_pair[states], counts), np.arange(len(states)).repeat(counts)


def explore(problem: Problem, steps: float, budget: Budget, observations: bool = False) -> Chain:
    """Search breadth first, for at most `steps` steps. Raises TooLargeError past the budget.

    With `observations`, a POMDP's latest observation counts as part of the state.
    """
    return _Search(problem, budget, observations).run(steps)


class _Search:
    def __init__(self, problem: Problem, budget: Budget, observations: bool) -> None:
        self._problem, self._budget = problem, budget
        self._fluents = problem.fluents if observations else problem.state_fluents
        self._program = problem.programs.outcomes(len(self._fluents))
        self._packing = Packing(self._fluents)
        self._positions = np.array(self._packing.positions, np.int64)[self._program.independent]
        words = self._packing.words
        self._states = RowIndex(words)
        self._products = RowIndex(words + len(self._positions))
        self._supports = RowIndex(2 * words)
        self._pairs = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
        self._outcomes = [(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))]
        self._pair_count = self._outcome_count = self._listed = 0

    def run(self, steps: float) -> Chain:
        initial = np.array([[fluent.default for fluent in self._fluents]], np.int32)
        self._states.add(self._packing.pack(initial))
        chunk = max(1, _PAIRS_AT_ONCE // self._problem.action_count)
        done = 0
        for step in itertools.count():
            known = len(self._states)
            if step >= steps or done == known:
                break
            self._budget.check("pairs", known * self._problem.action_count, "states times actions")
            if not (self._problem.programs.has_masks or self._problem.programs.can_end):
                self._check_outcomes(known * self._problem.action_count)
            for start in range(done, known, chunk):
                self._expand(start, min(start + chunk, known))
            done = known

        state, action = map(np.concatenate, zip(*self._pairs, strict=True))
        pair, product, probability, reward = map(np.concatenate, zip(*self._outcomes, strict=True))
        bases, chances = np.split(self._products.rows, [self._packing.words], axis=1)
        products = Products(bases, chances.view(np.float64), self._positions, self._states)
        if products.needs_matrix:
            self._budget.check("transitions", products.transitions, "transitions")
        mixture = sparse.csr_array((probability, (pair, product)), (len(state), len(bases)))
        rewards = np.bincount(pair, probability * reward, len(state))
        return Chain(self._packing, self._states, state, action, rewards, mixture, products)

    def _check_outcomes(self, count: int) -> None:
        self._budget.check("outcomes", count, "outcomes of state-action pairs")
        cells = count * (len(self._fluents) + self._program.shared_draws)
        self._budget.check(
            "cells", cells, "fluent values over the outcomes of its state-action pairs"
        )

    def _expand(self, start: int, stop: int) -> None:
        states = self._packing.unpack(self._states.rows[start:stop])
        state, action = np.nonzero(self._available(states))
        self._pairs.append((start + state, action))
        for batch in list_outcomes(self._program, states, state, action):
            self._outcome_count += len(batch.pair)
            self._check_outcomes(self._outcome_count)
            product = self._add_products(batch)
            self._outcomes.append(
                (self._pair_count + batch.pair, product, batch.probability, batch.reward)
            )
        self._pair_count += len(state)

    def _available(self, states: Ints) -> Bools:
        simulator = Simulator(self._problem, len(states))
        simulator.set_states(states)
        masks = simulator.action_masks()
        everything = np.ones(self._problem.action_count, bool)
        return simulator.active()[:, None] & (everything if masks is None else masks)

    def _add_products(self, batch: Batch) -> Ints:
        """Number the batch's products, and add the states that they can give."""
        independent = self._program.independent
        certain = batch.chances >= 1
        chances = np.where(certain, 0.0, np.abs(batch.chances))
        batch.states[:, independent] = certain
        bases = self._packing.pack(batch.states)
        batch.states[:, independent] = batch.chances > 0

        known = len(self._supports)
        support = self._supports.add(np.hstack([bases, self._packing.pack(batch.states)]))
        example = np.empty(len(self._supports) - known, np.int64)
        example[support[support >= known] - known] = np.flatnonzero(support >= known)
        sizes = support_sizes(chances[example])
        self._listed += sizes.sum()
        self._budget.check("states", sizes.max(initial=0), "reachable states")
        self._budget.check("transitions", self._listed, "transitions")
        for states, _ in list_states(bases[example], chances[example], self._positions):
            self._states.add(states)
            self._budget.check("states", len(self._states), "reachable states")
        return self._products.add(np.hstack([bases, chances.view(np.uint64)]))
