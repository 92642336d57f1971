"""The reachable states of a model, with exact rewards and transitions."""

import functools
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, ranges
from spmn_common.errors import TooLargeError
from spmn_common.row_index import RowIndex
from spmn_envs.exact.packing import Packing
from spmn_envs.exact.products import Products, list_states, scatter_add, support_sizes
from spmn_envs.models import Model, Outcomes, States

if TYPE_CHECKING:
    from scipy import sparse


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
_CELLS_AT_ONCE = 1 << 24
FULL = Budget()
CHEAP = Budget(200_000, 20_000_000, 500_000, 25_000_000, 10_000_000, 2_000_000_000)
"""About a second. For exact values that merely accompany a simulation."""


class Mixture(NamedTuple):
    """Each pair's next state, as a mixture of products. The arrays have one entry per component."""

    pair: Ints
    product: Ints
    probability: Floats


@dataclass(frozen=True, eq=False)
class Chain:
    """The initial states come first. A *pair* is a state with one of its legal actions.

    Final states, and states first reached after the last step, have no pairs.
    """

    packing: Packing
    index: RowIndex
    start: Floats
    """The chance of each initial state."""
    pair_state: Ints
    """In ascending order."""
    pair_action: Ints
    reward: Floats
    """The mean reward of each pair."""
    doubt: Floats
    """For each pair, as in `Outcomes`."""
    mixture: Mixture
    products: Products

    def __len__(self) -> int:
        return len(self.index)

    @functools.cached_property
    def states(self) -> States:
        return self.packing.unpack(self.index.rows)

    @functools.cached_property
    def first_pair(self) -> Ints:
        """Where each state's pairs start, then the number of pairs."""
        return np.searchsorted(self.pair_state, np.arange(len(self) + 1))

    @property
    def work(self) -> float:
        """Multiplications in one call of `expect`. A component costs about as much as eight."""
        return self.products.work + 8 * len(self.mixture.pair)

    def find(self, states: States) -> Ints:
        """The number of each state, or -1 if it is not listed."""
        return self.index.find(self.packing.pack(states))

    def at_start(self, values: Floats) -> float:
        """The mean over the initial states, of values that are given for every state."""
        return float((self.start * values[: len(self.start)]).sum())

    def expect(self, values: Floats) -> Floats:
        """For each pair, the mean of the next state's value. One that is not listed counts as 0."""
        return scatter_add(*self.mixture, self.products.expect(values), len(self.reward))

    def back_up(self, values: Floats, discount: float) -> Floats:
        """The value of each pair, given that of each state one step later."""
        return self.reward + discount * self.expect(values)

    def pairs_of(self, states: Ints) -> tuple[Ints, Ints]:
        """The pairs of the given states, each with its position in `states`."""
        counts = self.first_pair[states + 1] - self.first_pair[states]
        return ranges(self.first_pair[states], counts), np.arange(len(states)).repeat(counts)

    @functools.cached_property
    def components(self) -> "sparse.csr_array":
        """[pairs, products]. Times `products.matrix`, it gives each pair's next states."""
        from scipy import sparse

        pair, product, probability = self.mixture
        return sparse.csr_array(
            (probability, (pair, product)), (len(self.reward), len(self.products))
        )


def explore(model: Model, steps: float, budget: Budget, known: States | None = None) -> Chain:
    """Search breadth first, for at most `steps` steps. Raises TooLargeError past the budget.

    `known` are states to search from as well as the initial ones.
    """
    return _Search(model, budget).run(steps, known)


class _Found(NamedTuple):
    """Some of `Outcomes`, with each next state replaced by the number of its product."""

    pair: Ints
    product: Ints
    probability: Floats
    reward: Floats
    doubt: Floats


