"""Tasks in this process."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from spmn_common.errors import InputError

T = TypeVar("T")


class LocalEngine:
    """Runs each task at once, in the caller's thread, so a policy need not pickle."""

    workers = 1

    def __init__(self, address: str | None = None, workers: int | None = None) -> None:
        if address is not None:
            raise InputError("An address names a Ray cluster, so it needs the ray engine.")

    def share(self, value: Any) -> Any:
        return value

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*args))
        return future

    def close(self) -> None:
        """There is nothing to stop."""
