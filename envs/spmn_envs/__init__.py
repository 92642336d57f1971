"""RDDL problems: a compiled simulator, an exact solver and Gymnasium environments.

Importing this package registers the environments under `spmn/`.
"""

from typing import TYPE_CHECKING

import gymnasium

from spmn_common.lazy import lazy_exports
from spmn_envs.catalog import BUILT_IN

if TYPE_CHECKING:
    from spmn_envs.conformance import check_conformance
    from spmn_envs.exact.solver import Solution, solve
    from spmn_envs.gym.making import make_env
    from spmn_envs.problems import Problem, problem
    from spmn_envs.simulator import Simulator

__all__ = ["Problem", "Simulator", "Solution", "check_conformance", "make_env", "problem", "solve"]
__getattr__ = lazy_exports(
    __name__,
    {
        "Problem": ".problems",
        "problem": ".problems",
        "Simulator": ".simulator",
        "Solution": ".exact.solver",
        "solve": ".exact.solver",
        "make_env": ".gym.making",
        "check_conformance": ".conformance",
    },
)


def _register(name: str, **settings: str) -> None:
    gymnasium.register(
        f"spmn/{name}-v0",
        entry_point="spmn_envs.gym.making:make_env",
        vector_entry_point="spmn_envs.gym.making:make_vector_env",
        kwargs=settings,
    )


_register("RDDL", problem="SysAdmin_MDP_ippc2011")
for _name in BUILT_IN:
    _register(_name.title().replace("-", ""), problem=_name)
