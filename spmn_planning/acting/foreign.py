"""Other people's functions and agents as policies."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_envs.problems import Problem
from spmn_envs.variables import action_name
from spmn_rollouts.environments import Environment
from spmn_rollouts.playing import World
from spmn_rollouts.policies import Policy, Turn, one_hot


class ObservationPolicy:
    """Asks a function for one episode's action at a time, as its environment would be asked.

    If there is a `reset`, the function has a memory, and episodes are played one by one.
    """

    is_slow = True

    def __init__(
        self, act: Callable[[Any], Any], reset: Callable[[], Any] | None, world: World
    ) -> None:
        self._act = act
        self._reset = reset
        self._first_action = world.first_action if isinstance(world, Environment) else 0
        self.is_sequential = reset is not None
        self.uses_memory = False

    def act(self, turn: Turn) -> Ints:
        if self._reset and not turn.step:
            self._reset()
        if isinstance(turn.situation, Environment):
            return np.ravel(self._act(turn.situation.observation)) - self._first_action
        rows: Iterable[int] = (
            range(len(turn)) if turn.active is None else np.flatnonzero(turn.active)
        )
        actions = np.zeros(len(turn), np.int64)
        for row in rows:
            actions[row] = self._act(turn.observations[row].astype(np.int64))
        return actions


def rddl_agent_policy(agent: Any, problem: World) -> ObservationPolicy:
    """For an agent of pyRDDLGym's, which takes and gives dictionaries of ground fluents."""
    if not isinstance(problem, Problem) or getattr(agent, "use_tensor_obs", False):
        raise InputError(
            "A pyRDDLGym agent needs a compiled problem, and must take ground fluents."
        )
    return ObservationPolicy(_ByName(agent, problem), agent.reset, problem)


class _ByName:
    def __init__(self, agent: Any, problem: Problem) -> None:
        self._agent = agent
        self._observed = problem.observation_fluents
        self._fluents = problem.programs.dynamics.action_fluents
        self._numbers = {name: number for number, name in enumerate(problem.actions)}

    def __call__(self, observation: Ints) -> int:
        pairs = zip(self._observed, observation.tolist(), strict=True)
        asked = self._agent.sample_action({each.name: each.decode(code) for each, code in pairs})
        codes = {each: each.encode(asked.get(each.name, each.default)) for each in self._fluents}
        changes = {each.name: each.decode(c) for each, c in codes.items() if c != each.default}
        # One that is not listed is never legal, and so becomes the first legal one.
        return self._numbers.get(action_name(changes), 0)


class AssumedDeterministic:
    """Gives odds to a policy that states none, by asking it twice."""

    def __init__(self, policy: Policy) -> None:
        if getattr(policy, "is_sequential", False):
            raise InputError("An agent with a memory of its own has no exact value. Use evaluate.")
        self._policy = policy
        self.uses_memory = getattr(policy, "uses_memory", True)

    def act(self, turn: Turn) -> Ints:
        return self._policy.act(turn)

    def probabilities(self, turn: Turn) -> Floats:
        again = self.act(Turn(turn.situation, turn.step, turn.memory.copy()))
        if not np.array_equal(self.act(turn), again):
            raise InputError("For an exact value, a policy that is random needs `probabilities`.")
        return one_hot(again, turn.action_count)
