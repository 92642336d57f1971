"""The learners that users call, in scikit-learn's style."""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from spmn_common.arrays import Floats
from spmn_common.errors import (
    InputError,
    plain_interrupts,
    require_at_least,
    require_at_most,
    unknown_name,
)
from spmn_common.kernels import working_clock
from spmn_planning.circuit.network import Network
from spmn_planning.data.encoding import encode_table, to_table
from spmn_planning.data.frames import Data, as_frame, column_names, is_bare
from spmn_planning.data.table import Table
from spmn_planning.learning.anytime import Iteration, Split, Stopping, iterate
from spmn_planning.learning.methods import METHODS, Plan, Settings
from spmn_planning.learning.online.updating import update_network
from spmn_rollouts.trajectories import Trajectories

logger = logging.getLogger("spmn")

_MOST_RULES = 128


class TableEstimator(BaseEstimator):
    """Takes arrays or frames, with text, categories and empty cells."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _checked(self, data: Any, reset: bool) -> Any:
        """Arrays follow scikit-learn's rules. A frame's columns are matched by name."""
        if isinstance(data, Trajectories | Table):
            return data
        if is_bare(data):
            kind = object if isinstance(data, list | tuple) else None
            data = validate_data(self, data, reset=reset, dtype=kind, ensure_all_finite="allow-nan")
            names = getattr(self, "feature_names_in_", None)
            return data if names is None else as_frame(data).set_axis(names, axis=1)
        frame = as_frame(data)
        if reset:
            self.n_features_in_ = frame.shape[1]
            self.feature_names_in_ = np.array(column_names(frame), object)
        return frame


class Learner(TableEstimator):
    """After fitting, or at any point during it: `model_`, `iterations_` and `best_index_`."""

    def iter_fit(self, data: Data, valid: Data | None = None) -> Iterator[Iteration]:
        """Yield each iteration as it is learned. Stop whenever you like.

        Args:
            data: Trajectories, a frame or an array.
            valid: Rows on which to choose among iterations. By default, a fifth of `data`.
        """
        started = working_clock()
        plan = self._plan(data, valid, _settings(self.get_params()))
        self.iterations_: list[Iteration] = []
        with plain_interrupts():
            for iteration in iterate(*plan, started):
                self.iterations_.append(iteration)
                yield iteration

    def _plan(self, data: Any, valid: Any, settings: Settings) -> Plan:
        given = self.get_params()
        if (method := given.get("method", "batch")) not in METHODS:
            raise unknown_name("method", method, METHODS)
        roles = [
            given.get(name) for name in ("order", "decisions", "utility", "cost", "propensity")
        ]
        table = to_table(self._checked(data, reset=True), *roles)
        if settings.max_rules and (
            method != "anytime" or table.schema.problem or not table.schema.decisions
        ):
            raise InputError(
                "A limit on the rules is for a table with a decision, and the default method."
            )
        held_out = None if valid is None else encode_table(valid, table.schema)
        return METHODS[method](Split.of(table, held_out, settings.seed), settings)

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

    def partial_fit(self, data: Data, y: Any = None, forgetting: float = 0.0) -> Self:
        """The first call is `fit`. Each later one updates `model_` online, as `update` does."""
        if not self.__sklearn_is_fitted__():
            return self.fit(data)
        started, best = working_clock(), self.iterations_[self.best_index_]
        model = self._updated(best.model, data, forgetting)
        changes: Any = {"model": model, "nodes": model.nodes, "edges": model.edges}
        updated = dataclasses.replace(best, **changes, seconds=working_clock() - started)
        self.iterations_[best.index] = updated
        return self

    def _updated(self, model: Any, data: Any, forgetting: float) -> Any:
        return update_network(model, [self._checked(data, reset=False)], forgetting)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "iterations_", None))

    @property
    def best_index_(self) -> int:
        check_is_fitted(self)
        return max(iteration.index for iteration in self.iterations_ if iteration.is_best)

    @property
    def model_(self) -> Any:
        """The best network so far."""
        best = self.best_index_
        return self.iterations_[best].model

    def milestones(self) -> dict[str, Network]:
        """The first network, one in between and the returned one, as `draw` takes them."""
        *earlier, last = self.iterations_[: self.best_index_ + 1]
        between = [each for each in earlier if each.nodes not in (earlier[0].nodes, last.nodes)]
        chosen = [*earlier[:1], *(between[len(between) // 2 :] or earlier[1:])[:1], last]
        return {f"iteration {each.index}": each.model for each in chosen}

    def score_samples(self, data: Data) -> Floats:
        """Each row's log-likelihood."""
        return self.model_.log_likelihood(self._checked(data, reset=False))

    def score(self, data: Data, y: Any = None) -> float:
        """The mean log-likelihood per row."""
        return float(self.score_samples(data).mean())

    def to_frame(self) -> pd.DataFrame:
        """The performance profile: one row per iteration, with its figures and limits."""
        check_is_fitted(self)
        rows = [each.figures() | dataclasses.asdict(each.limits) for each in self.iterations_]
        return pd.DataFrame(rows).rename_axis("iteration")


