"""A plan that takes the action with the best reward and afterstate."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_planning.planners.fitted.lookahead import Candidates, Lookahead
from spmn_planning.planners.fitted.network import CLOCK_FEATURES, Evaluator, Weights
from spmn_planning.planners.plans import Choice

_STATES_AT_ONCE = 2048
"""Their afterstates stay in the processor's cache."""


class Appraisal(NamedTuple):
    candidates: Candidates
    later: Floats
    """For each pair, the return that is expected on top of its afterstate's reward."""
    distinct: Ints
    """Pairs with the same number here have the same afterstate."""
    best: Ints
    """Each state's best pair."""

    def values(self, pairs: Ints | slice) -> Floats:
        return self.candidates.afterstates.rewards[pairs] + self.later[pairs]


class FittedPlan:
    """`baseline` has an entry for each number of steps left, which the network's output adds to.

    With more steps left than it has entries, the choices are those for its last.
    """

    is_exact = False

    def __init__(self, lookahead: Lookahead, weights: Weights, baseline: Floats) -> None:
        self.lookahead = lookahead
        self.weights = weights
        self.baseline = baseline
        self._evaluator = Evaluator(weights, lookahead.forecaster, len(baseline) - 1)
        # After the last step nothing follows, but an approximate reward still needs correcting.
        self._counts = np.arange(len(baseline)) > lookahead.forecaster.is_reward_exact

    def arrays(self) -> dict[str, Floats]:
        return self.weights._asdict() | {"baseline": self.baseline}

    @classmethod
    def from_arrays(cls, lookahead: Lookahead, arrays: dict[str, Floats]) -> "FittedPlan":
        """Raises ValueError unless they are what `arrays` gives for such a problem."""
        weights = Weights(*(np.ascontiguousarray(arrays[n], np.float32) for n in Weights._fields))
        baseline = np.ascontiguousarray(arrays["baseline"], float)
        wide, deep = weights.second.shape
        inputs = lookahead.forecaster.features + CLOCK_FEATURES
        shapes = [(inputs, wide), (wide,), (wide, deep), (deep,), (deep, 1), (1,)]
        is_finite = all(np.abs(each).max() < np.inf for each in (*weights, baseline))
        if (
            [each.shape for each in weights] != shapes
            or baseline.shape[1:]
            or len(baseline) < 2
            or not is_finite
        ):
            raise ValueError("its plan does not fit its problem")
        return cls(lookahead, weights, baseline)

    def appraise(self, states: States, steps_left: Ints, legal: Bools | None) -> Appraisal:
        candidates = self.lookahead.candidates(states, legal)
        first, _, afterstates = candidates
        outputs, distinct = self._evaluator(afterstates, first, steps_left)
        later, best = _best(
            first, afterstates.rewards, outputs, steps_left, self.baseline, self._counts
        )
        return Appraisal(candidates, later, distinct, best)

    def choose(self, states: States, steps_left: int, allowed: Bools | None = None) -> Choice:
        if len(states) > (size := self.lookahead.affordable(_STATES_AT_ONCE)):
            parts = [slice(start, start + size) for start in range(0, len(states), size)]
            choices = [
                self.choose(states[p], steps_left, None if allowed is None else allowed[p])
                for p in parts
            ]
            return Choice(*map(np.concatenate, zip(*choices, strict=True)))
        legal = self.lookahead.legal(states)
        is_guessed = np.zeros(len(states), bool)
        if allowed is not None:
            both = allowed if legal is None else legal & allowed
            is_guessed = np.count_nonzero(both[:, self.lookahead.distinct], axis=1) == 0
            legal = np.where(is_guessed[:, None], True, both)
        found = self.appraise(states, self._clocks(states, steps_left), legal)
        return Choice(found.candidates.actions[found.best], is_guessed)

    def values(self, states: States, steps_left: int) -> Floats:
        found = self.appraise(
            states, self._clocks(states, steps_left), self.lookahead.legal(states)
        )
        first, actions, _ = found.candidates
        table = np.full((len(states), len(self.lookahead.twin)), -np.inf)
        table[np.arange(len(states)).repeat(np.diff(first)), actions] = found.values(slice(None))
        return table[:, self.lookahead.twin]

    def _clocks(self, states: States, steps_left: int) -> Ints:
        return np.array([min(steps_left, len(self.baseline) - 1)]).repeat(len(states))


@kernel
def _best(
    first: Ints, rewards: Floats, outputs: Floats, steps_left: Ints, baseline: Floats, counts: Bools
) -> tuple[Floats, Ints]:
    later = np.zeros(len(rewards))
    best = first[:-1].copy()
    for state, steps in enumerate(steps_left):
        most = -np.inf
        for pair in range(first[state], first[state + 1]):
            later[pair] = baseline[steps] + outputs[pair] if counts[steps] else 0.0
            if rewards[pair] + later[pair] > most:
                most = rewards[pair] + later[pair]
                best[state] = pair
    return later, best
