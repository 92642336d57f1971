"""Tasks on the Ray that this process has initialised."""

import functools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import ray

from spmn_common.errors import InputError

T = TypeVar("T")

_RETRIES = 8
"""A task is pure, so it can be run again for as long as workers or nodes plausibly keep dying."""


class _Shared:
    """A value that goes into the object store when a task first needs it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @functools.cached_property
    def reference(self) -> Any:
        return ray.put(self._value)


class RayEngine:
    """One background thread talks to Ray, and hands it at most `limit` tasks at once."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._waiting: deque[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]] = deque()
        self._running: dict[Future[Any], Any] = {}
        self._closed = threading.Event()
        self._thread = ThreadPoolExecutor(1, "spmn-ray")
        self._remote = ray.remote(max_retries=_RETRIES)(_call)

    @functools.cached_property
    def workers(self) -> int:
        return self._limit or max(1, int(ray.cluster_resources().get("CPU", 1)))

    def share(self, value: Any) -> Any:
        return _Shared(value)

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        future: Future[T] = Future()
        self._waiting.append((future, function, args))
        self._thread.submit(self._dispatch)
        return future

    def close(self) -> None:
        self._closed.set()
        self._thread.submit(self._cancel).result()
        self._thread.shutdown()

    def _dispatch(self) -> None:
        while self._waiting and not self._closed.is_set() and len(self._running) != self._limit:
            future, function, args = self._waiting.popleft()
            try:
                arguments = [arg.reference if isinstance(arg, _Shared) else arg for arg in args]
                self._running[future] = self._remote.remote(function, *arguments)
            except Exception as error:
                future.set_exception(error)
            else:
                self._running[future].future().add_done_callback(
                    functools.partial(self._finish, future)
                )

    def _finish(self, future: Future[Any], outcome: Future[Any]) -> None:
        error = outcome.exception()
        if error is None:
            future.set_result(outcome.result())
        else:
            cause = getattr(error, "cause", None)
            future.set_exception(cause if isinstance(cause, InputError) else error)
        with suppress(RuntimeError):  # The engine has closed.
            self._thread.submit(self._release, future)

    def _release(self, future: Future[Any]) -> None:
        del self._running[future]
        self._dispatch()

    def _cancel(self) -> None:
        for reference in self._running.values():
            ray.cancel(reference)


def _call(function: Callable[..., T], *args: Any) -> T:
    return function(*args)
