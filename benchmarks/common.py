"""What the benchmarks share: timing, pinning to one core, and Markdown tables."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from spmn_envs.catalog import PAPER, repository
from spmn_envs.parsing import parse
from spmn_envs.upstream import RDDLEnv
from spmn_envs.variables import action_assignment

SPMN = [sys.executable, "-m", "spmn_planning"]
FIVE = list(PAPER)
COMPETITION_MDPS = [
    name for name in repository() if name.endswith(("_MDP_ippc2011", "_MDP_ippc2014"))
]


def use_one_core():
    """Pin every thread, and so every thread and process started later."""
    core = {max(os.sched_getaffinity(0))}
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, core)
    # Two BLAS threads on one core would spend their time waiting for each other.
    threadpool_limits(1)


def seconds(function, repeats=3, at_least=0.2):
    """The best mean time of a call over some repeats, after one call to warm up."""
    function()
    best = np.inf
    for _ in range(repeats):
        calls, started = 0, time.perf_counter()
        while not calls or time.perf_counter() - started < at_least:
            function()
            calls += 1
        best = min(best, (time.perf_counter() - started) / calls)
    return best


def step_seconds(env, actions):
    """The time of one `step`, over an episode of the given actions. Resets are not counted."""
    best = np.inf
    for _ in range(3):
        spent, steps = 0.0, 0
        while spent < 0.1:
            env.reset()
            started = time.perf_counter()
            for action in actions:
                steps += 1
                if True in env.step(action)[2:4]:
                    break
            spent += time.perf_counter() - started
        best = min(best, spent / steps)
    return best


def random_actions(problem):
    return np.random.default_rng(0).integers(problem.action_count, size=problem.horizon).tolist()


def pyrddlgym_step_seconds(problem):
    actions = [action_assignment(problem.actions[each]) for each in random_actions(problem)]
    return step_seconds(RDDLEnv(parse(problem.text), None), actions)


def table(*headings):
    print("\n| " + " | ".join(headings) + " |\n|" + "---|" * len(headings), flush=True)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def command(*arguments, **options):
    """Run `spmn ... --json`. Returns its result, its seconds, and its peak memory in MB.

    Memory is the proportional set size of all its processes, sampled five times a second.
    """
    line = [*SPMN, *map(str, arguments), "--json"]
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(line, stdout=output, stderr=subprocess.DEVNULL, **options)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
                process.wait(0.2)
        spent = time.perf_counter() - started
        output.seek(0)
        return json.load(output), spent, peak / 2**20
