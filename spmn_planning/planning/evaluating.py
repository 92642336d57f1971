"""Evaluating models and policies on a problem."""

from spmn_common.errors import InputError, unknown_name
from spmn_envs.exact.solver import solve
from spmn_envs.problems import Problem, as_problem
from spmn_planning.circuit.network import Network
from spmn_planning.planning.policy import NetworkPolicy
from spmn_rollouts.engines import EngineChoice, open_engine
from spmn_rollouts.evaluation import (
    DEFAULT_BATCHES,
    DEFAULT_RUNS,
    Comparison,
    Evaluation,
    Rollouts,
    cheap_exact_value,
)
from spmn_rollouts.policies import OptimalPolicy, Policy, RandomPolicy

PolicyChoice = Network | Policy | str
NAMED_POLICIES = ("random", "optimal")


def as_policy(policy: PolicyChoice, problem: Problem) -> Policy:
    if isinstance(policy, Network):
        return NetworkPolicy(policy, problem)
    if isinstance(policy, str):
        if policy not in NAMED_POLICIES:
            raise unknown_name("policy", policy, NAMED_POLICIES)
        return RandomPolicy() if policy == "random" else OptimalPolicy(solve(problem))
    # An agent has an `act` too, but one that takes an observation and not a turn.
    if isinstance(policy, Policy) and not hasattr(policy, "sample_action"):
        return policy
    if isinstance(model := getattr(policy, "model_", getattr(policy, "model", None)), Network):
        return NetworkPolicy(model, problem)
    if not isinstance(policy, Policy):
        raise InputError(f"{policy!r} is neither a fitted model nor an object with act(turn).")
    return policy


def evaluate(
    policy: PolicyChoice,
    problem: Problem | str,
    *,
    batches: int = DEFAULT_BATCHES,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    exact: bool = True,
    engine: EngineChoice = "local",
    address: str | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Roll a policy out `batches` times `runs` times. The result is the same on every engine.

    Args:
        policy: A network, a fitted learner, `random`, `optimal`, or any `Policy`.
        exact: Whether to compute the true value as well, where that is cheap.
        engine: `local`, `ray`, or an engine from `open_engine`, which saves starting Ray each time.
    """
    return _roll_out([policy], problem, batches, runs, seed, exact, (engine, address, workers))[0]


def compare(
    first: PolicyChoice,
    second: PolicyChoice,
    problem: Problem | str,
    *,
    batches: int = DEFAULT_BATCHES,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    exact: bool = True,
    engine: EngineChoice = "local",
    address: str | None = None,
    workers: int | None = None,
) -> Comparison:
    """Evaluate two policies on common random numbers. The settings are those of `evaluate`."""
    return Comparison(
        *_roll_out([first, second], problem, batches, runs, seed, exact, (engine, address, workers))
    )


def _roll_out(
    choices: list[PolicyChoice],
    problem: Problem | str,
    batches: int,
    runs: int,
    seed: int,
    exact: bool,
    where: tuple[EngineChoice, str | None, int | None],
) -> list[Evaluation]:
    problem = as_problem(problem)
    policies = [as_policy(choice, problem) for choice in choices]
    with open_engine(*where) as engine:
        rollouts = Rollouts(engine, policies, problem, batches, runs, seed)
        values = [cheap_exact_value(policy, problem) if exact else None for policy in policies]
        if len(values) == 2:
            values.append(None if values[0] is None or values[1] is None else values[0] - values[1])
        return rollouts.results(values)
