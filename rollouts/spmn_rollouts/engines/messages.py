"""What a program and its Ray driver say to each other, over a pair of pipes.

Tasks and results stay pickled on their way through the driver, which so imports none of their code.
"""

import pickle
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

PRIVATE = "local"
"""Ray's address for a new cluster."""
JOINING = 0
"""The number of the driver's first reply, which is how many workers the cluster has."""


class Pickled(NamedTuple):
    """A value with its arrays' memory apart, which Ray lets workers read without a copy."""

    skeleton: bytes
    buffers: list[np.ndarray]

    @classmethod
    def of(cls, value: Any) -> "Pickled":
        """Functions and classes that no worker could import go by value."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = cloudpickle.dumps(value, buffer_callback=buffers.append)
        return cls(skeleton, [np.frombuffer(each.raw(), np.uint8) for each in buffers])

    def load(self) -> Any:
        return pickle.loads(self.skeleton, buffers=self.buffers)


class Settings(NamedTuple):
    """The first message."""

    address: str
    workers: int | None
    argv: list[str]
    path: list[str]
    """The program's own. Ray works out from these where its workers find the program's modules."""


class Share(NamedTuple):
    number: int
    pickled: Pickled | None
    """None once no further task can need the value."""


class Task(NamedTuple):
    number: int
    call: Pickled
    """The function and its arguments, with None for those that are shared."""
    shared: dict[int, int]
    """For each position among the arguments that is shared, the number of its `Share`."""


class Outcome(NamedTuple):
    """A result, or the error in its place."""

    pickled: Pickled
    trace: str | None = None
    """The traceback of an error."""

    @classmethod
    def of_error(cls, error: BaseException) -> "Outcome":
        trace = "".join(traceback.format_exception(error))
        try:
            pickled = Pickled.of(error)
            pickled.load()
        except Exception:  # Not every exception can be made again from its arguments.
            pickled = Pickled.of(RuntimeError(f"{type(error).__name__}: {error}"))
        return cls(pickled, trace)

    def unwrap(self) -> Any:
        value = self.pickled.load()
        if self.trace is None:
            return value
        raise value from RuntimeError(f"In a process of Ray's:\n{self.trace}")


class Reply(NamedTuple):
    number: int
    outcome: Outcome


def run_task(task: Task, *shared: Pickled) -> Outcome:
    """What a worker runs."""
    try:
        function, arguments = task.call.load()
        for position, value in zip(task.shared, shared, strict=True):
            arguments[position] = value.load()
        return Outcome(Pickled.of(function(*arguments)))
    except Exception as error:
        return Outcome.of_error(error)


def send(pipe: IO[bytes], message: Settings | Share | Task | Reply | None) -> None:
    """None is the last message. If the other end has died, its reader finds that out."""
    with suppress(BrokenPipeError):
        pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()


def received(pipe: IO[bytes]) -> Iterator[Any]:
    """Until the last message, or the death of the sender."""
    with suppress(EOFError, pickle.UnpicklingError):
        yield from iter(lambda: pickle.load(pipe), None)
