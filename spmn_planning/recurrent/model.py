"""A learned template together with its plan, and the questions that they answer."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np

from spmn_common.arrays import Floats
from spmn_common.errors import InputError, require_at_least, require_at_most
from spmn_common.files import PathLike
from spmn_envs.problems import Problem
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.deciding import Decision
from spmn_planning.circuit.network import Evidence, Network
from spmn_planning.circuit.storage import Arrays, write_archive
from spmn_planning.planners.allowance import Allowance
from spmn_planning.planners.fitted.lookahead import Lookahead
from spmn_planning.planners.fitted.plan import FittedPlan
from spmn_planning.planners.plans import Plan, Request
from spmn_planning.planners.racing import Valued, best_plan
from spmn_planning.recurrent.deciding import MAX_HORIZON, decide
from spmn_planning.recurrent.unrolling import unroll
from spmn_planning.templates import storage
from spmn_planning.templates.dynamics import LearnedDynamics
from spmn_planning.templates.template import Template

DEFAULT_BUDGET = 3_000
_SAMPLES_PER_BUDGET = 300
"""The default then takes about ten seconds, by when most of the gain is made."""
_OPEN_ENDED_STEPS = 1_000
_PLAN = "fitted/"
_QUERIES = {
    "probability",
    "distribution",
    "expectation",
    "sample",
    "most_probable",
    "impute",
    "value_of_information",
    "apply",
}


@dataclass(frozen=True)
class _Settings:
    horizon: int | None
    discount: float
    budget: int
    meu: float | None = None
    """The plan's own value, if it is stored."""
    assessment: Assessment | None = None
    optimism: Annotated[float, msgspec.Meta(ge=0, le=1e300)] = 0.0


class Judgement(NamedTuple):
    assessment: Assessment | None = None
    optimism: float = 0.0
    """By how much the template is expected to overrate the plan that was made on it."""


_UNJUDGED = Judgement()


