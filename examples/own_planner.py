"""A planner of your own: try each action, follow it by random ones, and take the best."""

import numpy as np

import spmn_planning as sp


class Rollouts:
    """Every action's rollouts use the same seeds, so they meet the same luck."""

    def __init__(self, problem, rollouts=64, depth=5):
        self.simulator = sp.Simulator(problem)
        self.rollouts = rollouts
        self.depth = depth

    def act(self, turn):
        states = turn.states.repeat(self.rollouts, axis=0)
        returns = [self.roll_out(states, each, turn.step) for each in range(turn.action_count)]
        values = np.reshape(returns, (turn.action_count, len(turn), -1)).mean(axis=2).T
        return np.where(self.simulator.legal(turn.states), values, -np.inf).argmax(axis=1)

    def roll_out(self, states, actions, step):
        problem = self.simulator.problem
        rng = np.random.default_rng(step)
        total = 0
        for ahead in range(min(self.depth, problem.horizon - step)):
            found = self.simulator.step(states, actions, seed=rng.integers(2**32))
            total += problem.discount**ahead * found.rewards
            states = found.states
            actions = rng.integers(problem.action_count, size=len(states))
        return total


problem = sp.problem("SysAdmin_MDP_ippc2011")
found = sp.evaluate(Rollouts(problem), problem, batches=1, runs=100)
solution = sp.solve(problem)
print(f"random {solution.random:.0f}, rollouts {found.mean:.0f}, optimal {solution.value:.0f}")
