"""`explore` on Gymnasium environments, and beside Stable-Baselines3 from the extra `examples`.

Each run has a core to itself. The peers have the settings that RL Baselines3 Zoo tuned: DQN those
for MountainCar there, and otherwise those for CartPole. Testing takes none of their time.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import gymnasium as gym
from threadpoolctl import threadpool_limits

import spmn_planning as sp
from common import row, table

PEER_SECONDS = 60
BUDGET = 1000
"""For the race. A third of the default is plenty for problems as small as these."""
PPO = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "learning_rate": 1e-3,
}
# fmt: off
DQN = {
    "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000,
    "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128,
    "exploration_fraction": 0.008, "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}
DQN_ON_A_MOUNTAIN = DQN | {
    "learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "gamma": 0.98,
    "target_update_interval": 600, "train_freq": 16, "gradient_steps": 8,
    "exploration_fraction": 0.024, "exploration_final_eps": 0.07,
}
# fmt: on
MOST_PEER_STEPS = 1_000_000
"""The fractions above are of this."""


class Task(NamedTuple):
    name: str
    goal: float | None
    """By default, nine tenths of the way from the random policy to the optimum."""
    episodes: int
    """The most that `explore` gets."""
    test_runs: int

    def make(self):
        if self.name in gym.registry:
            return gym.make(self.name)
        return gym.make("spmn_envs:spmn/RDDL-v0", problem=self.name)

    def target(self):
        solution = self.goal or sp.solve(self.name)
        return self.goal or 0.9 * solution.value + 0.1 * solution.random

    def earned(self, policy, share=1):
        runs = self.test_runs // share
        return sp.evaluate(policy, self.make(), batches=1, runs=runs, seed=share, exact=False).mean


TASKS = [
    Task("CartPole-v1", 475, 100, 20),
    Task("MountainCar-v0", -130, 300, 30),
    Task("FrozenLake8x8-v1", 0.85, 2000, 300),
    *(
        Task(f"{name}_MDP_ippc2011", None, 800, 2000)
        for name in ("Elevators", "GameOfLife", "SysAdmin")
    ),
]


class Greedy:
    def __init__(self, agent):
        self.agent = agent

    def act(self, turn):
        seen = turn.observations
        is_number = isinstance(self.agent.observation_space, gym.spaces.Discrete)
        return self.agent.predict(seen[:, 0] if is_number else seen, deterministic=True)[0]


def explored(task, episodes, seed=0, **settings):
    threadpool_limits(1)
    started = time.perf_counter()
    model = sp.explore(task.make(), episodes, seed=seed, **settings)
    agent = sp.Agent(model)  # This plans.
    seconds = time.perf_counter() - started
    return task.earned(agent), model.exploration.rounds[-1].steps, seconds


def ours(task):
    """The first of some runs with ever more episodes that reaches the goal."""
    for share in (32, 16, 8, 4, 2, 1):
        episodes = task.episodes // share
        if (
            episodes >= 10
            and (found := explored(task, episodes, budget=BUDGET))[0] >= task.target()
        ):
            return f"{found[1]:,} in {found[2]:.1f} s"
    return "not reached"


def peer(task, name):
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    settings = PPO if name == "PPO" else DQN_ON_A_MOUNTAIN if "Mountain" in task.name else DQN
    agent = getattr(sb3, name)(
        "MlpPolicy", make_vec_env(task.make, 8 if name == "PPO" else 1), seed=0, **settings
    )
    goal, policy = task.target(), Greedy(agent)
    spent, since, due, is_reached = 0.0, time.perf_counter(), 1000, False

    def goes_on(*_):
        nonlocal spent, since, due, is_reached
        if agent.num_timesteps >= due:
            spent += time.perf_counter() - since
            is_reached = task.earned(policy, 10) >= goal and task.earned(policy) >= goal
            since, due = time.perf_counter(), due * 1.15
        return not is_reached and spent < PEER_SECONDS

    agent.learn(MOST_PEER_STEPS, ConvertCallback(goes_on))
    return f"{'' if is_reached else 'over '}{agent.num_timesteps:,} in {spent:.0f} s"


def returns(pool):
    table("environment", "episodes", "returns, for two seeds", "most seconds")
    for task in TASKS[:3]:
        found = [*pool.map(explored, [task] * 2, [task.episodes] * 2, (1, 2))]
        earned, _, seconds = zip(*found, strict=True)
        row(
            task.name,
            task.episodes,
            ", ".join(f"{each:.3g}" for each in earned),
            f"{max(seconds):.0f}",
        )


def race(pool):
    table("steps to reach", "`explore`", "PPO", "DQN")
    runs = [
        [pool.submit(ours, task), *(pool.submit(peer, task, name) for name in ("PPO", "DQN"))]
        for task in TASKS
    ]
    for task, own in zip(TASKS, runs, strict=True):
        row(f"{task.target():.3g} on {task.name}", *(each.result() for each in own))


if __name__ == "__main__":
    with ProcessPoolExecutor() as workers:
        for section in (returns, race):
            if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
                section(workers)
