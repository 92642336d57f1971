"""The learners of networks with decisions."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.network import Network
from spmn_planning.data.order import Names, Order
from spmn_planning.learning.anytime import Step
from spmn_planning.learning.learners import AnytimeSPN, Learner
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.methods import Plan, Settings
from spmn_rollouts.trajectories import Trajectories


class _Assessed(Learner):
    """Where held-out episodes are too few to judge a network, templates of the log do."""

    def _plan(self, data: Any, valid: Any, settings: Settings) -> Plan:
        method, stopping = super()._plan(data, valid, settings)
        if not isinstance(data, Trajectories):
            return method, stopping

        @functools.cache
        def assessor() -> Any:
            from spmn_planning.offline.recurrent_learner import RecurrentSPMN

            return RecurrentSPMN(horizon=data.horizon, random_state=settings.seed).assessor_of(data)

        def judge(network: Network) -> Assessment:
            return assessor().assess(network)

        def steps(deadline: Deadline) -> Iterator[Step]:
            for step in method(deadline):
                if step.held_out_value is None and data.observation_labels:
                    yield step._replace(model=dataclasses.replace(step.model, judge=judge))
                else:
                    yield step

        return steps, stopping


class AnytimeSPMN(_Assessed, AnytimeSPN):
    """Learns a series of valid SPMNs under loosening limits, and keeps the best.

    Args:
        order: For a frame, its partial order, such as `"a, b < D < c"`. Trajectories carry theirs.
        decisions: The frame's decision columns.
        utility: Its utility columns, which add up.
        cost: Its columns that are subtracted from the utility.
        propensity: Its column with the known chance of each logged choice, for a lone decision.
        max_rules: The most plain rules that the policy for a lone decision may have.
        schedule_steps: The iteration at which η and d reach their largest values: by default 10.
        settings: The others are those of `AnytimeSPN`.
    """

    def __init__(
        self,
        order: Order = None,
        decisions: Names = None,
        utility: Names = None,
        *,
        cost: Names = None,
        propensity: str | None = None,
        max_rules: int | None = None,
        method: str = "anytime",
        time_limit: float | None = None,
        max_nodes: int | None = None,
        max_iterations: int | None = None,
        schedule_steps: int | None = None,
        tolerance: float = 1e-3,
        random_state: int | None = None,
    ) -> None:
        self.order = order
        self.decisions = decisions
        self.utility = utility
        self.cost = cost
        self.propensity = propensity
        self.max_rules = max_rules
        super().__init__(
            method=method,
            time_limit=time_limit,
            max_nodes=max_nodes,
            max_iterations=max_iterations,
            schedule_steps=schedule_steps,
            tolerance=tolerance,
            random_state=random_state,
        )


class LearnSPMN(_Assessed):
    """The batch learner for decisions. Its arguments are those of `AnytimeSPMN`."""

    def __init__(
        self,
        order: Order = None,
        decisions: Names = None,
        utility: Names = None,
        *,
        cost: Names = None,
        random_state: int | None = None,
    ) -> None:
        self.order = order
        self.decisions = decisions
        self.utility = utility
        self.cost = cost
        self.random_state = random_state
