"""Compiled kernels on disk, one file for each signature, named by all that it was made from.

Numba's own cache writes into site-packages, misses a change in an imported constant, and can mix
up signatures when Ray's workers compile at the same time.
"""

import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from spmn_common.errors import InputError
from spmn_common.files import cache_folder, write_bytes

_OWN_IMPORT = re.compile(rb"^from (spmn_[\w.]+) import", re.MULTILINE)


class KernelCache(caching.NullCache):
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source, self._name = _source_digest(function.__module__), function.__name__

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            parts = pickle.loads(self._path(signature, context).read_bytes())
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None
        # The runtime is all that compiled code needs. Numba would load its whole compiler here.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full or read-only cache, or no home folder, only costs time.
        with suppress(OSError, RuntimeError, InputError):
            path = self._path(signature, compiled.target_context)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, serialize.dumps(compiled._reduce()))

    def _path(self, signature: Any, context: Any) -> Path:
        tools = sys.version, numba.__version__, context.codegen().magic_tuple()
        settings = numba.config.BOUNDSCHECK, numba.config.OPT
        key = repr((self._source, [*map(str, signature)], tools, settings))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


@functools.cache
def _source_digest(module: str) -> str:
    """Of a module and those of ours that it imports, whose constants are compiled in."""

    def source(name: str) -> bytes:
        return Path(str(sys.modules[name].__file__)).read_bytes()

    imported = [source(name.decode()) for name in _OWN_IMPORT.findall(source(module))]
    return hashlib.sha256(b"".join([source(module), *imported])).hexdigest()
