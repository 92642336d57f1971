"""How long a user waits for the quickest things: help, one decision, one action, the quick run."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import gymnasium as gym

import spmn_planning as sp
from common import SPMN, row, table
from spmn_envs import make_env

MODELS = [
    ("game-of-life", None, sp.AnytimeSPMN, 500_000),
    ("FrozenLake-v1", None, sp.RecurrentSPMN, 3_000),
    ("Taxi-v4", None, sp.RecurrentSPMN, 3_000),
    ("tiger", None, sp.RecurrentSPMN, 5_000),
    ("SysAdmin_MDP_ippc2011", 1, sp.RecurrentSPMN, 1_000),
    ("CrossingTraffic_MDP_ippc2011", 3, sp.RecurrentSPMN, 1_000),
    ("SysAdmin_MDP_ippc2011", 10, sp.RecurrentSPMN, 1_000),
]


def command_seconds(*arguments, folder=None):
    """The median of five, after a run that fills the caches."""
    times = []
    for _ in range(6):
        started = time.perf_counter()
        subprocess.run([*SPMN, *arguments], cwd=folder, capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def act_seconds(agent, env, with_mask):
    """The mean over fresh episodes, after one to warm up."""
    times = []
    while sum(map(len, times[1:])) < 5_000:
        times.append([])
        (observation, info), is_over = env.reset(seed=len(times)), False
        agent.reset()
        while not is_over:
            mask, started = info.get("action_mask") if with_mask else None, time.perf_counter()
            action = agent.act(observation, mask)
            times[-1].append(time.perf_counter() - started)
            observation, _, terminated, truncated, info = env.step(action)
            is_over = terminated or truncated
    return statistics.mean(each for episode in times[1:] for each in episode)


def main():
    with tempfile.TemporaryDirectory() as folder:
        table("command", "seconds")
        for line in ("--help", "run quick --engine local"):
            row(f"`spmn {line}`", f"{command_seconds(*line.split(), folder=folder):.2f}")
        table("problem", "model", "`spmn decide`, s", "`agent.act`, µs", "with a mask")
        for name, instance, learner, episodes in MODELS:
            source = name if name in gym.registry else sp.problem(name, instance)
            env = gym.make(name) if source is name else make_env(source)
            model = learner(random_state=0).fit(sp.collect(source, episodes)).model_
            model.save(path := Path(folder, "model.spmn"))
            plan = getattr(model, "plan", None)
            kind = (
                "SPMN" if not plan else f"recurrent, {'exact' if plan.is_exact else 'approximate'}"
            )
            acts = (act_seconds(sp.Agent(model), env, each) for each in (False, True))
            row(
                f"{name} {instance or ''}".strip(),
                kind,
                f"{command_seconds('decide', path):.2f}",
                *(f"{each * 1e6:.1f}" for each in acts),
            )


if __name__ == "__main__":
    main()
