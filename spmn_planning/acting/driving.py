"""A policy that is driven from outside, one step at a time, by whoever runs the environment."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import InputError
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_envs.simulator import as_states
from spmn_rollouts.environments import Noise
from spmn_rollouts.policies import Policy, Turn, blank_memory, choose

_MOST_ANSWERS = 20_000
"""A few megabytes."""


@dataclass(slots=True)
class _Cohort:
    """The episodes of a batch that began together."""

    members: Ints
    step: int
    memory: np.ndarray

    def without(self, leaving: Bools) -> "_Cohort | None":
        stays = ~leaving[self.members]
        return _Cohort(self.members[stays], self.step, self.memory[stays]) if stays.any() else None


class _Answer(NamedTuple):
    actions: Ints
    memory: np.ndarray
    fallbacks: int


class Driver:
    """Keeps each episode's step and memory. It is also the situation of its policy's turns."""

    def __init__(self, policy: Policy, problem: Problem | None, seed: int | None) -> None:
        self.policy: Any = policy
        self.action_count = 0
        self.decisions = self.fallbacks = 0
        self._problem = problem
        self._noise = Noise(seed)
        self._answers: dict[object, _Answer] | None = {} if hasattr(policy, "is_pure") else None
        self.reset()

    def reset(self) -> None:
        self._cohorts: list[_Cohort] = []
        self._episodes = 0
        self.step = 0
        """Of the episodes, as long as they go together. Otherwise 0."""

    def carry_on_from(self, other: "Driver") -> None:
        for name in ("step", "decisions", "fallbacks", "_cohorts", "_episodes"):
            setattr(self, name, getattr(other, name))

    def act(self, rows: States, legal: Bools | None) -> Ints:
        """For episodes that all go on."""
        if len(cohorts := self._cohorts_of(len(rows))) > 1:
            return self.act_apart(rows, legal, *np.zeros((2, len(rows)), bool))
        cohort, key = cohorts[0], None
        if len(rows) == 1 and self._answers is not None:
            # A lone episode meets the same few situations, and kernels' overhead would dominate.
            mask = None if legal is None else legal.tobytes()
            key = cohort.step, cohort.memory.tobytes(), rows.tobytes(), rows.dtype, mask
        answer = self._answers.get(key) if self._answers else None
        actions, cohort.memory, fallbacks = answer or self._answer(cohort, rows, legal, key)
        self.step = cohort.step = cohort.step + 1
        self.decisions += len(rows)
        self.fallbacks += fallbacks
        return actions

    def act_apart(self, rows: States, legal: Bools | None, starts: Bools, ignored: Bools) -> Ints:
        """Some episodes start afresh. The `ignored` actions may have no effect, so do not count."""
        self.step = 0
        cohorts = self._cohorts_of(len(rows))
        if starts.any():
            fresh = _Cohort(np.flatnonzero(starts), 0, blank_memory(int(starts.sum())))
            self._cohorts = [*filter(None, (each.without(starts) for each in cohorts)), fresh]
        actions = np.zeros(len(rows), np.int32)
        for cohort in self._cohorts:
            own = cohort.members
            turn = self._turn(cohort, rows[own], None if legal is None else legal[own])
            actions[own] = choose(self.policy, turn)
            cohort.memory = turn.memory
            cohort.step += 1
            if turn.fallbacks is not None:
                self.fallbacks += int(np.count_nonzero(turn.fallbacks & ~ignored[own]))
        self.decisions += int(np.count_nonzero(~ignored))
        return actions

    def states(self) -> States:
        if self._problem is None or self._problem.is_pomdp:
            raise InputError("No agent can follow this policy: it needs the hidden state.")
        return as_states(self._rows, self._problem)

    def observations(self) -> States:
        return self._rows

    def action_masks(self) -> Bools | None:
        return self._legal

    def active(self) -> None:
        return None

    def noise(self) -> Ints:
        self._is_random = True
        return self._noise.take(len(self._rows))

    def _cohorts_of(self, episodes: int) -> list[_Cohort]:
        if not self._cohorts:
            self._cohorts = [_Cohort(np.arange(episodes), 0, blank_memory(episodes))]
            self._episodes = episodes
        if episodes != self._episodes:
            raise InputError(
                f"The batch had {self._episodes} episodes and now has {episodes}. Call reset()."
            )
        return self._cohorts

    def _turn(self, cohort: _Cohort, rows: States, legal: Bools | None) -> Turn:
        turn = Turn(self, cohort.step, cohort.memory)
        turn.observations = self._rows = rows
        turn.legal = self._legal = legal
        self._is_random = False
        return turn

    def _answer(self, cohort: _Cohort, rows: States, legal: Bools | None, key: object) -> _Answer:
        turn = self._turn(cohort, rows, legal)
        actions = choose(self.policy, turn)
        # Counting bytes is quicker than NumPy for one episode.
        fallbacks = 0 if turn.fallbacks is None else turn.fallbacks.tobytes().count(1)
        answer = _Answer(actions, turn.memory, fallbacks)
        if key and self._answers is not None and not self._is_random:
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.clear()
            self._answers[key] = answer
        return answer
