"""What any policy would have earned, judged from a log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.network import Network
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.data.order import Names, Order
from spmn_planning.data.variable import MISSING, Variable
from spmn_planning.offline.table_assessing import assess_on_table
from spmn_rollouts.policies import DeterministicPolicy, Turn
from spmn_rollouts.trajectories import ACTION, Trajectories


@dataclass(frozen=True)
class _Always(DeterministicPolicy):
    action: int

    def act(self, turn: Turn) -> Ints:
        return np.full(len(turn), self.action)


def assess(
    policy: Any = None,
    data: Any = None,
    *,
    always: Any = None,
    column: str | None = None,
    order: Order = None,
    decisions: Names = None,
    utility: Names = None,
    cost: Names = None,
    propensity: str | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    seed: int = 0,
) -> Assessment:
    """Estimate a policy's value from a log that some other policy made.

    Args:
        policy: A model or, for episodes, anything that `evaluate` takes except `optimal`.
        data: A table of past decisions, trajectories, or a frame with a row per step.
        always: In place of a policy, the one choice to make. For several decisions, one by name.
        column: In place of a policy, the table's column that holds its choice for each row.
        order: With the four after it, as for `AnytimeSPMN`. By default, those of the model.
        horizon: For episodes, the steps to judge it over. By default the data's.
        discount: By default the data's.
    """
    if sum(each is not None for each in (policy, always, column)) != 1:
        raise InputError("Give one of a policy, a choice to make always, and a column of choices.")
    policy = getattr(policy, "model_", policy)
    roles = {
        "order": order,
        "decisions": decisions,
        "utility": utility,
        "cost": cost,
        "propensity": propensity,
    }
    is_of_a_table = isinstance(policy, Network) and not policy.schema.problem
    if is_of_a_table or column or any(roles.values()):
        if isinstance(data, Trajectories) or not (policy is None or isinstance(policy, Network)):
            raise InputError(
                "A table takes a model of a table, and trajectories name their own columns."
            )
        return assess_on_table(policy, data, always, column, roles, seed)
    if isinstance(always, Mapping) and len(always) == 1:
        (always,) = always.values()
    if isinstance(policy, str) and policy == "optimal":
        raise InputError("A log does not tell which policy is optimal. Learn one from it.")
    data = as_trajectories(data)
    if always is not None:
        action = Variable(ACTION, data.action_names, is_decision=True).interpret(always)
        if action == MISSING:
            raise InputError("The action that is always to be taken is empty.")
        policy = _Always(action)
    # The planners are slow to import, and a table needs none.
    from spmn_planning.offline.recurrent_learner import RecurrentSPMN

    learner = RecurrentSPMN(horizon=horizon, discount=discount, random_state=seed)
    return learner.assessor_of(data).assess(policy)
