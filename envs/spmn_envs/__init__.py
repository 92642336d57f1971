"""Decision problems: the model interface, an RDDL compiler, and Gymnasium environments.

Importing this package registers the environments under `spmn/`.
"""

import gymnasium
import lazy_loader

from spmn_envs.catalog import BUILT_IN

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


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
