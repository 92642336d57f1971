"""How often each action was tried where each fact held. A *fact* is an observation's value."""

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.kernels import kernel
from spmn_planning.data.questions import Question
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.rewards import Terms
from spmn_planning.templates.scales import is_grid

_RANGES = 12
"""A measurement's facts are so many even ranges, and its two outermost codes."""
_FAMILIAR_TRIES = 3.0
"""A fact's bonus has halved once each action was tried there about this often."""
_BONUS = 2.0
"""For each step at a new fact, in standard deviations of the reward."""
_MOST_BONUSES = 48
_SURE_TRIES = 2.0
"""The least tried action is surely taken until it has so many tries, and then ever less often."""
_RAREST_FACTS = 3


class Novelty:
    def __init__(self, episodes: Episodes) -> None:
        steps = episodes.steps
        self._edges = []
        for variable in episodes.observations:
            size = len(variable.labels)
            even = np.linspace(1, size - 1, _RANGES + 1).astype(int)
            self._edges.append(
                np.unique([0, *even, size]) if is_grid(variable) else np.arange(size + 1)
            )
        self._first_fact = offsets([len(each) - 1 for each in self._edges])
        is_ranged = [*map(is_grid, episodes.observations)]
        self._is_ranged = np.repeat(is_ranged, np.diff(self._first_fact))
        self._first_code = offsets([each[-1] for each in self._edges])[:-1]
        facts = np.arange(self._first_fact[-1])
        self._fact_of = facts.repeat(np.concatenate([*map(np.diff, self._edges)]))
        actions = len(episodes.action.labels)
        self._tries = np.zeros((len(facts), actions), np.int32)
        for own in self._facts(steps.states.T).T:
            np.add.at(
                self._tries.reshape(-1),
                own * actions + steps.actions,
                steps.counts.astype(np.int32),
            )
        self._visits = self._tries.sum(axis=1)
        mean = np.average(steps.rewards, weights=steps.counts)
        spread = np.average((steps.rewards - mean) ** 2, weights=steps.counts) ** 0.5
        self._scale = max(spread, 0.2 * abs(mean)) or 1.0

    @property
    def known_facts(self) -> int:
        """Of the observations that are no measurements, whose ranges shift as the log grows."""
        return int((self._visits[~self._is_ranged] > 0).sum())

    def bonus(self, share: float) -> Terms:
        """For being where little was tried."""
        tries = self._visits / self._tries.shape[1]
        amounts = share * _BONUS * self._scale * _FAMILIAR_TRIES / (_FAMILIAR_TRIES + tries)
        conditions = [
            frozenset([Question(index, low, high - 1)])
            for index, edges in enumerate(self._edges)
            for low, high in zip(edges.tolist(), edges[1:].tolist(), strict=False)
        ]
        # A template never leads to a label that the log lacks.
        is_possible = (self._visits > 0) | self._is_ranged
        best = np.argsort(-amounts * is_possible, kind="stable")[
            : min(_MOST_BONUSES, is_possible.sum())
        ]
        return Terms([conditions[each] for each in best], amounts[best])

    def instead_of(self, planned: Ints, codes: Ints, legal: Bools, luck: Floats) -> Ints:
        """Swap some planned actions for little-tried ones, and count all as tried."""
        return _try_out(planned, self._facts(codes), legal, luck, self._tries, self._visits)

    def _facts(self, codes: Ints) -> Ints:
        """[rows, observations]"""
        return self._fact_of[codes[:, : len(self._first_code)] + self._first_code]


@kernel
def _try_out(
    planned: Ints, facts: Ints, legal: Bools, luck: Floats, tries: Ints, visits: Ints
) -> Ints:
    actions = planned.astype(np.int64)
    count = tries.shape[1]
    for row in range(len(facts)):
        own = facts[row]
        rarest = own[np.argsort(visits[own])[:_RAREST_FACTS]]
        fewest, chosen = np.inf, actions[row]
        for shift in range(count):
            action = (shift + int(luck[row] * 1e9)) % count
            for fact in rarest:
                if legal[row, action] and tries[fact, action] < fewest:
                    fewest, chosen = tries[fact, action], action
        if luck[row] < (_SURE_TRIES / (1 + fewest)) ** 2:
            actions[row] = chosen
        for fact in own:
            tries[fact, actions[row]] += 1
            visits[fact] += 1
    return actions
