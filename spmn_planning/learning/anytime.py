"""The anytime loop (Algorithms 1 and 2): learn a network, judge it, and go on while that pays."""

import functools
import math
import statistics
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spmn_common.errors import InputError
from spmn_common.kernels import working_clock
from spmn_planning.data.table import Table
from spmn_planning.learning.limits import Deadline, OutOfTimeError

HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Iteration:
    """One valid, usable network, and its own figures."""

    index: int
    model: Any = field(repr=False)
    """A `Network` or a `RecurrentNetwork`, learned from all the rows."""
    limits: Any = field(repr=False)
    """The settings of this iteration, as a dataclass."""
    nodes: int
    edges: int
    log_likelihood: float
    """Per held-out row, for the network as it was learned without those rows."""
    held_out_value: float | None
    """The value of that network's policy, estimated on the same rows."""
    seconds: float
    """For this iteration alone."""
    is_best: bool
    """Whether it was the best so far."""

    @functools.cached_property
    def meu(self) -> float | None:
        """None without decisions. A recurrent network plans when this is first read."""
        return self.model.meu() if getattr(self.model, "decides", False) else None

    def figures(self, may_plan: bool = True) -> dict[str, Any]:
        names = ["log_likelihood", "nodes", "edges", "seconds", "meu", "held_out_value"]
        if not (may_plan or getattr(self.model, "is_planned", True)):
            names.remove("meu")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


class Split(NamedTuple):
    train: Table
    held_out: Table
    whole: Table
    """What the networks that are handed out learn from."""

    @classmethod
    def of(cls, table: Table, valid: Table | None, seed: int | None) -> "Split":
        """Without `valid`, some of the table's rows are held out."""
        return cls(*((table, valid) if valid else table.fold(0, HELD_OUT_ONE_IN, seed)), table)


class Step(NamedTuple):
    """What a method hands to the loop."""

    model: Any
    limits: Any
    log_likelihood: float
    is_best: bool
    may_stop: bool
    """Whether a settled log-likelihood means that there is no more to gain."""
    held_out_value: float | None = None


@dataclass(frozen=True)
class Stopping:
    """When the loop ends, unless the method runs out of steps first."""

    time_limit: float | None = None
    """Seconds of learning. The first iteration always finishes."""
    max_nodes: int | None = None
    max_iterations: int | None = None
    tolerance: float = 1e-3
    """It has converged once the last log-likelihoods have a standard deviation below this."""
    window: int = 3

    def has_converged(self, likelihoods: list[float], may_stop: bool) -> bool:
        recent = likelihoods[-self.window :]
        return (
            may_stop and len(recent) == self.window and statistics.pstdev(recent) < self.tolerance
        )


def iterate(
    method: Callable[[Deadline], Iterator[Step]], stopping: Stopping, started: float
) -> Iterator[Iteration]:
    """Yield each network. Time counts from `started`, except while the caller has control."""
    deadline = Deadline()
    steps, likelihoods = method(deadline), list[float]()
    remaining = math.inf if stopping.time_limit is None else stopping.time_limit
    while len(likelihoods) != stopping.max_iterations:
        deadline.moment = started + remaining if likelihoods else math.inf
        if (step := _next_in_time(steps, deadline)) is None:
            return
        model = step.model
        if model.nodes > (stopping.max_nodes or math.inf):
            if likelihoods:
                return
            raise InputError(
                f"The first network has {model.nodes:,} nodes, more than the budget of "
                f"{stopping.max_nodes:,}."
            )
        edges = model.edges
        seconds = working_clock() - started
        remaining -= seconds
        yield Iteration(
            len(likelihoods),
            model,
            step.limits,
            model.nodes,
            edges,
            step.log_likelihood,
            step.held_out_value,
            seconds,
            step.is_best,
        )
        started = working_clock()
        likelihoods.append(step.log_likelihood)
        if stopping.has_converged(likelihoods, step.may_stop):
            return


def _next_in_time(steps: Iterator[Step], deadline: Deadline) -> Step | None:
    """A kernel cannot be interrupted, so the step runs in a thread that can be left behind.

    That thread ends at its own next look at the deadline.
    """
    if deadline.moment == math.inf:
        return next(steps, None)
    result: Future[Step | None] = Future()

    def work() -> None:
        try:
            deadline.check()
            result.set_result(next(steps, None))
        except OutOfTimeError:
            result.set_result(None)
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        while not result.done() and (left := deadline.moment - working_clock()) > 0:
            wait([result], min(left, 1) + 0.01)
    finally:
        if not result.done():
            deadline.moment = -math.inf
    return result.result() if result.done() else None
