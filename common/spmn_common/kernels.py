"""The one way in which the project compiles Numba kernels."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

logger = logging.getLogger("spmn")
_our_modules: set[str] = set()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call and cache on disk.

    Numba's cache does not notice a change in another file, so kernels that call each other must
    share a file.
    """
    _our_modules.add(function.__module__)
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


class _CompileNotice(event.Listener):
    """Explains the pause on a first run. Numba raises this event only on a cache miss."""

    given = False

    def on_start(self, happening: event.Event) -> None:
        if not self.given and happening.data["dispatcher"].py_func.__module__ in _our_modules:
            self.given = True
            logger.warning("Compiling kernels. This happens once; later runs load them from disk.")

    def on_end(self, happening: event.Event) -> None:
        """Numba requires this method."""


event.register("numba:compile", _CompileNotice())
