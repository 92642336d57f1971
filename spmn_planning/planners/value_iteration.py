"""Backward induction over a chain's listed states."""

import functools
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, narrowest
from spmn_common.kernels import kernel
from spmn_envs.exact.chain import Budget, Chain
from spmn_envs.models import States
from spmn_planning.planners.action_table import ActionTable
from spmn_planning.planners.plans import Choice

_STORED_VALUES = 30_000_000
"""Past this, only some steps' values are kept, and the others are worked out again on demand."""


class Caution(NamedTuple):
    """How the choices on a learned model differ from those that are best if it is true."""

    standard_errors: float
    """Taken off each action's value."""
    impatience: float
    """A further discount on each step, so that among equally good plans the quickest is taken."""
    tolerance: float
    """The relative change below which values count as settled."""


class _Values(NamedTuple):
    """Of each state, with some number of steps left."""

    ranked: Floats
    """What the choices maximise."""
    earned: Floats
    """What they earn."""


class ExactPlan:
    """The best action for every listed state and number of steps left."""

    is_exact = True

    def __init__(
        self,
        chain: Chain,
        action_count: int,
        steps: int,
        discount: float,
        budget: Budget,
        caution: Caution | None = None,
    ) -> None:
        budget.check("multiplications", steps * chain.work, "multiplications in value iteration")
        self.chain = chain
        self._action_count = action_count
        self._discount = discount
        self._caution = caution
        self._spacing = 1 + steps * len(chain) // _STORED_VALUES
        by_step: list[Ints] = []
        values = _Values(*np.zeros((2, len(chain))))
        self._stored = [values]
        cells = 0
        for steps_left in range(1, steps + 1):
            before = values
            values, pairs = self._back_up(before)
            actions = self._pair_action[pairs]
            # Far from the end the choices seldom change, and are then stored once.
            if by_step and np.array_equal(actions, by_step[-1]):
                actions = by_step[-1]
            else:
                cells += len(chain)
            budget.check("cells", cells, "choices over its horizon")
            by_step.append(actions)
            if steps_left % self._spacing == 0:
                self._stored.append(values)
            if self._has_settled(before, values):
                break
        self.value = chain.at_start(values.earned)
        self.table = ActionTable(chain.packing, chain.index, np.diff(chain.first_pair) > 0, by_step)

    def choose(self, states: States, steps_left: int, allowed: Bools | None = None) -> Choice:
        numbers, is_guessed = self.table.nearest(states)
        actions = self.table.of(numbers, steps_left)
        if allowed is not None and not (is_fine := allowed[np.arange(len(actions)), actions]).all():
            scores = self._by_action(self._pair_values(steps_left).ranked, numbers[~is_fine])
            scores[~allowed[~is_fine]] = -np.inf
            actions[~is_fine] = scores.argmax(axis=1)
            is_guessed[~is_fine] |= scores.max(axis=1) == -np.inf
        return Choice(actions, is_guessed)

    def values(self, states: States, steps_left: int) -> Floats:
        """An action that leads only within its own uncertainty is put behind the chosen one."""
        numbers = self.table.nearest(states)[0]
        ranked, earned = (self._by_action(each, numbers) for each in self._pair_values(steps_left))
        best = ranked.argmax(axis=1)[:, None]
        chosen = np.take_along_axis(earned, best, 1)
        with np.errstate(invalid="ignore"):  # A final state has no action at all.
            lag = ranked - np.take_along_axis(ranked, best, 1)
        return np.where(earned > chosen, chosen + lag, earned)

    def _back_up(self, later: _Values) -> tuple[_Values, Ints]:
        """The values one step earlier, and each state's best pair, or -1 if it has none."""
        worth = self._worth_of_pairs(later)
        pairs, ranked, earned = _best_pairs(self.chain.first_pair, *worth)
        return _Values(ranked, earned if self._caution else ranked), pairs

    def _worth_of_pairs(self, later: _Values) -> _Values:
        chain = self.chain
        if self._caution is None:
            return _Values(*[chain.back_up(later.earned, self._discount)] * 2)
        mean = chain.expect(later.ranked)
        spread = np.maximum(chain.expect(later.ranked**2) - mean**2, 0)
        mean -= self._caution.standard_errors * np.sqrt(spread * chain.doubt)
        return _Values(
            ranked=chain.reward + self._discount * (1 - self._caution.impatience) * mean,
            earned=chain.back_up(later.earned, self._discount),
        )

    @functools.cached_property
    def _pair_action(self) -> Ints:
        """With a last entry for the states that have no pair."""
        return np.append(self.chain.pair_action, 0).astype(narrowest(0, self._action_count))

    def _has_settled(self, before: _Values, now: _Values) -> bool:
        tolerance = self._caution.tolerance if self._caution else 0
        return all(
            np.abs(new - old).max() <= tolerance * np.abs(new).max()
            for old, new in zip(before, now, strict=True)
        )

    def _pair_values(self, steps_left: int) -> _Values:
        stored, beyond = divmod(min(steps_left, len(self.table.actions)) - 1, self._spacing)
        later = self._stored[stored]
        for _ in range(beyond):
            later, _ = self._back_up(later)
        return self._worth_of_pairs(later)

    def _by_action(self, of_pairs: Floats, numbers: Ints) -> Floats:
        pairs, rows = self.chain.pairs_of(numbers)
        table = np.full((len(numbers), self._action_count), -np.inf)
        table[rows, self.chain.pair_action[pairs]] = of_pairs[pairs]
        return table


@kernel
def _best_pairs(first: Ints, ranked: Floats, earned: Floats) -> tuple[Ints, Floats, Floats]:
    """Each state's first best pair, and its two values."""
    best = np.full(len(first) - 1, -1)
    values = np.zeros((2, len(best)))
    for state in range(len(best)):
        for pair in range(first[state], first[state + 1]):
            if best[state] < 0 or ranked[pair] > values[0, state]:
                best[state] = pair
                values[0, state] = ranked[pair]
                values[1, state] = earned[pair]
    return best, values[0], values[1]
