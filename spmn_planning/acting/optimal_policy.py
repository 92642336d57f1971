"""An exact solution as a policy."""

from dataclasses import dataclass

from spmn_common.arrays import Ints
from spmn_planning.planners.exact import Solution
from spmn_rollouts.policies import DeterministicPolicy, Turn


@dataclass(frozen=True)
class OptimalPolicy(DeterministicPolicy):
    """Follows a solution. It reads the state, so in a POMDP it shows the upper bound."""

    solution: Solution
    is_pure = True

    def act(self, turn: Turn) -> Ints:
        states = turn.states[:, : len(self.solution.problem.state_fluents)]
        if turn.active is not None:
            # Episodes that are over may be in no reachable state, and the nearest is slow to find.
            states = states.copy()
            states[~turn.active] = self.solution.problem.starts.states[0]
        steps_left = self.solution.steps_left(turn.step)
        actions, turn.fallbacks = self.solution.plan.choose(states, steps_left, turn.legal)
        return actions
