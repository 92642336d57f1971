"""What a program and its Ray driver say to each other, over a pair of pipes.

Tasks and results stay pickled on their way through the driver, which so imports none of their code.
"""

import pickle
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]

PRIVATE = "local"
"""Ray's address for a new cluster."""
JOINING = 0
"""The number of the driver's first reply, which is how many workers the cluster has."""


class Settings(NamedTuple):
    """The first message."""

    address: str
    workers: int | None
    argv: list[str]
    path: list[str]
    """The program's own. Ray works out from these where its workers find the program's modules."""


class Share(NamedTuple):
    number: int
    pickled: bytes | None
    """None once no further task can need the value."""


class Task(NamedTuple):
    number: int
    call: bytes
    """The function and its arguments, with None for those that are shared."""
    shared: dict[int, int]
    """For each position among the arguments that is shared, the number of its `Share`."""


class Outcome(NamedTuple):
    """A result, or the error in its place."""

    pickled: bytes
    trace: str | None = None
    """The traceback of an error."""

    @classmethod
    def of_error(cls, error: BaseException) -> "Outcome":
        trace = "".join(traceback.format_exception(error))
        try:
            pickle.loads(pickled := cloudpickle.dumps(error))
        except Exception:  # Not every exception can be made again from its arguments.
            pickled = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
        return cls(pickled, trace)

    def unwrap(self) -> Any:
        value = pickle.loads(self.pickled)
        if self.trace is None:
            return value
        raise value from RuntimeError(f"In a process of Ray's:\n{self.trace}")


class Reply(NamedTuple):
    number: int
    outcome: Outcome


def pickled(value: Any) -> bytes:
    """Functions and classes that no worker could import go by value."""
    return cloudpickle.dumps(value)


def run_task(task: Task, *shared: bytes) -> Outcome:
    """What a worker runs."""
    try:
        function, arguments = pickle.loads(task.call)
        for position, value in zip(task.shared, shared, strict=True):
            arguments[position] = pickle.loads(value)
        return Outcome(pickled(function(*arguments)))
    except Exception as error:
        return Outcome.of_error(error)


def send(pipe: IO[bytes], message: Settings | Share | Task | Reply | None) -> None:
    """None is the last message. If the other end has died, its reader finds that out."""
    with suppress(BrokenPipeError):
        pickle.dump(message, pipe)
        pipe.flush()


def received(pipe: IO[bytes]) -> Iterator[Any]:
    """Until the last message, or the death of the sender."""
    with suppress(EOFError, pickle.UnpicklingError):
        yield from iter(lambda: pickle.load(pipe), None)
