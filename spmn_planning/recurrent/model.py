"""A learned template with all that planning on it needs, and the questions that it answers."""

import dataclasses
import functools
import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, TooLargeError, require_at_least
from spmn_common.files import PathLike
from spmn_planning.circuit import validity
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.deciding import Decision
from spmn_planning.circuit.network import Evidence, Network
from spmn_planning.data.table import group_rows
from spmn_planning.recurrent.approximate_planning import ApproximatePlan, plan_approximately
from spmn_planning.recurrent.exact_planning import MOST_STATES, Backups, ExactPlan, list_states
from spmn_planning.recurrent.template import Template

logger = logging.getLogger("spmn")

MAX_HORIZON = 100_000
DEFAULT_BUDGET = 3_000
_OPEN_ENDED_STEPS = 1_000


class Visits(NamedTuple):
    """Distinct states of the data, the commonest first."""

    states: Ints
    counts: Ints


def visits_of(states: Ints, counts: Ints) -> tuple[Visits, float]:
    """From [variables, visits]. Also the share of visits to a state that was seen only once."""
    group, example = group_rows(states, len(counts))
    totals = np.bincount(group, counts).astype(np.int64)
    order = np.argsort(-totals, kind="stable")[:MOST_STATES]
    visits = Visits(np.ascontiguousarray(states.T[example[order]], np.int16), totals[order])
    return visits, float(np.count_nonzero(totals == 1) / totals.sum())


class Posterior(NamedTuple):
    strengths: Floats
    """For each node, the steps' worth of belief behind its weights."""
    gram: Floats
    """For each two terms of the reward, the steps on which both were earned."""


@dataclass(frozen=True, eq=False, repr=False)
class RecurrentNetwork:
    """A recurrent SPMN: one template for every step, and the policy that planning on it gives."""

    template: Template
    starts: Visits
    seen: Visits
    is_covered: bool
    """Whether the data has seen most states, so that planning may fall back on those alone."""
    most_states: int
    """How many states to list before it does so."""
    horizon: int | None
    """None if episodes go on until they end by themselves."""
    discount: float
    budget: int = DEFAULT_BUDGET
    problem: str | None = None
    posterior: Posterior | None = None
    """Once it has been updated."""
    decides = True

    def __repr__(self) -> str:
        return f"RecurrentNetwork({self.nodes:,} nodes, horizon {self.horizon})"

    @property
    def nodes(self) -> int:
        return len(self.template.circuit.kind)

    @property
    def edges(self) -> int:
        return Bundle.of(self.template.circuit).edges

    @property
    def steps(self) -> int:
        """How far ahead it plans."""
        return self.horizon or _OPEN_ENDED_STEPS

    @functools.cached_property
    def plan(self) -> ExactPlan | ApproximatePlan:
        if self._backups is not None:
            return ExactPlan(self._backups, self.steps, self.discount, self.horizon is None)
        starts = self.starts.states.repeat(np.minimum(self.starts.counts, 100), axis=0)
        return plan_approximately(
            self.template, self.seen.states, starts, self.steps, self.discount, self.budget
        )

    def replanned(
        self, horizon: int | None = None, discount: float | None = None, budget: int | None = None
    ) -> "RecurrentNetwork":
        """The same template, planned for another horizon or discount, or with another budget.

        The budget is the number of states that each round of approximate planning draws.
        """
        wanted = {"horizon": horizon, "discount": discount, "budget": budget}
        changes: Any = {
            name: new for name, new in wanted.items() if new not in (None, getattr(self, name))
        }
        if not changes:
            return self
        other = dataclasses.replace(self, **changes)
        other.check_settings()
        if "_backups" in vars(self):
            vars(other)["_backups"] = self._backups
        return other

    def check_settings(self) -> None:
        require_at_least(1, horizon=1 if self.horizon is None else self.horizon, budget=self.budget)
        if max(self.steps, self.budget) > MAX_HORIZON:
            raise TooLargeError(f"The horizon and the budget may be at most {MAX_HORIZON:,}.")
        if not 0 <= self.discount <= 1:
            raise InputError(f"The discount must be between 0 and 1, not {self.discount}.")

    def meu(self) -> float:
        """The policy's expected return according to the template, with no allowance for caution."""
        return self._meu

    def decide(self, given: Evidence | None = None, seed: int | None = 0) -> Decision:
        """The best action, and the return still to come after each.

        `given` has the present observations by name, and may have `step`. A model with memory also
        needs the history, as `name@0`, `action@0`, `name@1` and so on. `seed` is not used.
        """
        from spmn_planning.recurrent.deciding import decide

        return decide(self, given or {})

    def log_likelihood(self, data: Any) -> Floats:
        """For each episode, the log-probability of its transitions given its start and actions."""
        from spmn_planning.recurrent.scoring import episode_log_likelihoods

        return episode_log_likelihoods(self.template, data)

    def dependencies(self) -> dict[str, list[str]]:
        """What each next variable, the end of the episode and the reward depend on."""
        return self.template.dependencies()

    def unroll(self, horizon: int | None = None) -> Network:
        """The SPMN over this many steps, which has the same policy and MEU."""
        from spmn_planning.recurrent.unrolling import unroll

        return unroll(self.replanned(horizon))

    def violations(self) -> list[str]:
        """What keeps the template from being valid for every state and action."""
        template = self.template
        return validity.violations(
            [Bundle.of(template.circuit)], template.schema, len(template.frame.given)
        )

    def is_valid(self) -> bool:
        return not self.violations()

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically."""
        from spmn_planning.recurrent.storage import write_recurrent

        write_recurrent(path, self)

    @functools.cached_property
    def _meu(self) -> float:
        return self.plan.value(self.starts.states, self.starts.counts / self.starts.counts.sum())

    @functools.cached_property
    def _backups(self) -> Backups | None:
        """None if the states cannot be listed."""
        states = self.seen.states
        try:
            try:
                states = list_states(self.template, states, min(self.most_states, MOST_STATES))
            except TooLargeError:
                if not self.is_covered:
                    raise
            return Backups(self.template, states)
        except TooLargeError:
            return None
