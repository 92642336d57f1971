"""Recurrent SPMNs on small problems, on one core. Arguments name the sections to run."""

import sys
import time

import gymnasium as gym
import numpy as np

import spmn_planning as sp
from common import FIVE, row, table, use_one_core

SEEDS = range(3)
DOMAINS = "Navigation", "CrossingTraffic", "SkillTeaching", "Elevators", "GameOfLife", "SysAdmin"


def learn(data, seed=0):
    """With its plan, which is otherwise made only when it is first needed."""
    model = sp.RecurrentSPMN(random_state=seed).fit(data).model_
    model.meu()
    return model


def trials(problem, episodes, method=learn, seeds=SEEDS):
    """The mean score, the worst MEU error on the same scale, and the median seconds."""
    solution, found = sp.solve(problem), []
    span = solution.value - solution.random
    for seed in seeds:
        data, started = sp.collect(problem, episodes, seed), time.perf_counter()
        policy = method(data, seed) if method is learn else method(data)
        spent = time.perf_counter() - started
        value = sp.exact_value(policy, problem)
        error = abs(policy.meu() - value) / span if method is learn else 0
        found.append(((value - solution.random) / span, error, spent))
    scores, errors, times = np.transpose(found)
    return scores.mean(), errors.max(), np.median(times)


def short():
    table("problem", "regret from 5,000 episodes", "worst MEU error")
    for name in FIVE:
        score, error, _ = trials(sp.problem(name), 5000)
        row(name, f"{max(0, 1 - score):.2%}", f"{error:.1%}")


def memory():
    table("problem", "episodes", "mean return", "lowest")
    for name, episodes in (("corridor", 1000), ("tiger", 50_000)):
        problem = sp.problem(name)
        models = [learn(sp.collect(problem, episodes, seed), seed) for seed in SEEDS]
        values = [sp.exact_value(model, problem) for model in models]
        row(name, f"{episodes:,}", f"{np.mean(values):.3f}", f"{min(values):.3f}")


def environments():
    """Exact returns, from each environment's own table of transitions."""
    table("environment", "optimal return", "mean share of it", "lowest", "seconds")
    for name in ("FrozenLake-v1", "Taxi-v4"):
        env, shares = gym.make(name), []
        states, actions = env.observation_space.n, env.action_space.n
        moves, rewards = np.zeros((states, actions, states)), np.zeros((states, actions))
        for state, action in np.ndindex(states, actions):
            for chance, following, reward, ends in env.unwrapped.P[state][action]:
                moves[state, action, following] += chance * (not ends)
                rewards[state, action] += chance * reward
        start, cells = env.unwrapped.initial_state_distrib, np.arange(states)
        for seed in SEEDS:
            data, started = sp.collect(name, 10_000, seed), time.perf_counter()
            agent, spent = sp.Agent(learn(data, seed)), time.perf_counter() - started
            choices = [agent.act(cells) for _ in range(env.spec.max_episode_steps)]
            own = best = np.zeros(states)
            for chosen in reversed(choices):
                own, best = (rewards + moves @ own)[cells, chosen], (rewards + moves @ best).max(1)
            shares.append(start @ own / (start @ best))
        row(
            name,
            f"{start @ best:.3f}",
            f"{np.mean(shares):.4f}",
            f"{min(shares):.4f}",
            f"{spent:.1f}",
        )


def neural():
    """One seed. d3rlpy runs for 8,000 updates, and is not tuned."""
    from d3rlpy_peer import ALGORITHMS, trained

    table("problem", *(heading for name in ALGORITHMS for heading in (name, "seconds")))
    for name in DOMAINS:
        found = [
            trials(sp.problem(f"{name}_MDP_ippc2011"), 1000, trained(each), [0])
            for each in ALGORITHMS
        ]
        row(name, *(cell for score, _, spent in found for cell in (f"{score:.3f}", f"{spent:.0f}")))


if __name__ == "__main__":
    use_one_core()
    learn(sp.collect("tiger", 2000))
    sections = (short, memory, environments, neural)
    for section in sections:
        if section.__name__ in sys.argv[1:] or not (sys.argv[1:] or section is neural):
            section()
