"""Playing any policy in any problem or environment: to record it, or to find its value."""

from typing import Any

from spmn_common.errors import InputError, TooLargeError
from spmn_envs.exact.chain import CHEAP, FULL, Budget
from spmn_envs.problems import Problem
from spmn_planning.acting.choices import PolicyChoice, as_policy, as_world
from spmn_planning.acting.foreign import AssumedDeterministic
from spmn_planning.acting.optimal_policy import OptimalPolicy
from spmn_rollouts.collection import record
from spmn_rollouts.engines import EngineChoice, open_engine
from spmn_rollouts.evaluation import DEFAULT_BATCHES, DEFAULT_RUNS, Comparison, Evaluation, Rollouts
from spmn_rollouts.exact import policy_value
from spmn_rollouts.playing import World
from spmn_rollouts.policies import Policy, states_odds
from spmn_rollouts.trajectories import Trajectories

_SLOW_RUNS = 40
"""For what is played one episode at a time."""


def collect(
    problem: Any,
    episodes: int,
    seed: int = 0,
    *,
    policy: PolicyChoice = None,
    epsilon: float = 0.0,
    engine: EngineChoice = "local",
) -> Trajectories:
    """Record episodes of a policy, by default the uniformly random one.

    The other arguments are those of `evaluate`.
    """
    world = as_world(problem)
    chosen = as_policy("random" if policy is None else policy, world, epsilon)
    return record(chosen, world, episodes, seed, engine)


def evaluate(
    policy: PolicyChoice,
    problem: Any,
    *,
    batches: int = DEFAULT_BATCHES,
    runs: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    exact: bool = True,
    engine: EngineChoice = "local",
    address: str | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Roll a policy out `batches` times `runs` times. The result is the same on every engine.

    Args:
        policy: A model, a fitted learner, a solution, `random`, `noop`, `optimal`, any `Policy`,
            an agent, or a function from an observation to an action.
        problem: A problem or its name. Or any Gymnasium environment or its id, which is stepped
            in this process and has no exact value.
        runs: By default 20,000, or 40 for an environment or for someone else's agent or function.
        epsilon: The chance of a random legal action in place of the policy's.
        exact: Whether to compute the true value as well, where that is cheap.
        engine: `local`, `ray`, or an engine from `open_engine`, which saves starting Ray each time.
    """
    world = as_world(problem)
    policies = [as_policy(policy, world, epsilon)]
    return _roll_out(policies, world, batches, runs, seed, exact, (engine, address, workers))[0]


def compare(
    first: PolicyChoice,
    second: PolicyChoice,
    problem: Any,
    *,
    batches: int = DEFAULT_BATCHES,
    runs: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    exact: bool = True,
    engine: EngineChoice = "local",
    address: str | None = None,
    workers: int | None = None,
) -> Comparison:
    """Evaluate two policies on common random numbers. The settings are those of `evaluate`."""
    world = as_world(problem)
    policies = [as_policy(each, world, epsilon) for each in (first, second)]
    where = engine, address, workers
    return Comparison(*_roll_out(policies, world, batches, runs, seed, exact, where))


def exact_value(
    policy: PolicyChoice, problem: Any, budget: Budget = FULL, *, epsilon: float = 0.0
) -> float:
    """The policy's expected return. Raises TooLargeError if that takes more than the budget.

    A policy that does not state its odds must be deterministic.
    """
    world = as_world(problem)
    if not isinstance(world, Problem):
        raise InputError(f"{world.name} is not a compiled problem, so it gives no exact values.")
    plain = as_policy(policy, world)
    plain = plain if states_odds(plain) else AssumedDeterministic(plain)
    return policy_value(as_policy(plain, world, epsilon), world, budget)


def cheap_exact_value(policy: Policy, world: World) -> float | None:
    """The exact value if the policy states its odds and it takes about a second at most."""
    if not (isinstance(world, Problem) and states_odds(policy)):
        return None
    if isinstance(policy, OptimalPolicy):
        solution = policy.solution
        if solution.problem is world and not solution.is_infinite:
            return solution.value
    try:
        return policy_value(policy, world, CHEAP)
    except TooLargeError:
        return None


def _roll_out(
    policies: list[Policy],
    world: World,
    batches: int,
    runs: int | None,
    seed: int,
    exact: bool,
    where: tuple[EngineChoice, str | None, int | None],
) -> list[Evaluation]:
    is_compiled = isinstance(world, Problem)
    if runs is None:
        is_quick = is_compiled and not any(getattr(each, "is_slow", False) for each in policies)
        runs = DEFAULT_RUNS if is_quick else _SLOW_RUNS
    with open_engine(*where) if is_compiled else open_engine() as engine:
        rollouts = Rollouts(engine, policies, world, batches, runs, seed)
        values = [cheap_exact_value(policy, world) if exact else None for policy in policies]
        if len(values) == 2:
            values.append(None if values[0] is None or values[1] is None else values[0] - values[1])
        return rollouts.results(values)
