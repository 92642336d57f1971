"""The parts of pyRDDLGym that we use, each imported on first use and without side effects."""

import importlib
import importlib.util
import sys
import threading
from typing import Any

_LIGHT = {
    "Domain": "parser.domain",
    "Instance": "parser.instance",
    "NonFluents": "parser.nonfluents",
    "RDDL": "parser.rddl",
    "RDDLDecompiler": "debug.decompiler",
    "RDDLLiftedModel": "compiler.model",
    "RDDLlex": "parser.parser",
    "RDDLParser": "parser.parser",
    "RDDLSimulator": "simulator",
}
_DRAWING = {"BaseAgent": "policy", "ChartVisualizer": "visualizer.chart", "RDDLEnv": "env"}

_importing = threading.RLock()


def __getattr__(name: str) -> Any:
    if name in _LIGHT:
        _defer_package()
        return getattr(importlib.import_module(f"pyRDDLGym.core.{_LIGHT[name]}"), name)
    if name not in _DRAWING:
        raise AttributeError(name)
    return load_drawing(f"pyRDDLGym.core.{_DRAWING[name]}:{name}")


def load_drawing(name: str) -> Any:
    """Import `module:name` without letting it select a backend that hides the user's own plots."""
    import pkgutil

    import matplotlib

    importer = threading.current_thread()

    def use_unless_importing(*args: Any, **settings: Any) -> None:
        if threading.current_thread() is not importer:
            use(*args, **settings)

    # Switching back afterwards would not do: it would settle a backend that was still open.
    with _importing:
        use = matplotlib.use
        matplotlib.use = use_unless_importing
        try:
            return pkgutil.resolve_name(name)
        finally:
            matplotlib.use = use


def _defer_package() -> None:
    """Put off pyRDDLGym's `__init__` until someone needs it: it loads pyplot and pygame."""
    spec = None if "pyRDDLGym" in sys.modules else importlib.util.find_spec("pyRDDLGym")
    if spec is None:
        return
    package = sys.modules["pyRDDLGym"] = importlib.util.module_from_spec(spec)

    def finish(name: str) -> Any:
        if name == "core" or name.startswith("_"):
            raise AttributeError(name)
        del package.__getattr__
        spec.loader.exec_module(package)  # type: ignore[union-attr]
        return getattr(package, name)

    package.__getattr__ = finish  # type: ignore[method-assign]
