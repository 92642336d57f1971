"""The process that starts or joins Ray for a `DrivenEngine`, and passes its tasks on."""

import functools
import logging
import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

from spmn_common.errors import InputError
from spmn_rollouts.engines import Engine
from spmn_rollouts.engines.loopback import NODE_SETTINGS
from spmn_rollouts.engines.messages import (
    JOINING,
    PRIVATE,
    Outcome,
    Pickled,
    Reply,
    Settings,
    Share,
    Task,
    received,
    run_task,
    send,
)

_OBJECT_STORE_BYTES = 512 << 20
"""Ray would reserve a third of the memory. It moves what does not fit to disk."""
_PIPE_BYTES = 1 << 20
"""The most that Linux allows by default. Episodes then pass in a sixteenth as many pieces."""
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


class Driver:
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests = received(requests)
        self._replies = replies
        self._inbox: SimpleQueue[Share | Task | None] = SimpleQueue()
        self._writer = ThreadPoolExecutor(1)
        self._has_joined = threading.Event()

    def serve(self) -> None:
        if (settings := next(self._requests, None)) is None:
            return
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            engine = _join(settings)
        except Exception as error:
            send(self._replies, Reply(JOINING, Outcome.of_error(error)))
            return
        self._has_joined.set()
        send(self._replies, Reply(JOINING, Outcome(Pickled.of(engine.workers))))
        shared: dict[int, Any] = {}
        while (message := self._inbox.get()) is not None:
            if isinstance(message, Task):
                values = [shared[number] for number in message.shared.values()]
                future = engine.submit(run_task, message, *values)
                future.add_done_callback(functools.partial(self._reply, message.number))
            elif message.pickled is None:
                del shared[message.number]
            else:
                shared[message.number] = engine.share(message.pickled)
        engine.close()

    def _listen(self) -> None:
        for message in self._requests:
            self._inbox.put(message)
        if not self._has_joined.is_set():
            os._exit(0)  # Ray may go on trying an address for minutes.
        self._inbox.put(None)

    def _reply(self, number: int, future: Future[Outcome]) -> None:
        error = future.exception()
        # To unpickle an error of Ray's own, the program would have to import Ray.
        outcome = Outcome.of_error(RuntimeError(str(error))) if error else future.result()
        self._writer.submit(send, self._replies, Reply(number, outcome))


def _join(settings: Settings) -> Engine:
    import ray

    from spmn_rollouts.engines.ray_engine import RayEngine

    sys.argv = settings.argv
    sys.path += settings.path
    if settings.address == PRIVATE:
        ray.init(
            PRIVATE,
            num_cpus=settings.workers,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=os.environ["HOME"],
            **NODE_SETTINGS,
            **_QUIET,
        )
        return RayEngine()
    try:
        ray.init(settings.address, **_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {settings.address}: {error}") from None
    return RayEngine(settings.workers)


if __name__ == "__main__":
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    # The pipes are moved out of reach, since Ray prints a cluster's troubles to standard output.
    driver = Driver(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    driver.serve()
