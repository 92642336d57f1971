"""The entry points behind `gymnasium.make` and `gymnasium.make_vec`."""

import copy
import dataclasses
import logging
from typing import Any

import gymnasium as gym

from spmn_common.errors import InputError, TooLargeError, require_at_least, unknown_name
from spmn_common.files import PathLike
from spmn_envs import problems
from spmn_envs.catalog import find_source
from spmn_envs.compiler.expressions import UnsupportedError
from spmn_envs.gym.discrete import DiscreteSlowEnv
from spmn_envs.gym.env import BACKENDS, ProblemEnv
from spmn_envs.gym.rendering import RENDER_METADATA
from spmn_envs.gym.slow import SlowEnv
from spmn_envs.gym.vector import ProblemVectorEnv
from spmn_envs.variables import NOOP

logger = logging.getLogger("spmn")


def make_env(
    problem: problems.Problem | PathLike,
    instance: PathLike | int | None = None,
    *,
    horizon: int | None = None,
    noop: bool | None = None,
    backend: str = "compiled",
    render_mode: str | None = None,
) -> gym.Env[Any, Any]:
    """An environment for a problem, or for the arguments of `spmn_envs.problem`.

    `backend="pyrddlgym"` steps it with pyRDDLGym's simulator. So does any problem that the
    compiler cannot take, with a notice.
    """
    if backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
    if isinstance(problem, problems.Problem):
        return ProblemEnv(_adjusted(problem, instance, horizon, noop), backend, render_mode)
    try:
        compiled = problems.problem(problem, instance, horizon=horizon, noop=noop)
    except (UnsupportedError, TooLargeError) as reason:
        if noop is not None and not noop:
            raise InputError(
                f"noop=False needs a list of actions, and the slow path has none. {reason}"
            ) from None
        env = SlowEnv(find_source(problem, instance), horizon, render_mode)
        logger.warning("Running on the slow path, through pyRDDLGym. %s", reason)
        return env
    return ProblemEnv(compiled, backend, render_mode)


# Gymnasium reads the render modes off the entry point.
make_env.metadata = RENDER_METADATA  # type: ignore[attr-defined]


def make_discrete_env(
    problem: PathLike,
    instance: PathLike | int | None = None,
    *,
    horizon: int | None = None,
    noop: bool | None = None,
    render_mode: str | None = None,
) -> DiscreteSlowEnv:
    """An environment on the slow path with listed actions, for a problem that may be real-valued.

    The arguments are those of `spmn_envs.problem`. Raises InputError if the actions are not finite.
    """
    return DiscreteSlowEnv(find_source(problem, instance), horizon, noop, render_mode)


def make_vector_env(
    num_envs: int, max_episode_steps: int | None = None, **settings: Any
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """A batch of the environments that `gymnasium.make` gives for the same settings."""
    require_at_least(1, num_envs=num_envs)
    settings.pop("disable_env_checker", None)
    first = make_env(**settings)
    # To `gymnasium.make`, -1 means no limit too.
    limit = None if max_episode_steps == -1 else max_episode_steps
    if limit is not None:
        require_at_least(1, max_episode_steps=limit)
    if isinstance(first, ProblemEnv) and settings.get("backend", "compiled") == "compiled":
        problem = first.problem
        if limit is not None and limit < problem.horizon:
            problem = dataclasses.replace(problem, horizon=limit)
        return ProblemVectorEnv(problem, num_envs, first.render_mode)
    if limit is not None:
        first = gym.wrappers.TimeLimit(first, limit)
    return gym.vector.SyncVectorEnv([lambda: copy.deepcopy(first)] * num_envs)


def _adjusted(
    problem: problems.Problem, instance: object, horizon: int | None, noop: bool | None
) -> problems.Problem:
    """A compiled problem can take another horizon, but no other instance or actions."""
    if instance is not None or (noop is not None and noop != (NOOP in problem.actions)):
        setting = "noop" if instance is None else "instance"
        raise InputError(
            f"{problem.name} is already compiled, so {setting} cannot change. Give it to "
            "problem(), or give the problem's name here."
        )
    if horizon is None:
        return problem
    return dataclasses.replace(problem, horizon=horizon)
