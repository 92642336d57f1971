"""Engines run tasks: pure functions whose results do not depend on where they run."""

import itertools
import pkgutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any, Protocol, TypeVar

from spmn_common.errors import require_at_least, unknown_name

T = TypeVar("T")

ENGINES = {
    "local": "spmn_rollouts.engines.local:LocalEngine",
    "ray": "spmn_rollouts.engines.driven:open_ray",
}


class Engine(Protocol):
    """Somewhere to run tasks."""

    @property
    def workers(self) -> int:
        """How many tasks it is worth having under way at once."""
        ...

    def share(self, value: Any) -> Any:
        """A stand-in for `value` as an argument of `submit`, so that it is sent only once."""
        ...

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        """Start a task, without waiting even for the engine to come up."""
        ...

    def close(self) -> None:
        """Drop unfinished tasks, and stop whatever the engine started."""
        ...


EngineChoice = Engine | str

_open: dict[tuple[int, str, str | None], Engine] = {}
"""The engines of the blocks that are running, by thread, name and address."""


def check_engine(engine: EngineChoice, workers: int | None) -> None:
    if isinstance(engine, str) and engine not in ENGINES:
        raise unknown_name("engine", engine, ENGINES)
    if workers is not None:
        require_at_least(1, workers=workers)


@contextmanager
def open_engine(
    engine: EngineChoice = "local", address: str | None = None, workers: int | None = None
) -> Iterator[Engine]:
    """Run an engine for the length of a block. One that is already open is left running.

    Inside the block, the engine's name stands for the running one.

    Args:
        engine: `local`, `ray`, or an open engine.
        address: The Ray cluster to join. By default one is started, on loopback only.
        workers: How many tasks Ray runs at once. By default, one per processor.
    """
    check_engine(engine, workers)
    if not isinstance(engine, str):
        yield engine
        return
    key = threading.get_ident(), engine, address
    if key in _open:
        yield _open[key]
        return
    with closing(pkgutil.resolve_name(ENGINES[engine])(address, workers)) as running:
        _open[key] = running
        try:
            yield running
        finally:
            del _open[key]


def spans(total: int, parts: int) -> list[range]:
    """Split `range(total)` into at most `parts` runs of nearly equal length."""
    cuts = sorted({total * part // parts for part in range(parts + 1)})
    return list(itertools.starmap(range, itertools.pairwise(cuts)))
