"""Any policy as an agent for a Gymnasium environment, a batch of them, or pyRDDLGym."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import InputError
from spmn_envs.models import States
from spmn_envs.preconditions import Preconditions
from spmn_envs.problems import Problem, as_problem
from spmn_envs.simulator import as_states
from spmn_envs.upstream import BaseAgent
from spmn_envs.variables import action_assignment
from spmn_planning.acting.autoreset import EpisodeStarts, mode_of
from spmn_planning.acting.choices import PolicyChoice, as_policy, model_policy
from spmn_planning.data.variable import MISSING
from spmn_planning.models.protocol import LearnedModel
from spmn_planning.planners.exact import Solution
from spmn_rollouts.environments import Noise, as_legal
from spmn_rollouts.policies import Turn, blank_memory, choose
from spmn_rollouts.spaces import Spaces, action_ids, flatten


@dataclass(slots=True)
class _Shown:
    """A situation that the agent is told of."""

    rows: States
    legal: Bools | None
    action_count: int
    problem: Problem | None
    source: Noise

    def observations(self) -> States:
        return self.rows

    def states(self) -> States:
        if self.problem is None or self.problem.is_pomdp:
            raise InputError("No agent can follow this policy: it needs the hidden state.")
        return as_states(self.rows, self.problem)

    def action_masks(self) -> Bools | None:
        return self.legal

    def active(self) -> None:
        return None

    def noise(self) -> Ints:
        return self.source.take(len(self.rows))


@dataclass(slots=True)
class _Cohort:
    """The episodes of a batch that began together."""

    members: Ints
    step: int
    memory: np.ndarray

    def without(self, leaving: Bools) -> "_Cohort | None":
        stays = ~leaving[self.members]
        return _Cohort(self.members[stays], self.step, self.memory[stays]) if stays.any() else None


class Agent(BaseAgent):
    """Acts on what it observes, and keeps each episode's step and memory.

    Args:
        model: A model with decisions, or anything else that `evaluate` takes as a policy.
        problem: A problem, against which a model is checked and matched by name. Otherwise
            observations must be laid out as in the data. Or the environment that it will act in.
        seed: For choosing within a group of equally good actions.
        autoreset: How a vector environment resets: `next-step`, `same-step` or `disabled`. By
            default the environment is asked if it is given, and otherwise its observations tell.
    """

    def __init__(
        self,
        model: PolicyChoice,
        problem: Any = None,
        seed: int | None = 0,
        *,
        autoreset: Any = None,
    ) -> None:
        self.follows = self.model = getattr(model, "model_", model)
        space = getattr(problem, "single_action_space", getattr(problem, "action_space", None))
        self._starts = EpisodeStarts(autoreset or mode_of(problem), self._could_start)
        own = getattr(self.model, "problem", None)
        self._problem = own if problem is None or space is not None else as_problem(problem)
        self._bind(None if space is None else action_ids(space))
        self._noise = Noise(seed)
        self._decisions = self._fallbacks = 0
        self.reset()

    @property
    def fallback_rate(self) -> float:
        """The share of its decisions so far that met a situation which the data never showed."""
        return self._fallbacks / max(1, self._decisions)

    def reset(self) -> None:
        """Start a new episode, or a new batch of them."""
        self._cohorts: list[_Cohort] = []
        self._starts.reset()
        self._is_repeating = False

    def act(self, observation: Any, action_mask: Any = None, done: Any = None) -> Any:
        """The action for one observation, or an array of them for a batch with a row per episode.

        Args:
            observation: What the environment returned.
            action_mask: `info["action_mask"]`, if some actions can be illegal.
            done: For a batch, `terminated | truncated` of the last step.
        """
        self._is_repeating = done is not None
        rows, is_single = self._as_rows(observation, done)
        legal = None if action_mask is None else self._as_legal(action_mask, len(rows))
        if not self._cohorts:
            self._cohorts = [_Cohort(np.arange(len(rows)), 0, blank_memory(len(rows)))]
            self._episodes = len(rows)
        if len(rows) != self._episodes:
            raise InputError(
                f"The batch had {self._episodes} episodes and now has {len(rows)}. Call reset()."
            )
        if done is None and len(self._cohorts) == 1:
            actions = self._choose(self._cohorts[0], rows, legal)
        else:
            done = np.broadcast_to(np.asarray(done, bool), len(rows))
            actions = self._act_out_of_step(rows, legal, done)
        if is_single:
            return actions.item(0) + self._first_action
        return actions + self._first_action

    def sample_action(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """pyRDDLGym's interface: a dictionary of ground fluents in, one of legal actions out."""
        try:
            observation = self._observation_in(state)
        except KeyError as name:
            raise InputError(
                f"The model observes {name}, and the state has no such fluent."
            ) from None
        mask = self._preconditions and self._preconditions.legal(state)
        action = self.act(observation, mask) - self._first_action
        return action_assignment(str(self._actions[action]))

    def _bind(self, ids: tuple[int, ...] | None) -> None:
        problem = self._problem
        if problem is not None:
            self._policy: Any = as_policy(self.model, problem)
            self._actions: Any = problem.actions
            self._preconditions = Preconditions.of(problem)
        elif isinstance(self.model, LearnedModel):
            self._policy = model_policy(
                self.model, Spaces("the environment", {}, ids) if ids else None
            )
            self._actions = self._policy.binding(0).actions
            stored = self.model.preconditions
            self._preconditions = Preconditions.loads(stored, self._actions) if stored else None
        else:
            raise InputError("Only a model or a solution can be an agent without a problem.")
        first = (ids or self._actions)[0]
        self._first_action = first if ids or isinstance(self._actions, range) else 0

    def _step(self) -> int:
        """Where one episode is, for a table's model, whose stages may differ in their widths."""
        is_lone = len(self._cohorts) == 1 and not self._is_repeating
        return self._cohorts[0].step if is_lone else 0

    def _width(self) -> int:
        if self._problem is not None:
            return len(self._problem.observed)
        return self._policy.binding(self._step()).width

    def _action_count(self, step: int) -> int:
        return len(self._actions if self._problem else self._policy.binding(step).choices)

    def _as_rows(self, observation: Any, done: Any) -> tuple[States, bool]:
        """[episodes, entries], and whether it was one observation and not a batch."""
        width = self._width()
        if not isinstance(observation, np.ndarray) and isinstance(observation, Mapping | tuple):
            # A vector environment gives each part with a row per episode.
            episodes, odd = divmod(flatten(observation).size, max(1, width))
            is_batch = (episodes > 1 or np.ndim(done)) and not odd
            observation = flatten(observation, episodes if is_batch else None)
        values = np.asarray(observation)
        if values.dtype.kind not in "biuf":
            raise InputError("An observation must be numbers.")
        if values.ndim == 1 and width == 1:
            is_single = len(values) == 1 and not np.ndim(done)
        else:
            is_single = values.ndim < 2 or (values.size == width and len(values) > 1)
        rows = values.reshape(1, -1) if is_single else values.reshape(len(values), -1)
        if rows.shape[1] != width:
            raise InputError(f"An observation must have {width} values, not {rows.shape[1]}.")
        return rows, is_single

    def _as_legal(self, mask: Any, episodes: int) -> Bools | None:
        mask = np.asarray(mask)
        count = mask.size // episodes
        if isinstance(self._actions, range) and count != len(self._actions):
            # The data does not show the whole space: its last actions, or where it starts.
            first = max(self._actions.start, self._actions.stop - count)
            self._bind(tuple(range(first, first + count)))
        return as_legal(mask, episodes, self._action_count(self._step()))

    def _act_out_of_step(self, rows: States, legal: Bools | None, done: Bools) -> Ints:
        starts = self._starts(rows, done)
        if starts.any():
            fresh = _Cohort(np.flatnonzero(starts), 0, blank_memory(int(starts.sum())))
            self._cohorts = [*filter(None, (each.without(starts) for each in self._cohorts)), fresh]
        actions = np.zeros(len(rows), np.int32)
        for cohort in self._cohorts:
            own = cohort.members
            actions[own] = self._choose(
                cohort, rows[own], None if legal is None else legal[own], ~done[own]
            )
        return actions

    def _choose(
        self, cohort: _Cohort, rows: States, legal: Bools | None, counted: Any = None
    ) -> Ints:
        shown = _Shown(rows, legal, self._action_count(cohort.step), self._problem, self._noise)
        turn = Turn(shown, cohort.step, cohort.memory)
        actions = choose(self._policy, turn)
        cohort.memory = turn.memory
        cohort.step += 1
        self._decisions += len(rows) if counted is None else int(counted.sum())
        if turn.fallbacks is not None:
            guessed = turn.fallbacks if counted is None else turn.fallbacks & counted
            self._fallbacks += guessed.tobytes().count(1)  # Quicker than NumPy for one episode
        return actions

    def _could_start(self, rows: States) -> Bools:
        if self._problem is None or len(self._problem.starts.chances) > 1:
            return getattr(self._policy, "could_start", lambda _: np.ones(len(rows), bool))(rows)
        return (rows == self._problem.observe(self._problem.with_observations.starts.states)).all(1)

    def _observation_in(self, state: Mapping[str, Any]) -> list[Any]:
        if self._problem is not None:
            return [each.encode(state[each.name]) for each in self._problem.observation_fluents]
        binding = self._policy.binding(self._step())
        entries = zip(binding.variables, binding.columns, binding.labels, strict=True)
        return [
            0
            if (value := state[variable.name]) is None
            else variable.encode(value)
            if labels
            else value
            for variable, column, labels in entries
            if column != MISSING
        ]


class OptimalAgent(Agent):
    """Takes the best action for the state and the steps that are left."""

    def __init__(self, solution: Solution) -> None:
        if solution.is_upper_bound:
            raise InputError("No agent can follow a POMDP's solution: it needs the hidden state.")
        self.solution = solution
        super().__init__(solution)
