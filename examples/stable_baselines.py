"""Train a Stable-Baselines3 agent on an unchanged environment, and see how far it is from optimal.

Needs `pip install ".[examples]"`.
"""

import gymnasium as gym
from stable_baselines3 import PPO

import spmn_planning as sp

NAME = "SysAdmin_MDP_ippc2011"


class Trained:
    """Any object with this one method can be evaluated in batches."""

    def __init__(self, model):
        self.model = model

    def act(self, turn):
        return self.model.predict(turn.observations, deterministic=True)[0]


model = PPO("MlpPolicy", gym.make("spmn_envs:spmn/RDDL-v0", problem=NAME), gamma=0.9, seed=0)
model.learn(60_000)

problem = sp.problem(NAME)
found, solution = sp.evaluate(Trained(model), problem, batches=5, runs=2000), sp.solve(problem)
print(f"PPO {found.mean:.1f} ± {found.stderr:.1f}")
print(f"optimal {solution.value:.1f}, random {solution.random:.1f}")
