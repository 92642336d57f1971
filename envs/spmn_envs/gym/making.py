"""The entry points behind `gymnasium.make` and `gymnasium.make_vec`."""

import copy
import logging
from typing import Any

import gymnasium as gym

from spmn_common.errors import TooLargeError
from spmn_common.files import PathLike
from spmn_envs import problems
from spmn_envs.catalog import find_source
from spmn_envs.compiler.expressions import UnsupportedError
from spmn_envs.gym.env import ProblemEnv
from spmn_envs.gym.rendering import RENDER_METADATA
from spmn_envs.gym.slow import SlowEnv
from spmn_envs.gym.vector import ProblemVectorEnv
from spmn_envs.parsing import RDDLText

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
    if isinstance(problem, problems.Problem):
        return ProblemEnv(problem, backend, render_mode)
    try:
        compiled = problems.problem(problem, instance, horizon=horizon, noop=noop)
    except (UnsupportedError, TooLargeError) as reason:
        logger.warning("Running on the slow path, through pyRDDLGym. %s", reason)
        source = find_source(problem, instance)
        text = RDDLText.read(source.domain, source.instance)
        return SlowEnv(text, horizon, source.visualizer, render_mode)
    return ProblemEnv(compiled, backend, render_mode)


# Gymnasium reads the render modes off the entry point.
make_env.metadata = RENDER_METADATA  # type: ignore[attr-defined]


def make_vector_env(num_envs: int, **settings: Any) -> gym.vector.VectorEnv[Any, Any, Any]:
    """A batch of the environments that `make_env` gives for the same settings."""
    first = make_env(**settings)
    if isinstance(first, ProblemEnv) and settings.get("backend", "compiled") == "compiled":
        return ProblemVectorEnv(first.problem, num_envs, first.render_mode)
    return gym.vector.SyncVectorEnv([lambda: copy.deepcopy(first)] * num_envs)