class _Search:
    def __init__(self, model: Model, budget: Budget) -> None:
        self._model = model
        self._budget = budget
        self._packing = Packing(model.state_fluents)
        self._states = RowIndex(self._packing.words)
        self._supports = RowIndex(2 * self._packing.words)
        # How many fluents are independent shows only in the first outcomes.
        self._positions = np.zeros(0, np.int64)
        self._products = RowIndex(self._packing.words)
        self._pairs = [np.zeros((2, 0), np.int64)]
        self._found = [_Found(*np.zeros((2, 0), np.int32), *np.zeros((3, 0)))]
        self._pair_count = self._outcome_count = self._listed = 0

    def run(self, steps: float, known: States | None) -> Chain:
        model = self._model
        starts = self._states.add(self._packing.pack(model.starts.states))
        if known is not None:
            self._states.add(self._packing.pack(known))
        pairs = min(_PAIRS_AT_ONCE, _CELLS_AT_ONCE // max(1, len(model.state_fluents)))
        chunk = max(1, pairs // model.action_count)
        done = 0
        for step in itertools.count():
            count = len(self._states)
            if step >= steps or done == count:
                break
            self._budget.check("pairs", count * model.action_count, "states times actions")
            for start in range(done, count, chunk):
                self._expand(start, min(start + chunk, count))
            done = count

        state, action = np.hstack(self._pairs)
        found = _Found(*map(np.concatenate, zip(*self._found, strict=True)))
        bases, chances = np.split(self._products.rows, [self._packing.words], axis=1)
        products = Products(bases, chances.view(np.float64), self._positions, self._states)
        if products.needs_matrix:
            self._budget.check("transitions", products.transitions, "transitions")
        return Chain(
            packing=self._packing,
            index=self._states,
            start=np.bincount(starts, model.starts.chances),
            pair_state=state,
            pair_action=action,
            reward=np.bincount(found.pair, found.probability * found.reward, len(state)),
            doubt=np.bincount(found.pair, found.probability * found.doubt, len(state)),
            mixture=Mixture(found.pair, found.product, found.probability),
            products=products,
        )

    def _check_outcomes(self, count: float) -> None:
        self._budget.check("outcomes", count, "outcomes of state-action pairs")
        cells = count * len(self._model.state_fluents)
        self._budget.check("cells", cells, "fluent values over the outcomes of its pairs")

    def _expand(self, start: int, stop: int) -> None:
        states = self._packing.unpack(self._states.rows[start:stop])
        available = self._model.legal(states) & ~self._model.is_final(states)[:, None]
        state, action = np.nonzero(available)
        # If every state in hand has as few actions as the fewest here, a refusal need not wait.
        self._check_outcomes((len(self._states) - start) * available.sum(axis=1).min())
        self._pairs.append(np.array([start + state, action]))
        for outcomes in self._model.outcomes(states.T.take(state, axis=1).T, action):
            self._outcome_count += len(outcomes.pair)
            self._check_outcomes(self._outcome_count + outcomes.to_come)
            pair = (self._pair_count + outcomes.pair).astype(np.int32)
            product = self._add_products(outcomes)
            # A copy lets go of the memory that they are rows of.
            numbers = np.array([outcomes.probability, outcomes.reward, outcomes.doubt])
            self._found.append(_Found(pair, product, *numbers))
        self._pair_count += len(state)

    def _add_products(self, outcomes: Outcomes) -> Ints:
        """Number the outcomes' products, and add the states that they can give."""
        if not len(self._products):
            self._positions = self._packing.positions[outcomes.independent]
            self._products = RowIndex(self._packing.words + len(self._positions))
        states = outcomes.states
        is_certain = outcomes.chances >= 1
        chances = np.where(is_certain, 0.0, np.abs(outcomes.chances))
        states[:, outcomes.independent] = is_certain
        bases = self._packing.pack(states)
        states[:, outcomes.independent] = outcomes.chances > 0
        self._add_states(bases, self._packing.pack(states), chances)
        return self._products.add(np.hstack([bases, chances.view(np.uint64)]))

    def _add_states(self, least: Ints, most: Ints, chances: Floats) -> None:
        """Products that differ only in their chances give the same states, listed once."""
        known = len(self._supports)
        support = self._supports.add(np.hstack([least, most]))
        example = np.empty(len(self._supports) - known, np.int64)
        example[support[support >= known] - known] = np.flatnonzero(support >= known)
        sizes = support_sizes(chances[example])
        self._listed += sizes.sum()
        self._budget.check("states", sizes.max(initial=0), "reachable states")
        self._budget.check("transitions", self._listed, "transitions")
        for states, _ in list_states(least[example], chances[example], self._positions):
            self._states.add(states)
            self._budget.check("states", len(self._states), "reachable states")
