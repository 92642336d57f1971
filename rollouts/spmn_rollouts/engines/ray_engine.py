"""Tasks on Ray."""

import functools
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from spmn_common.errors import InputError, require_at_most
from spmn_rollouts.engines.loopback import NODE_SETTINGS, forget_token, loopback_only, scratch_home

T = TypeVar("T")

_OBJECT_STORE_BYTES = 512 << 20
_RETRIES = 8


class _Shared:
    """A value that goes into the object store when a task first needs it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @functools.cached_property
    def reference(self) -> Any:
        import ray

        return ray.put(self._value)


class RayEngine:
    """Uses the Ray that is already initialised, or joins `address`, or starts a private one.

    One background thread talks to Ray, so the caller works on while Ray starts. That thread lives
    as long as the engine, because Ray's processes die with the thread that started them.
    """

    def __init__(self, address: str | None = None, workers: int | None = None) -> None:
        import ray

        self._ray = ray
        # A Ray job's entry point learns of its cluster through this variable.
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        self._private = self._address == "local" and not ray.is_initialized()
        if self._private:
            # Each is a process, started at once.
            require_at_most(max(64, 4 * _processors()), workers=workers or 1)
        self._workers = workers
        self._waiting: deque[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]] = deque()
        self._running: dict[Future[Any], Any] = {}
        self._closed = threading.Event()
        self._cleanup = ExitStack()
        self._thread = ThreadPoolExecutor(1, "spmn-ray")
        self._connected = self._thread.submit(self._connect)

    @functools.cached_property
    def workers(self) -> int:
        if self._workers or self._private:
            return self._workers or _processors()
        self._connected.result()
        return max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def share(self, value: Any) -> Any:
        return _Shared(value)

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        future: Future[T] = Future()
        self._waiting.append((future, function, args))
        self._thread.submit(self._dispatch)
        return future

    def close(self) -> None:
        self._closed.set()
        self._thread.submit(self._disconnect).result()
        self._thread.shutdown()

    def _connect(self) -> None:
        ray = self._ray
        if ray.is_initialized():
            return
        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if self._private:
            home = self._cleanup.enter_context(scratch_home())
            self._cleanup.callback(ray.shutdown)
            with loopback_only(home):
                ray.init(
                    "local",
                    num_cpus=self.workers,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    _temp_dir=str(home),
                    **NODE_SETTINGS,
                    **quiet,
                )
        else:
            self._cleanup.callback(ray.shutdown)
            forget_token()
            try:
                ray.init(self._address, **quiet)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise InputError(
                    f"Cannot join the Ray cluster at {self._address}: {error}"
                ) from None

    def _dispatch(self) -> None:
        """Hand waiting tasks to Ray. A cluster that is not ours gets at most `workers` at once."""
        limit = None if self._private else self._workers
        while self._waiting and not self._closed.is_set() and len(self._running) != limit:
            future, function, args = self._waiting.popleft()
            try:
                self._connected.result()
                arguments = [arg.reference if isinstance(arg, _Shared) else arg for arg in args]
                self._running[future] = self._remote.remote(function, *arguments)
            except Exception as error:
                future.set_exception(error)
            else:
                self._running[future].future().add_done_callback(
                    functools.partial(self._finish, future)
                )

    @functools.cached_property
    def _remote(self) -> Any:
        return self._ray.remote(max_retries=_RETRIES)(_call)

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

    def _disconnect(self) -> None:
        if not self._private:
            for reference in self._running.values():
                self._ray.cancel(reference)
        self._cleanup.close()


def _call(function: Callable[..., T], *args: Any) -> T:
    return function(*args)


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
