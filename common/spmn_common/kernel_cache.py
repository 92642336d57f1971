"""Compiled kernels on disk, one file for each signature, named by all that it was made from.

Numba's own cache writes into site-packages, misses a change in an imported constant, and can mix
up signatures when Ray's workers compile at the same time.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from spmn_common.files import read_from_cache, write_to_cache
from spmn_common.sources import source_digest


class KernelCache(caching.NullCache):
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source = source_digest(function.__module__)
        self._function_name = function.__name__

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            parts = pickle.loads(read_from_cache(self._name(signature, context)) or b"")
        except (EOFError, pickle.UnpicklingError):
            return None
        # The runtime is all that compiled code needs. Numba would load its whole compiler here.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        name = self._name(signature, compiled.target_context)
        write_to_cache(name, serialize.dumps(compiled._reduce()))

    def _name(self, signature: Any, context: Any) -> str:
        tools = sys.version, numba.__version__, context.codegen().magic_tuple()
        settings = numba.config.BOUNDSCHECK, numba.config.OPT
        key = repr((self._source, [*map(str, signature)], tools, settings))
        return f"{self._function_name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
