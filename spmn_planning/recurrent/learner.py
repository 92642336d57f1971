"""The learner of recurrent networks."""

from collections.abc import Iterator
from typing import Any

from spmn_common.arrays import Floats
from spmn_common.errors import InputError, unknown_name
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.learning.anytime import Step
from spmn_planning.learning.learners import AnytimeSPMN, Learner
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.methods import METHODS, Plan, Settings
from spmn_planning.recurrent.model import DEFAULT_BUDGET, RecurrentNetwork
from spmn_planning.templates.dynamics import LearnedDynamics, Origin
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.series import grow_series

RECURRENT = "recurrent"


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

    def _plan(self, data: Any, valid: Any, settings: Settings) -> Plan:
        data = as_trajectories(data)
        whole = Episodes.of(data)
        if valid is not None:
            valid = as_trajectories(valid, data.columns)
            valid = Episodes.like(valid, whole.observations, whole.action)
        is_open_ended = data.terminated.all() and data.horizon == data.lengths.max()
        own_horizon = None if is_open_ended else data.horizon
        horizon = own_horizon if self.horizon is None else self.horizon
        discount = data.discount if self.discount is None else self.discount
        origin = Origin(data.problem, data.columns, data.preconditions)

        def steps(deadline: Deadline) -> Iterator[Step]:
            for grown in grow_series(whole, valid, settings.seed, deadline):
                dynamics = LearnedDynamics.of(grown.template, grown.episodes, origin)
                model = RecurrentNetwork(dynamics, horizon, discount, self.budget)
                yield Step(model, grown.limits, grown.log_likelihood, grown.is_best, False)

        return steps, settings.stopping


def make_learner(method: str, **settings: Any) -> Learner:
    """The learner for a method's name. Settings that are None are left at their defaults."""
    if method not in (names := [*METHODS, RECURRENT]):
        raise unknown_name("method", method, names)
    learner = RecurrentSPMN() if method == RECURRENT else AnytimeSPMN(method=method)
    given = {name: value for name, value in settings.items() if value is not None}
    if unfit := given.keys() - learner.get_params().keys():
        raise InputError(f"The method '{method}' takes no {min(unfit).replace('_', ' ')}.")
    return learner.set_params(**given)
