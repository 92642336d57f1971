"""Tasks on Ray, through a driver in a process of its own.

Ray changes the environment, module path and limits of any process that imports or joins it, and a
private cluster needs another `HOME`. So the user's process does neither.
"""

import itertools
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any, NamedTuple, TypeVar

from spmn_common.errors import require_at_most
from spmn_common.machine import processors
from spmn_rollouts.engines import Engine
from spmn_rollouts.engines.loopback import loopback_environment
from spmn_rollouts.engines.messages import (
    JOINING,
    PRIVATE,
    Pickled,
    Settings,
    Share,
    Task,
    received,
    send,
)

T = TypeVar("T")

_SECONDS_TO_LEAVE = 10
"""A driver leaves a cluster in about two, unless the cluster has stopped answering."""


def open_ray(address: str | None = None, workers: int | None = None) -> Engine:
    """Use the Ray that is already initialised, or join `address`, or start a private one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        from spmn_rollouts.engines.ray_engine import RayEngine

        return RayEngine(workers)
    # A Ray job's entry point learns of its cluster through this variable.
    return DrivenEngine(address or os.environ.get("RAY_ADDRESS") or PRIVATE, workers)


@dataclass
class _Shared:
    """A value that goes to the driver when a task first needs it."""

    number: int
    value: Any
    is_sent: bool = False


class _Call(NamedTuple):
    number: int
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class DrivenEngine:
    """One thread writes to the driver and one reads, so the caller works on while Ray starts."""

    def __init__(self, address: str, workers: int | None) -> None:
        self._is_private = address == PRIVATE
        if self._is_private:
            workers = workers or processors()
            # Each is a process, started at once.
            require_at_most(max(64, 4 * processors()), workers=workers)
        self._workers = workers
        self._numbers = itertools.count(JOINING + 1)
        self._joined: Future[int] = Future()
        self._futures: dict[int, Future[Any]] = {JOINING: self._joined}
        self._failure: BaseException | None = None
        self._is_closed = False
        self._outbox: SimpleQueue[_Call | Share | None] = SimpleQueue()
        with ExitStack() as cleanup:
            own = cleanup.enter_context(loopback_environment()) if self._is_private else None
            self._driver = subprocess.Popen(
                [sys.executable, "-P", "-m", "spmn_rollouts.engines.ray_driver"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=own,
                start_new_session=True,  # Ctrl-C is for the program to act on.
            )
            self._cleanup = cleanup.pop_all()
        settings = Settings(address, workers, sys.argv, sys.path)
        self._writer = threading.Thread(
            target=self._write, args=(self._driver.stdin, settings), daemon=True
        )
        self._writer.start()
        threading.Thread(target=self._read, args=(self._driver.stdout,), daemon=True).start()

    @property
    def workers(self) -> int:
        return self._workers or self._joined.result()

    def share(self, value: Any) -> Any:
        return _Shared(next(self._numbers), value)

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        if self._is_closed:
            raise RuntimeError("The engine is closed.")
        number = next(self._numbers)
        future: Future[T] = Future()
        self._futures[number] = future
        if self._failure:
            self._fail(number, self._failure)
        else:
            self._outbox.put(_Call(number, function, args))
        return future

    def close(self) -> None:
        self._is_closed = True
        self._outbox.put(None)
        with self._cleanup:
            try:
                # A private cluster holds nothing that is worth an orderly end.
                with suppress(subprocess.TimeoutExpired):
                    self._driver.wait(0 if self._is_private else _SECONDS_TO_LEAVE)
            finally:
                self._driver.kill()
                self._driver.wait()
        self._writer.join()

    def _write(self, pipe: IO[bytes], settings: Settings) -> None:
        with suppress(BrokenPipeError), pipe:
            send(pipe, settings)
            while (item := self._outbox.get()) is not None and not self._is_closed:
                if isinstance(item, Share):
                    send(pipe, item)
                    continue
                try:
                    self._send_call(pipe, item)
                except Exception as error:
                    self._fail(item.number, error)
            send(pipe, None)

    def _send_call(self, pipe: IO[bytes], call: _Call) -> None:
        arguments = list(call.arguments)
        shared = {}
        for position, each in enumerate(call.arguments):
            if not isinstance(each, _Shared):
                continue
            if not each.is_sent:
                send(pipe, Share(each.number, Pickled.of(each.value)))
                each.is_sent = True
                weakref.finalize(each, self._outbox.put, Share(each.number, None))
            shared[position] = each.number
            arguments[position] = None
        send(pipe, Task(call.number, Pickled.of((call.function, arguments)), shared))

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for reply in received(pipe):
                try:
                    result = reply.outcome.unwrap()
                except Exception as error:
                    self._fail(reply.number, error)
                else:
                    self._settle(reply.number).set_result(result)
        ended = ConnectionError("The process that talks to Ray has ended.")
        self._fail(JOINING, ended)
        self._failure = self._joined.exception() or ended
        for number in list(self._futures):
            self._fail(number, self._failure)

    def _fail(self, number: int, error: BaseException) -> None:
        self._settle(number).set_exception(error)

    def _settle(self, number: int) -> Future[Any]:
        """The task's future, or one that nobody reads if it has been settled or cancelled."""
        future = self._futures.pop(number, None)
        return future if future and future.set_running_or_notify_cancel() else Future()
