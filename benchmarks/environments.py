"""Gymnasium environments on one core, beside pyRDDLGym's: loading, one step, and 1,024 at once."""

import subprocess
import sys
import tempfile
import warnings

import gymnasium as gym
import numpy as np

import spmn_planning as sp
from common import (
    COMPETITION_MDPS,
    FIVE,
    geometric_mean,
    pyrddlgym_step_seconds,
    random_actions,
    row,
    seconds,
    step_seconds,
    table,
    use_one_core,
)
from spmn_envs import problems
from spmn_envs.catalog import find_source, repository

# pyRDDLGym is quickest with the parser tables that it writes on first use, so it may keep them.
THEIRS = "import pyRDDLGym; env = pyRDDLGym.make({!r}, {!r}); env.reset(); env.step({{}})"
OURS = (
    "import gymnasium; env = gymnasium.make('spmn_envs:spmn/RDDL-v0', problem={!r}, "
    "instance={!r}); env.reset(); env.step(0)"
)

# Enums, integers, termination and action masks.
OTHERS = [name for name in repository() if name.endswith("_ippc2018")]
OTHERS += ["Blackjack_arcade", "Sudoku_arcade", "Tetris_arcade", "Knapsack_or", "TSP_or"]


def load_seconds(script, files):
    """From RDDL text to the first step, in a process that has done it before."""

    def load():
        problems._compile.cache_clear()
        exec(script.format(*files))

    return seconds(load, repeats=2, at_least=0)


def start_seconds(script, files):
    """The same in a new process, imports included."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", script.format(*files)]
        return seconds(
            lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), 3, 0
        )


def files_of(name, instance):
    source = find_source(name, instance)
    return str(source.domain), str(source.instance)


def vector_seconds(problem):
    env = gym.make_vec("spmn/RDDL-v0", 1024, problem=problem)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(problem.action_count, size=1024)
    return seconds(lambda: env.step(actions), at_least=0.1) / 1024


def main():
    cases = [(name, None) for name in FIVE] + [
        (name, each) for name in COMPETITION_MDPS for each in (1, 5, 10)
    ]
    cases += [(name, None) for name in OTHERS]
    table(
        "problem",
        "load, s: ours / pyRDDLGym",
        "step, µs: ours / pyRDDLGym",
        "ratio",
        "1,024 at once",
    )
    found = []
    for name, instance in cases:
        problem, files = sp.problem(name, instance), files_of(name, instance)
        loads = [load_seconds(script, files) for script in (OURS, THEIRS)]
        theirs = pyrddlgym_step_seconds(problem)
        ours = step_seconds(gym.make("spmn/RDDL-v0", problem=problem), random_actions(problem))
        found.append((loads[0] - loads[1], theirs / ours, theirs / vector_seconds(problem)))
        row(
            f"{name} {instance or ''}",
            "{:.2f} / {:.2f}".format(*loads),
            f"{ours * 1e6:.1f} / {theirs * 1e6:.0f}",
            f"{found[-1][1]:.0f}x",
            f"{found[-1][2]:,.0f}x",
        )
    extra, single, batched = np.transpose(found)
    print(f"\nLoading: {np.median(extra):+.2f} s in the median, {extra.max():+.2f} s at most.")
    for title, ratios in (("One step", single), ("1,024 at once", batched)):
        print(
            f"{title}: lowest {ratios.min():,.0f}x, geometric mean {geometric_mean(ratios):,.0f}x."
        )
    files = files_of("SysAdmin_MDP_ippc2011", 1)
    print(
        "In a new process: {:.2f} s against {:.2f} s.".format(
            *(start_seconds(each, files) for each in (OURS, THEIRS))
        )
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    use_one_core()
    main()
