"""The learners that users call, in scikit-learn's style."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from spmn_common.errors import InputError, require_at_least
from spmn_planning.circuit.network import Network
from spmn_planning.data.encoding import Data, encode_rows, to_table
from spmn_planning.data.order import Names, Order
from spmn_planning.data.schema import MISSING, Schema
from spmn_planning.data.table import Table
from spmn_planning.learning.anytime import Iteration, Stopping, iterate
from spmn_planning.learning.limits import BATCH, Limits, schedule

logger = logging.getLogger("spmn")


class _Learner(BaseEstimator):
    """After fitting, or at any point during it: `model_`, `iterations_` and `best_index_`."""

    order: Order
    decisions: Names
    utility: Names
    random_state: int | None

    def _plan(self, schema: Schema) -> tuple[Iterable[Limits], Stopping]:
        raise NotImplementedError

    def iter_fit(self, data: Data, valid: Data | None = None) -> Iterator[Iteration]:
        """Yield each iteration as it is learned. Stop whenever you like.

        Args:
            data: Trajectories, or a frame with the columns that the order names.
            valid: Rows on which to choose among iterations. By default, a fifth of `data`.
        """
        if self.random_state is not None:
            require_at_least(0, seed=self.random_state)
        table = to_table(data, self.order, self.decisions, self.utility)
        held_out = None if valid is None else _validation_table(valid, table.schema)
        self.iterations_: list[Iteration] = []
        for iteration in iterate(table, held_out, *self._plan(table.schema), self.random_state):
            self.iterations_.append(iteration)
            yield iteration

    def fit(self, data: Data, y: Any = None, valid: Data | None = None) -> Self:
        """Learn until done. Ctrl-C keeps the best network so far. `y` is ignored."""
        self.iterations_ = []
        try:
            for iteration in self.iter_fit(data, valid):
                logger.info("%s", describe(iteration))
        except KeyboardInterrupt:
            if not self.iterations_:
                raise
            logger.warning("Interrupted. Keeping the best network so far.")
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "iterations_", None))

    @property
    def best_index_(self) -> int:
        check_is_fitted(self)
        return max(iteration.index for iteration in self.iterations_ if iteration.is_best)

    @property
    def model_(self) -> Network:
        """The best network so far."""
        return self.iterations_[self.best_index_].model

    def score(self, data: Data, y: Any = None) -> float:
        """The mean log-likelihood per row."""
        return float(self.model_.log_likelihood(data).mean())

    def to_frame(self) -> pd.DataFrame:
        """The performance profile: one row per iteration, with its figures and limits."""
        check_is_fitted(self)
        rows = [each.figures() | dataclasses.asdict(each.limits) for each in self.iterations_]
        return pd.DataFrame(rows).rename_axis("iteration")


class AnytimeSPMN(_Learner):
    """Learns a series of valid SPMNs under loosening limits, and keeps the best.

    Args:
        order: For a frame, its partial order, such as `"a, b < D < c"`. Trajectories carry theirs.
        decisions: The frame's decision columns.
        utility: Its utility columns, which add up.
        time_limit: Seconds after which to stop, even in the middle of an iteration.
        max_iterations: The most iterations.
        schedule_steps: The iteration at which η and d reach their largest values.
        tolerance: From then on, learning stops once the standard deviation of the last three
            held-out log-likelihoods is below this.
        random_state: Decides which rows are held out. Nothing else is random.
    """

    def __init__(
        self,
        order: Order = None,
        decisions: Names = None,
        utility: Names = None,
        *,
        time_limit: float | None = None,
        max_iterations: int = 30,
        schedule_steps: int = 10,
        tolerance: float = 1e-3,
        random_state: int | None = None,
    ) -> None:
        self.order = order
        self.decisions = decisions
        self.utility = utility
        self.time_limit = time_limit
        self.max_iterations = max_iterations
        self.schedule_steps = schedule_steps
        self.tolerance = tolerance
        self.random_state = random_state

    def _plan(self, schema: Schema) -> tuple[Iterable[Limits], Stopping]:
        require_at_least(1, max_iterations=self.max_iterations, schedule_steps=self.schedule_steps)
        require_at_least(0, time_limit=self.time_limit or 0)
        limits = itertools.islice(schedule(schema, self.schedule_steps), self.max_iterations)
        return limits, Stopping(self.time_limit, self.tolerance, self.schedule_steps)


class LearnSPMN(_Learner):
    """The batch learner: one network from the same grower, with two clusters and no limits."""

    def __init__(
        self,
        order: Order = None,
        decisions: Names = None,
        utility: Names = None,
        *,
        random_state: int | None = None,
    ) -> None:
        self.order = order
        self.decisions = decisions
        self.utility = utility
        self.random_state = random_state

    def _plan(self, schema: Schema) -> tuple[Iterable[Limits], Stopping]:
        return [BATCH], Stopping()


METHODS: dict[str, type[AnytimeSPMN | LearnSPMN]] = {"anytime": AnytimeSPMN, "batch": LearnSPMN}


def describe(iteration: Iteration) -> str:
    meu = "" if iteration.meu is None else f"MEU {iteration.meu:.6g}, "
    return (
        f"iteration {iteration.index}: {meu}log-likelihood {iteration.log_likelihood:.4f}, "
        f"{iteration.nodes:,} nodes, {iteration.seconds:.2f} s"
    )


def _validation_table(data: Data, schema: Schema) -> Table:
    table = Table.from_columns(schema, *encode_rows(data, schema, utilities=True))
    usable = table.counts * np.all(table.codes[list(schema.decisions)] != MISSING, axis=0)
    if not usable.any():
        raise InputError("No validation row has decisions that the training data has too.")
    return table.recounted(usable)