class AnytimeSPN(Learner):
    """Learns a series of valid SPNs over all the columns, and keeps the best.

    Args:
        method: `anytime` averages mixtures of junction trees. `paper` is AnytimeSPN as published,
            `batch` is LearnSPN, `unbounded` is the paper's Upper Limit, and `svd` is SPN-SVD.
        time_limit: Seconds after which to stop, even in the middle of an iteration.
        max_nodes: The size that no network may exceed.
        max_iterations: By default 30, or for `paper` 30 more than its schedule's steps.
        schedule_steps: For `paper`, the iteration at which η covers all the variables. By default
            it rises by one.
        tolerance: Learning stops once the standard deviation of the last held-out log-likelihoods
            is below this.
        random_state: Fixes everything random.
    """

    def __init__(
        self,
        *,
        method: str = "anytime",
        time_limit: float | None = None,
        max_nodes: int | None = None,
        max_iterations: int | None = None,
        schedule_steps: int | None = None,
        tolerance: float = 1e-3,
        random_state: int | None = None,
    ) -> None:
        self.method = method
        self.time_limit = time_limit
        self.max_nodes = max_nodes
        self.max_iterations = max_iterations
        self.schedule_steps = schedule_steps
        self.tolerance = tolerance
        self.random_state = random_state


class LearnSPN(Learner):
    """The batch learner: one network from the grower, with two clusters and no limits."""

    def __init__(self, *, random_state: int | None = None) -> None:
        self.random_state = random_state


def describe(iteration: Iteration) -> str:
    meu = f"MEU {iteration.meu:.6g}, " if "meu" in iteration.figures(may_plan=False) else ""
    return (
        f"iteration {iteration.index}: {meu}log-likelihood {iteration.log_likelihood:.4f}, "
        f"{iteration.nodes:,} nodes, {iteration.seconds:.2f} s"
    )


def _settings(given: dict[str, Any]) -> Settings:
    chosen = {name: value for name, value in given.items() if value is not None}
    seed = chosen.get("random_state")
    if isinstance(seed, np.random.RandomState):
        seed = int(seed.randint(2**31))
    require_at_least(0, seed=seed or 0, time_limit=chosen.get("time_limit", 0))
    counts = ("max_nodes", "max_iterations", "schedule_steps", "max_rules")
    require_at_least(1, **{name: chosen.get(name, 1) for name in counts})
    require_at_most(_MOST_RULES, max_rules=chosen.get("max_rules", 1))
    names = {field.name for field in dataclasses.fields(Stopping)}
    stopping = Stopping(**{name: chosen[name] for name in names.intersection(chosen)})
    return Settings(stopping, chosen.get("schedule_steps"), seed, chosen.get("max_rules"))
