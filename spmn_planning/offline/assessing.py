"""What any policy would have earned, judged from a log."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_planning.acting.choices import PolicyChoice
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.data.variable import MISSING, Variable
from spmn_planning.offline.recurrent_learner import RecurrentSPMN
from spmn_rollouts.policies import DeterministicPolicy, Turn
from spmn_rollouts.trajectories import ACTION


@dataclass(frozen=True)
class _Always(DeterministicPolicy):
    action: int

    def act(self, turn: Turn) -> Ints:
        return np.full(len(turn), self.action)


def assess(
    policy: PolicyChoice = None,
    data: Any = None,
    *,
    always: Any = None,
    horizon: int | None = None,
    discount: float | None = None,
    seed: int = 0,
) -> Assessment:
    """Estimate a policy's value from episodes that some other policy made.

    Args:
        policy: Anything that `evaluate` takes, except `optimal`.
        data: Trajectories, or a frame with a row per step.
        always: In place of a policy, the action to take at every step.
        horizon: The steps to judge it over. By default the data's.
        discount: By default the data's.
    """
    if (policy is None) == (always is None):
        raise InputError("Give either a policy or the action that is always to be taken.")
    if isinstance(policy, str) and policy == "optimal":
        raise InputError("A log does not tell which policy is optimal. Learn one from it.")
    data = as_trajectories(data)
    if always is not None:
        action = Variable(ACTION, data.action_names, is_decision=True).interpret(always)
        if action == MISSING:
            raise InputError("The action that is always to be taken is empty.")
        policy = _Always(action)
    learner = RecurrentSPMN(horizon=horizon, discount=discount, random_state=seed)
    return learner.assessor_of(data).assess(getattr(policy, "model_", policy))
