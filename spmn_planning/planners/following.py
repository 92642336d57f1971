"""A plan as a policy."""

from dataclasses import dataclass

from spmn_common.arrays import Ints
from spmn_envs.problems import Problem
from spmn_envs.simulator import as_states
from spmn_planning.planners.plans import Chooser
from spmn_rollouts.policies import DeterministicPolicy, Turn


@dataclass(frozen=True)
class Following(DeterministicPolicy):
    """Past the horizon, it acts as if the end were a whole horizon away."""

    plan: Chooser
    problem: Problem
    horizon: int
    """0 if episodes have no time limit."""
    is_pure = True

    def act(self, turn: Turn) -> Ints:
        states = as_states(turn.observations, self.problem)
        if turn.active is not None:
            # Episodes that are over may be in no reachable state, and the nearest is slow to find.
            states = states.copy("K")
            states[~turn.active] = self.problem.starts.states[0]
        steps_left = self.horizon - turn.step if turn.step < self.horizon else self.problem.horizon
        allowed = None if self.problem.programs.has_masks else turn.legal
        actions, turn.fallbacks = self.plan.choose(states, steps_left, allowed)
        return actions
