"""The policies that a learned one is compared with: a tabular model and fitted Q."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.steps import Steps
from spmn_planning.data.table import group_rows
from spmn_rollouts.policies import (
    DeterministicPolicy,
    NoopPolicy,
    Policy,
    RandomPolicy,
    Turn,
    one_hot,
)
from spmn_rollouts.trajectories import Trajectories

_TREES, _LEAF_ROWS, _MOST_FITS = 50, 2, 40


@dataclass(frozen=True)
class _Frequencies:
    """A log, by its distinct pairs of an observation and an action."""

    states: Ints
    state: Ints
    action: Ints
    counts: Floats
    rewards: Floats
    moves: sparse.csr_array
    """[pairs, states]. A row lacks the share of its steps that ended the episode."""

    @classmethod
    def of(cls, data: Trajectories) -> "_Frequencies":
        steps = Steps.of(data)
        reached = np.where(steps.is_followed, steps.next_states, steps.states)
        columns = np.hstack([steps.states, reached])
        number, example = group_rows(columns, columns.shape[1])
        now, then = np.split(number, 2)
        pair, first = group_rows([now, steps.actions], len(now))
        counts = np.bincount(pair)
        shares = steps.goes_on / counts[pair]
        moves = sparse.csr_array((shares, (pair, then)), (len(counts), len(example)))
        rewards = np.bincount(pair, steps.rewards) / counts
        return cls(columns.T[example], now[first], steps.actions[first], counts, rewards, moves)


class _Greedy(DeterministicPolicy):
    """Takes the legal action with the highest score."""

    def scores(self, turn: Turn) -> Floats:
        raise NotImplementedError

    def act(self, turn: Turn) -> Ints:
        scores = np.maximum(self.scores(turn), -1e300)
        if turn.legal is not None:
            scores = np.where(turn.legal, scores, -np.inf)
        return scores.argmax(axis=1)


class TabularPolicy(_Greedy):
    """Value iteration on the log's own frequencies. A state that it never left is the worst."""

    def __init__(self, data: Trajectories) -> None:
        log = _Frequencies.of(data)
        self._states = pd.MultiIndex.from_arrays(log.states.T)
        self._choices = list[Ints]()
        values = np.zeros(len(log.states))
        for _ in range(data.horizon):
            table = np.full((len(values), len(data.action_names)), -np.inf, np.float32)
            table[log.state, log.action] = log.rewards + data.discount * (log.moves @ values)
            values = table.max(axis=1).astype(float)
            values = np.maximum(values, values[values > -np.inf].min())
            self._choices.insert(0, np.append(table.argmax(axis=1), 0))

    def scores(self, turn: Turn) -> Floats:
        numbers = self._states.get_indexer(pd.MultiIndex.from_arrays(turn.observations.T))
        return one_hot(self._choices[turn.step][numbers], turn.action_count)


class FittedQPolicy(_Greedy):
    """Fitted Q iteration on 50 extra trees, with one fit per step of the horizon, up to `fits`."""

    def __init__(self, data: Trajectories, fits: int = _MOST_FITS) -> None:
        from sklearn.ensemble import ExtraTreesRegressor

        log = _Frequencies.of(data)
        self._actions = len(data.action_names)
        features = self._features(log.states[log.state], log.action)
        values = np.zeros(len(log.states))
        self._forest = ExtraTreesRegressor(_TREES, random_state=0)
        # Rows are distinct pairs with weights, so the least leaf is stated as a weight.
        self._forest.set_params(
            min_weight_fraction_leaf=min(0.5, (_LEAF_ROWS - 0.5) / log.counts.sum())
        )
        for fit in range(min(fits, data.horizon)):
            values = self._values(log.states).max(axis=1) if fit else values
            self._forest.fit(
                features, log.rewards + data.discount * (log.moves @ values), log.counts
            )

    def scores(self, turn: Turn) -> Floats:
        number, example = group_rows(turn.observations.T, len(turn))
        return self._values(turn.observations[example])[number]

    def _values(self, states: Ints) -> Floats:
        found = []
        for part in np.array_split(states, 1 + len(states) * self._actions // 100_000):
            actions = np.tile(np.arange(self._actions), len(part))
            found.append(
                self._forest.predict(self._features(part.repeat(self._actions, axis=0), actions))
            )
        return np.concatenate(found).reshape(len(states), self._actions)

    def _features(self, states: Ints, actions: Ints) -> Floats:
        return np.hstack([states, actions[:, None] == np.arange(self._actions)], dtype=np.float32)


BASELINES: dict[str, Callable[[Trajectories], Policy]] = {
    "random": lambda _: RandomPolicy(),
    "noop": lambda _: NoopPolicy(),
    "tabular": TabularPolicy,
    "fitted-q": FittedQPolicy,
}
