"""The anytime loop (Algorithm 2): grow, judge, loosen the limits, repeat."""

import math
import statistics
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spmn_planning.circuit.network import Network
from spmn_planning.data.table import Table
from spmn_planning.learning.grower import grow
from spmn_planning.learning.judging import Trial, judge
from spmn_planning.learning.limits import Deadline, Limits, OutOfTimeError

HELD_OUT_ONE_IN = 5
_CONVERGENCE_WINDOW = 3


@dataclass(frozen=True)
class Iteration:
    """One valid, usable network, and its own figures."""

    index: int
    model: Network = field(repr=False)
    """Learned from all the rows."""
    limits: Limits = field(repr=False)
    nodes: int
    edges: int
    meu: float | None
    """None without decisions."""
    log_likelihood: float
    """Per held-out row, for a network grown under the same limits without those rows."""
    held_out_value: float | None
    """The value of that network's policy, estimated on the same rows."""
    seconds: float
    """For this iteration alone."""
    is_best: bool
    """Whether it was the best so far."""

    def figures(self) -> dict[str, Any]:
        names = ("log_likelihood", "nodes", "edges", "seconds", "meu", "held_out_value")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True)
class Stopping:
    """When the loop ends, unless its limits run out first."""

    time_limit: float | None = None
    """Seconds of learning. The first iteration always finishes."""
    tolerance: float = 1e-3
    """It has converged once the last three log-likelihoods have a standard deviation below this."""
    min_iterations: int = 1


def iterate(
    table: Table,
    valid: Table | None,
    schedule: Iterable[Limits],
    stopping: Stopping,
    seed: int | None,
) -> Iterator[Iteration]:
    """Yield a network for each set of limits. Without `valid`, some rows are held out as such."""
    train, held_out = (table, valid) if valid else table.fold(0, HELD_OUT_ONE_IN, seed)
    decides = bool(table.schema.decisions)
    remaining = math.inf if stopping.time_limit is None else stopping.time_limit
    best: Trial | None = None
    likelihoods = []
    for index, limits in enumerate(schedule):
        started = time.monotonic()
        deadline = Deadline(started + remaining if best else math.inf)
        try:
            grown = grow(train, limits, deadline)
            trial = Trial.of(grown.network, held_out)
            is_best, value = judge(trial, best)
            model, is_complete = grown if train is table else grow(table, limits, deadline)
        except OutOfTimeError:
            return
        best = trial if is_best else best
        likelihoods.append(trial.log_likelihood)
        meu, edges = model.meu() if decides else None, model.edges
        seconds = time.monotonic() - started
        remaining -= seconds
        yield Iteration(
            index,
            model,
            limits,
            model.nodes,
            edges,
            meu,
            likelihoods[-1],
            value if decides else None,
            seconds,
            is_best,
        )
        settled = (
            len(likelihoods) >= max(stopping.min_iterations, _CONVERGENCE_WINDOW) and is_complete
        )
        if settled and statistics.pstdev(likelihoods[-_CONVERGENCE_WINDOW:]) < stopping.tolerance:
            return


def fold_log_likelihood(table: Table, limits: Limits, fold: int, folds: int, seed: int) -> float:
    """One fold of cross-validation."""
    train, test = table.fold(fold, folds, seed)
    return float(np.average(grow(train, limits).network.log_likelihood(test), weights=test.counts))