@dataclass(frozen=True, eq=False, repr=False)
class RecurrentNetwork:
    """A recurrent SPMN: one template for every step, and the policy that planning on it gives.

    It plans when it is first asked for its policy or its MEU, or is saved.
    """

    dynamics: LearnedDynamics
    horizon: int | None
    """None if episodes go on until they end by themselves."""
    discount: float
    budget: int = DEFAULT_BUDGET
    caution: float = 0.5
    """The standard errors that an exact plan takes off each action's value. Half did best on the
    competition's first instances, from 100 episodes."""
    judge: Callable[["RecurrentNetwork"], Judgement] | Judgement = _UNJUDGED
    """The judgement, or what makes it when it is first needed."""
    exploration: Any = None
    """From `explore`: its `episodes` and `rounds`. They are not saved."""
    decides = True

    def __post_init__(self) -> None:
        require_at_least(1, horizon=1 if self.horizon is None else self.horizon, budget=self.budget)
        require_at_most(MAX_HORIZON, horizon=self.steps, budget=self.budget)
        if not 0 <= self.discount <= 1:
            raise InputError(f"The discount must be between 0 and 1, not {self.discount}.")

    def __repr__(self) -> str:
        return f"RecurrentNetwork({self.nodes:,} nodes, horizon {self.horizon})"

    def __getstate__(self) -> dict[str, Any]:
        """The judge holds the whole log."""
        return vars(self) | {"judge": self._judgement, "exploration": None}

    @property
    def template(self) -> Template:
        return self.dynamics.template

    @property
    def preconditions(self) -> str | None:
        return self.dynamics.origin.preconditions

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

    @property
    def plan(self) -> Plan:
        return self._planned.plan

    @property
    def planned_value(self) -> float:
        """What the policy earns in `as_problem()`."""
        return self._planned.value

    @property
    def assessment(self) -> Assessment | None:
        """What the episodes say of the policy. Planning again and updating drop this."""
        return self._judgement.assessment

    @property
    def is_planned(self) -> bool:
        return {"_planned", "_judgement"} <= vars(self).keys()

    def as_problem(self) -> Problem:
        """The learned dynamics as a problem, to simulate, solve or make an environment of.

        Its state is the observations and any registers. It starts where the episodes did, and an
        action that the log avoids somewhere is illegal there.
        """
        return self._problem

    def replanned(
        self, horizon: int | None = None, discount: float | None = None, budget: int | None = None
    ) -> "RecurrentNetwork":
        """The same template, planned for another horizon or discount, or with another budget.

        Where states cannot be listed, planning learns from 300 times `budget` simulated steps.
        """
        wanted = {"horizon": horizon, "discount": discount, "budget": budget}
        changes: Any = {
            name: new for name, new in wanted.items() if new not in (None, getattr(self, name))
        }
        return dataclasses.replace(self, **changes, judge=_UNJUDGED) if changes else self

    def updated(self, data: Any, forgetting: float = 0.0) -> Self:
        dynamics = self.dynamics.updated(data, forgetting)
        return dataclasses.replace(self, dynamics=dynamics, judge=_UNJUDGED)

    def meu(self, given: Evidence | None = None) -> float:
        """The policy's expected return according to the template, less the template's optimism."""
        if given:
            return self.unrolled.meu(given)
        return self.planned_value - self._judgement.optimism

    def decide(self, given: Evidence | None = None, seed: int | None = 0) -> Decision:
        """The best action, and the return still to come after each.

        `given` has the present observations by name, and may have `step`. A model with memory also
        needs the history, as `name@0`, `action@0`, `name@1` and so on. `seed` is not used.
        """
        optimism = self._judgement.optimism
        return decide(
            self.dynamics, self.plan, self.steps, self.horizon is None, optimism, given or {}
        )

    def log_likelihood(self, data: Any) -> Floats:
        """For each episode, the log-probability of its transitions given its start and actions."""
        return self.dynamics.log_likelihood(data)

    def dependencies(self) -> dict[str, list[str]]:
        """What each next variable, the end of the episode and the reward depend on."""
        return self.template.dependencies()

    def unroll(self, horizon: int | None = None) -> Network:
        """The SPMN over this many steps, which has the same policy and MEU."""
        model = self.replanned(horizon)
        if model.horizon is None:
            raise InputError("This model plans without a horizon. Give the steps to unroll.")
        return unroll(
            model.dynamics, model.plan, model.horizon, model.discount, model._judgement.optimism
        )

    @functools.cached_property
    def unrolled(self) -> Network:
        """The SPMN over its own horizon, which answers an ordinary network's queries for it."""
        try:
            return self.unroll()
        except InputError as error:
            raise type(error)(f"{error} For queries, learn with the method anytime.") from None

    def __getattr__(self, name: str) -> Any:
        if name not in _QUERIES:
            raise AttributeError(f"A RecurrentNetwork has no attribute '{name}'.")
        return getattr(self.unrolled, name)

    def violations(self) -> list[str]:
        """What keeps the template from being valid for every state and action."""
        return storage.violations(self.template)

    def is_valid(self) -> bool:
        return not self.violations()

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically."""
        header, arrays = storage.to_stored(self.dynamics)
        settings = _Settings(
            self.horizon, float(self.discount), self.budget, None, *self._judgement
        )
        # A fitted plan is small, and takes seconds to make. An exact one is the other way round.
        if isinstance(self.plan, FittedPlan):
            settings = dataclasses.replace(settings, meu=self.planned_value)
            arrays |= {_PLAN + name: array for name, array in self.plan.arrays().items()}
        write_archive(
            path,
            {"recurrent": header | dataclasses.asdict(settings)},
            arrays,
            read=self.from_stored,
        )

    @classmethod
    def from_stored(cls, header: Any, arrays: Arrays) -> Self:
        settings = msgspec.convert(header["recurrent"], _Settings)
        dynamics = storage.from_stored(header["recurrent"], arrays)
        judgement = Judgement(settings.assessment, settings.optimism)
        model = cls(dynamics, settings.horizon, settings.discount, settings.budget, judge=judgement)
        if settings.meu is not None:
            own = {name.removeprefix(_PLAN): each for name, each in arrays.items() if _PLAN in name}
            plan = FittedPlan.from_arrays(Lookahead(model.as_problem()), own)
            vars(model)["_planned"] = Valued(plan, settings.meu)
        return model

    @functools.cached_property
    def _judgement(self) -> Judgement:
        return self.judge(self) if callable(self.judge) else self.judge

    @functools.cached_property
    def _problem(self) -> Problem:
        name = f"the model of {self.dynamics.origin.problem or 'some episodes'}"
        return self.dynamics.compiled.problem(name, self.steps, self.discount)

    @functools.cached_property
    def _planned(self) -> Valued:
        compiled = self.dynamics.compiled
        seen = self.dynamics.seen
        endings = (False, True)[: 1 + compiled.can_end]
        request = Request(
            self.as_problem(),
            Allowance(samples=self.budget * _SAMPLES_PER_BUDGET),
            is_open_ended=self.horizon is None,
            seen=np.concatenate([compiled.states(seen.states, each) for each in endings]),
            caution=self.caution,
        )
        return best_plan(request)
