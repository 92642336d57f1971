"""Whatever users give as a policy or as a problem, in the one form that is played."""

import inspect
import logging
from collections.abc import Callable
from typing import Any

from spmn_common.errors import InputError, unknown_name
from spmn_common.files import PathLike
from spmn_envs.compiler.expressions import UnsupportedError
from spmn_envs.problems import Problem, problem
from spmn_planning.acting.foreign import ObservationPolicy, rddl_agent_policy
from spmn_planning.acting.network_policy import NetworkPolicy
from spmn_planning.acting.optimal_policy import OptimalPolicy
from spmn_planning.circuit.network import Network
from spmn_planning.models.protocol import LearnedModel
from spmn_planning.planners.exact import Solution, solve
from spmn_rollouts.environments import Environment, is_environment
from spmn_rollouts.playing import World
from spmn_rollouts.policies import EpsilonGreedy, NoopPolicy, Policy, RandomPolicy
from spmn_rollouts.spaces import Spaces

logger = logging.getLogger("spmn")

PolicyChoice = Any
"""A model, a fitted learner, a planned policy, a solution, a name, a `Policy`, an agent, or a
function of an observation."""


def _optimal(world: World) -> Policy:
    if not isinstance(world, Problem):
        raise InputError(f"{world.name} is not a compiled problem, so it cannot be solved.")
    return OptimalPolicy(solve(world))


NAMED_POLICIES: dict[str, Callable[[World], Policy]] = {
    "random": lambda _: RandomPolicy(),
    "noop": lambda _: NoopPolicy(),
    "optimal": _optimal,
}


def as_world(given: Any, instance: PathLike | int | None = None, **settings: Any) -> World:
    """A problem, or an environment. The other arguments are those of `problem`."""
    if isinstance(given, Environment):
        return given
    if is_environment(given):
        if any(each is not None for each in (instance, *settings.values())):
            raise InputError(
                f"{given} is a Gymnasium id, so it takes no instance, horizon or no-op."
            )
        return Environment(given)
    if isinstance(given, Problem):
        return given
    try:
        return problem(given, instance, **settings)
    except UnsupportedError as reason:
        from spmn_envs.gym.making import make_discrete_env

        env = make_discrete_env(given, instance, **settings)
        logger.warning("Running on the slow path, through pyRDDLGym. %s", reason)
        return Environment(env)


def as_policy(given: PolicyChoice, world: World, epsilon: float = 0.0) -> Policy:
    spaces = Spaces.of(world) if isinstance(world, Problem) else world.spaces
    policy = bound_policy(given, world, spaces)
    return EpsilonGreedy(policy, epsilon) if epsilon else policy


def model_policy(model: Any, where: Problem | Spaces | None) -> Any:
    if isinstance(model, Network):
        return NetworkPolicy(model, where)
    # It is slow to import, so it loads only when it is used.
    from spmn_planning.acting.recurrent_policy import RecurrentPolicy

    return RecurrentPolicy(model, where)


def bound_policy(given: PolicyChoice, world: World, spaces: Spaces) -> Policy:
    """`spaces` are what it will see of the world."""
    if isinstance(given, str):
        if given not in NAMED_POLICIES:
            raise unknown_name("policy", given, NAMED_POLICIES)
        return NAMED_POLICIES[given](world)
    if isinstance(given, Solution):
        return OptimalPolicy(given)
    if hasattr(given, "bound_to"):
        return given.bound_to(spaces)
    if isinstance(given, LearnedModel):
        return model_policy(given, spaces)
    if hasattr(given, "follows") or hasattr(given, "iter_fit"):
        return bound_policy(
            given.follows if hasattr(given, "follows") else given.model_, world, spaces
        )
    if hasattr(given, "sample_action"):
        return rddl_agent_policy(given, world)
    if hasattr(given, "act") and _takes_turns(given.act):
        return given
    if hasattr(given, "predict"):  # Stable-Baselines3
        return ObservationPolicy(lambda observation: given.predict(observation)[0], None, world)
    if callable(act := getattr(given, "act", given)):
        return ObservationPolicy(act, getattr(given, "reset", None), world)
    raise InputError(f"{given!r} is not a fitted model, a policy, an agent or a function.")


def _takes_turns(act: Callable[..., Any]) -> bool:
    """An agent has an `act` too, but its argument is called an observation or a state."""
    first = next(iter(inspect.signature(act).parameters), "")
    return not first.startswith(("obs", "state"))
