"""The learner of recurrent networks."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from spmn_common.arrays import Floats
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.learning.anytime import Step
from spmn_planning.learning.learners import Learner
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.methods import Plan, Settings
from spmn_planning.offline.assessor import Assessor
from spmn_planning.recurrent.model import DEFAULT_BUDGET, RecurrentNetwork
from spmn_planning.templates.dynamics import LearnedDynamics, Origin
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.series import Grown, grow_fully, grow_series, without_habits
from spmn_planning.templates.template import Template
from spmn_rollouts.trajectories import Trajectories


class RecurrentSPMN(Learner):
    """Learns a series of one-step templates from all steps of all episodes.

    It takes trajectories, or a frame with a row per step. A model plans when it is first asked to.

    Args:
        horizon: The steps to plan for. By default the data's, or no limit if its episodes all
            ended by themselves.
        discount: By default the data's.
        budget: Where states cannot be listed, planning learns from 300 times this many steps.
        time_limit: Seconds after which to stop, even in the middle of an iteration.
        max_nodes: The size that no template may exceed.
        max_iterations: The most iterations.
        random_state: Decides which episodes are held out.
    """

    def __init__(
        self,
        *,
        horizon: int | None = None,
        discount: float | None = None,
        budget: int = DEFAULT_BUDGET,
        time_limit: float | None = None,
        max_nodes: int | None = None,
        max_iterations: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.horizon = horizon
        self.discount = discount
        self.budget = budget
        self.time_limit = time_limit
        self.max_nodes = max_nodes
        self.max_iterations = max_iterations
        self.random_state = random_state

    def score_samples(self, data: Any) -> Floats:
        """Each episode's log-likelihood."""
        return self.model_.log_likelihood(data)

    def _updated(self, model: Any, data: Any, forgetting: float) -> Any:
        return model.updated(data, forgetting)

    def assessor_of(self, data: Trajectories) -> Assessor:
        grown = grow_fully(Episodes.of(data))
        world = model_of(
            data, grown.template, grown.episodes, self.horizon, self.discount, self.budget
        )
        return Assessor(data, grown, world, self.random_state or 0)

    def _plan(self, data: Any, valid: Any, settings: Settings) -> Plan:
        data = as_trajectories(data)
        whole = Episodes.of(data)
        if valid is not None:
            valid = as_trajectories(valid, data.columns)
            valid = Episodes.like(valid, whole.observations, whole.action)
        planning = self.horizon, self.discount, self.budget

        def steps(deadline: Deadline) -> Iterator[Step]:
            for grown in grow_series(whole, valid, settings.seed, deadline):
                model = assessed_model(data, grown, *planning, settings.seed or 0)
                if grown.is_best:
                    best, cautious = grown, model
                yield Step(model, grown.limits, grown.log_likelihood, grown.is_best, False)
            if not _is_deterministic(data) and (bold := without_habits(best, deadline)):
                model = assessed_model(data, bold, *planning, settings.seed or 0)
                is_best = _is_clearly_better(model.assessment, cautious)
                yield Step(model, bold.limits, bold.log_likelihood, is_best, False)

        return steps, settings.stopping


def _is_deterministic(log: Trajectories) -> bool:
    """Such a log shows one action in each situation, so it cannot vouch for any other."""
    return log.action_chances is not None and bool((log.action_chances[log.is_taken] == 1).all())


def _is_clearly_better(bold: Assessment | None, cautious: RecurrentNetwork) -> bool:
    """Whether its whole interval lies above what keeping to the log's habits earns."""
    if bold is None or bold.low is None:
        return False
    known = cautious.assessment
    return bold.low > max(
        bold.logged, -math.inf if known is None or known.value is None else known.value
    )


def model_of(
    log: Trajectories,
    template: Template,
    episodes: Episodes,
    horizon: int | None,
    discount: float | None,
    budget: int,
) -> RecurrentNetwork:
    """A horizon or a discount that is None is the log's."""
    is_open_ended = log.terminated.all() and log.horizon == log.lengths.max()
    own_horizon = None if is_open_ended else log.horizon
    origin = Origin(log.problem, log.columns, log.preconditions)
    return RecurrentNetwork(
        LearnedDynamics.of(template, episodes, origin),
        own_horizon if horizon is None else horizon,
        log.discount if discount is None else discount,
        budget,
    )


def assessed_model(
    log: Trajectories,
    grown: Grown,
    horizon: int | None,
    discount: float | None,
    budget: int,
    seed: int,
) -> RecurrentNetwork:
    """It holds on to the log until it is first asked for its MEU or its assessment."""
    world = model_of(log, grown.template, grown.episodes, horizon, discount, budget)
    return dataclasses.replace(world, judge=Assessor(log, grown, world, seed).judge)
