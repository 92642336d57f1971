"""The one way in which the project compiles Numba kernels."""

import logging
import time
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from spmn_common.kernel_cache import KernelCache

logger = logging.getLogger("spmn")
_our_modules: set[str] = set()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first call, and cache on disk."""
    _our_modules.add(function.__module__)
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A kernel over finite numbers, whose sums and maxima may be reordered so as to vectorise."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "nnan"})


def working_clock() -> float:
    """Seconds on a monotonic clock that stands still while a kernel compiles."""
    return (_compiling.since if _compiling.depth else time.monotonic()) - _compiling.seconds


class _Compiling(event.Listener):
    """Times and explains the pause on a first run. Numba raises this event on a cache miss."""

    is_explained = False
    depth = 0
    since = seconds = 0.0

    def on_start(self, happening: event.Event) -> None:
        if not self.depth:
            self.since = time.monotonic()
        self.depth += 1
        if (
            not self.is_explained
            and happening.data["dispatcher"].py_func.__module__ in _our_modules
        ):
            self.is_explained = True
            logger.warning("Compiling kernels. This happens once; later runs load them from disk.")

    def on_end(self, happening: event.Event) -> None:
        if self.depth == 1:
            self.seconds += time.monotonic() - self.since
        self.depth -= 1


_compiling = _Compiling()
event.register("numba:compile", _compiling)
