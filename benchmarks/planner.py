"""The planner on the competitions' problems.

planner.py scores FOLDER [SECONDS]   the config `competition`, which resumes in FOLDER
planner.py acting FOLDER             the time of a decision, for that run's policies
planner.py later [SECONDS]           the domains of 2018, against the random policy and the no-op
planner.py cores [SECONDS]           one worker against two
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np

import spmn_planning as sp
from common import row, table, use_one_core
from spmn_envs.catalog import repository
from spmn_planning.experiment.config import load_config
from spmn_planning.models.planned import BASELINES

CONFIG = Path(__file__).parents[1] / "configs" / "competition.toml"


def scores(folder, seconds=60):
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        config.write(CONFIG.read_text().replace("time_limit = 60", f"time_limit = {seconds}"))
        config.flush()
        results = sp.run(config.name, folder)
    table("domain", *(f"instance {each}" for each in range(1, 10, 2)), "mean")
    for name, plans in results.domains.items():
        row(name.split("_")[0], *map(cell, plans.values()), f"{mean_score(plans):.3f}")
    above = sum(map(is_above, results.plans.values()))
    longest = max(plan.iterations[-1].seconds for plan in results.plans.values())
    print(
        f"\nMean {mean_score(results.plans):.4f}. {above} clearly above. Last race {longest:.1f} s."
    )


def cell(plan):
    if plan.score is None:
        return f"{plan.value:.1f} ± {plan.stderr:.1f} (floor {plan.floor:.1f})"
    return "exact" if plan.is_optimal else f"{plan.score:.2f}" + "↑" * is_above(plan)


def is_above(plan):
    return not plan.is_optimal and plan.value - 2 * plan.stderr > (plan.ceiling or np.inf)


def mean_score(plans):
    return np.mean([np.clip(p.score, 0, 1) for p in plans.values() if p.score is not None])


def acting(folder):
    use_one_core()
    means = {}
    for each in load_config("competition").problems:
        policy = sp.load(Path(folder, "models", each.title, "policy.spmn"))
        env, agent = gym.make("spmn_envs:spmn/RDDL-v0", problem=policy.problem), sp.Agent(policy)
        times = []
        for seed in range(2):  # The first episode loads kernels.
            observation, times = env.reset(seed=seed)[0], []
            agent.reset()
            for _ in range(policy.problem.horizon):
                started = time.perf_counter()
                action = agent.act(observation)
                times.append(time.perf_counter() - started)
                observation = env.step(action)[0]
        means[each.title] = np.mean(times) * 1e6
    slowest = max(means, key=means.get)
    print(f"Median {np.median([*means.values()]):.0f} µs. {slowest}: {means[slowest]:.0f} µs.")


def later(seconds=60):
    table("domain", "instance", "planner", "no-op", "random", "peak MB")
    names = [name for name in repository() if name.endswith("_ippc2018")]
    cases = [(name, instance, float(seconds)) for name in names for instance in (1, 5, 10)]
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        for cells in pool.map(_against_baselines, *zip(*cases, strict=True)):
            row(*cells)


def _against_baselines(name, instance, seconds):
    try:
        problem = sp.problem(name, instance)
    except sp.InputError:
        return name, instance, "does not load"
    policy = sp.plan(problem, seconds, workers=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    found = [sp.evaluate(each, problem, batches=1, runs=1000, exact=False) for each in BASELINES]
    figures = [(policy.value, policy.stderr), *((each.mean, each.stderr) for each in found)]
    return name.split("_")[0], instance, *(f"{v:.1f} ± {e:.1f}" for v, e in figures), peak


def cores(seconds=5):
    table("problem", "one worker", "two")
    for name in ("Traffic_MDP_ippc2014", "GameOfLife_MDP_ippc2011", "Tamarisk_MDP_ippc2014"):
        problem = sp.problem(name, 9)
        policies = [sp.plan(problem, float(seconds), workers=each) for each in (1, 2)]
        row(f"{name} 9", *(f"{each.value:.1f} ± {each.stderr:.1f}" for each in policies))


if __name__ == "__main__":
    sections = {each.__name__: each for each in (scores, acting, later, cores)}
    sections[sys.argv[1]](*sys.argv[2:])
