"""Evaluating models and policies on a problem."""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from spmn_common.errors import InputError, unknown_name
from spmn_envs.exact.solver import solve
from spmn_envs.problems import Problem, as_problem
from spmn_planning.circuit.network import Network
from spmn_planning.planning.policy import NetworkPolicy
from spmn_planning.recurrent.loading import Model
from spmn_rollouts.engines import EngineChoice, open_engine
from spmn_rollouts.environments import is_environment, record
from spmn_rollouts.evaluation import (
    DEFAULT_BATCHES,
    DEFAULT_RUNS,
    Comparison,
    Evaluation,
    Rollouts,
    cheap_exact_value,
    check_rollouts,
)
from spmn_rollouts.playing import EVALUATION_STREAM
from spmn_rollouts.policies import OptimalPolicy, Policy, RandomPolicy

# The recurrent and baseline modules are slow to import, so they load only when they are used.
if TYPE_CHECKING:
    from spmn_planning.planning.recurrent_policy import RecurrentPolicy

PolicyChoice: TypeAlias = "Model | Policy | str"
NAMED_POLICIES = ("random", "noop", "optimal")
_ENVIRONMENT_RUNS = 40


def _is_model(candidate: object) -> TypeGuard[Model]:
    return isinstance(candidate, Network) or hasattr(candidate, "replanned")


def model_policy(model: Model, problem: Problem | None) -> "NetworkPolicy | RecurrentPolicy":
    if isinstance(model, Network):
        return NetworkPolicy(model, problem)
    from spmn_planning.planning.recurrent_policy import RecurrentPolicy

    return RecurrentPolicy(model, problem)


def as_policy(policy: PolicyChoice, problem: Problem) -> Policy:
    if _is_model(policy):
        return model_policy(policy, problem)
    if isinstance(policy, str):
        if policy not in NAMED_POLICIES:
            raise unknown_name("policy", policy, NAMED_POLICIES)
        if policy == "optimal":
            return OptimalPolicy(solve(problem))
        if policy == "random":
            return RandomPolicy()
        from spmn_planning.planning.baselines import NoopPolicy

        return NoopPolicy()
    # An agent has an `act` too, but one that takes an observation and not a turn.
    if isinstance(policy, Policy) and not hasattr(policy, "sample_action"):
        return policy
    if _is_model(model := getattr(policy, "model_", getattr(policy, "model", None))):
        return model_policy(model, problem)
    if not isinstance(policy, Policy):
        raise InputError(f"{policy!r} is neither a fitted model nor an object with act(turn).")
    return policy


def evaluate(
    policy: PolicyChoice,
    problem: Any,
    *,
    batches: int = DEFAULT_BATCHES,
    runs: int | None = None,
    seed: int = 0,
    exact: bool = True,
    engine: EngineChoice = "local",
    address: str | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Roll a policy out `batches` times `runs` times. The result is the same on every engine.

    Args:
        policy: A network, a fitted learner, `random`, `noop`, `optimal`, or any `Policy`.
        problem: A problem or its name. Or any Gymnasium environment or its id, which is stepped
            in this process and has no exact value.
        runs: By default 20,000, or for an environment 40.
        exact: Whether to compute the true value as well, where that is cheap.
        engine: `local`, `ray`, or an engine from `open_engine`, which saves starting Ray each time.
    """
    if is_environment(problem):
        return _play(policy, problem, batches, _ENVIRONMENT_RUNS if runs is None else runs, seed)
    runs = DEFAULT_RUNS if runs is None else runs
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


def _play(policy: Any, env: Any, batches: int, runs: int, seed: int) -> Evaluation:
    from spmn_planning.planning.agent import Agent

    check_rollouts(batches, runs)
    model = getattr(policy, "model_", policy)
    if not (_is_model(model) or isinstance(model, Agent) or policy == "random"):
        raise InputError("A Gymnasium environment can evaluate a model, an agent or 'random'.")
    agent = Agent(model, seed=seed) if _is_model(model) else None if policy == "random" else model
    returns = record(env, batches * runs, seed, agent, EVALUATION_STREAM).returns
    means = returns.reshape(batches, runs).mean(axis=1)
    return Evaluation(
        mean=float(returns.mean()),
        stderr=float(returns.std() / max(1, len(returns) - 1) ** 0.5),
        std=float(means.std(ddof=min(1, batches - 1))),
        exact=None,
        fallback_rate=agent.fallback_rate if agent else 0.0,
        episodes=len(returns),
        batch_means=tuple(means.tolist()),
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
