"""Any policy as an agent for a Gymnasium environment, a batch of them, or pyRDDLGym."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spmn_common.arrays import Bools
from spmn_common.errors import InputError
from spmn_envs.models import States
from spmn_envs.preconditions import Preconditions
from spmn_envs.problems import as_problem
from spmn_envs.upstream import BaseAgent
from spmn_envs.variables import action_assignment
from spmn_planning.acting.autoreset import EpisodeStarts, mode_of
from spmn_planning.acting.choices import PolicyChoice, as_policy, model_policy
from spmn_planning.acting.driving import Driver
from spmn_planning.circuit.network import Network
from spmn_planning.data.variable import MISSING
from spmn_planning.models.protocol import LearnedModel
from spmn_planning.planners.exact import Solution
from spmn_rollouts.environments import as_legal
from spmn_rollouts.spaces import Spaces, action_ids, flatten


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
        self._seed = seed
        self._bind(None if space is None else action_ids(space))

    @property
    def fallback_rate(self) -> float:
        """The share of its decisions so far that met a situation which the data never showed."""
        return self._driver.fallbacks / max(1, self._driver.decisions)

    def reset(self) -> None:
        """Start a new episode, or a new batch of them."""
        self._driver.reset()
        self._starts.reset()

    def act(self, observation: Any, action_mask: Any = None, done: Any = None) -> Any:
        """The action for one observation, or an array of them for a batch with a row per episode.

        Args:
            observation: What the environment returned.
            action_mask: `info["action_mask"]`, if some actions can be illegal.
            done: For a batch, `terminated | truncated` of the last step.
        """
        if self._has_stages:
            binding = self._policy.binding(self._driver.step if done is None else 0)
            self._width = binding.width
            self._driver.action_count = len(binding.choices)
        rows, is_single = self._as_rows(observation, done)
        legal = None if action_mask is None else self._as_legal(action_mask, len(rows))
        if done is None:
            actions = self._driver.act(rows, legal)
        else:
            done = np.broadcast_to(np.asarray(done, bool), len(rows))
            actions = self._driver.act_apart(rows, legal, self._starts(rows, done), done)
        return (actions.item(0) if is_single else actions) + self._first_action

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
        self._driver = Driver(self._policy, problem, self._seed)
        self._driver.action_count = len(self._actions)
        self._width = len(problem.observed) if problem else self._policy.binding(0).width
        # The stages of a table's model may differ in their observations and their choices.
        self._has_stages: bool = isinstance(self.model, Network) and not self.model.schema.problem

    def _as_rows(self, observation: Any, done: Any) -> tuple[States, bool]:
        """[episodes, entries], and whether it was one observation and not a batch."""
        width = self._width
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
        if count != self._driver.action_count and isinstance(self._actions, range):
            # The data does not show the whole space: its last actions, or where it starts.
            first = max(self._actions.start, self._actions.stop - count)
            driver = self._driver
            self._bind(tuple(range(first, first + count)))
            self._driver.carry_on_from(driver)
        return as_legal(mask, episodes, self._driver.action_count)

    def _could_start(self, rows: States) -> Bools:
        if self._problem is None or len(self._problem.starts.chances) > 1:
            return getattr(self._policy, "could_start", lambda _: np.ones(len(rows), bool))(rows)
        return (rows == self._problem.observe(self._problem.with_observations.starts.states)).all(1)

    def _observation_in(self, state: Mapping[str, Any]) -> list[Any]:
        if self._problem is not None:
            return [each.encode(state[each.name]) for each in self._problem.observation_fluents]
        binding = self._policy.binding(self._driver.step)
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
