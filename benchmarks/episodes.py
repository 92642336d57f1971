"""Policies from episodes and by acting, and how far their assessments hold. A core for each case.

    episodes.py SECTION [FILE]

Each result goes into FILE as it comes, and one that is there already is not measured again.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import spmn_planning as sp
from common import row, table
from spmn_planning.acting.baselines import FittedQPolicy, TabularPolicy
from spmn_planning.experiment.config import load_config

PROBLEMS = {(each.name, each.instance): each for each in load_config("competition").problems}
SCORED = [key for key, each in PROBLEMS.items() if each.ceiling and each.instance in (1, 5, 9)]
SMALL_BUDGET = 600
"""For the sweeps of assessments, which hold for a weaker plan just as well."""
MOST_FITTED_Q_ACTIONS = 20


class Case(NamedTuple):
    name: str
    instance: int
    method: str = "log"
    episodes: int = 1000
    seed: int = 0
    epsilon: float = 1.0
    """Below 1, the log is that of a planned policy with this chance of a random action."""
    budget: int = sp.RecurrentSPMN().budget


def learned(case, problem):
    """The policy, the log's returns, and the seconds for all, planning and assessment included."""
    behaviour = sp.plan(problem, 3, workers=1) if case.epsilon < 1 else "random"
    log = sp.collect(problem, case.episodes, case.seed, policy=behaviour, epsilon=case.epsilon % 1)
    started = time.perf_counter()
    if case.method == "tabular":
        policy = TabularPolicy(log)
    elif case.method == "fitted Q":
        policy = FittedQPolicy(log, fits=5)
    else:
        if case.method == "explore":
            policy = sp.explore(problem, case.episodes, seed=case.seed)
        else:
            policy = sp.RecurrentSPMN(random_state=case.seed, budget=case.budget).fit(log).model_
        policy.meu()
    return policy, log.returns, time.perf_counter() - started


def measure(case):
    threadpool_limits(1)
    problem = sp.problem(case.name, case.instance)
    floor = max(
        sp.evaluate(each, problem, batches=1, exact=False).mean for each in ("noop", "random")
    )
    span = PROBLEMS[case[:2]].ceiling - floor
    policy, logged, seconds = learned(case, problem)
    runs = 100 if case.method == "fitted Q" else 4000
    truth = sp.evaluate(policy, problem, batches=1, runs=runs, seed=1, exact=False)
    values = {"score": truth.mean, "log": logged.mean()}
    if found := getattr(policy, "assessment", None):
        values |= {
            "meu": policy.meu(),
            "own": policy.planned_value,
            "low": found.low,
            "high": found.high,
        }
    errors = {"stderr": truth.stderr / span, "log_stderr": logged.std() / len(logged) ** 0.5 / span}
    scores = {
        name: None if each is None else (each - floor) / span for name, each in values.items()
    }
    return case._asdict() | scores | errors | {"seconds": seconds}


def results(cases, path):
    done = [*map(json.loads, path.read_text().splitlines())] if path.exists() else []
    known = {Case(*map(each.get, Case._fields)): each for each in done}
    missing = [each for each in cases if each not in known]
    with ProcessPoolExecutor() as pool, path.open("a") as stream:
        for case, found in zip(missing, pool.map(measure, missing), strict=True):
            print(json.dumps(known.setdefault(case, found)), file=stream, flush=True)
    return pd.DataFrame([known[each] for each in cases])


def by_domain(found):
    table("domain", "instance 1", "5", "9", "most seconds")
    for name, own in found.groupby("name"):
        scores = dict(zip(own.instance, own.score, strict=True))
        cells = (f"{scores[each]:z.2f}" if each in scores else "" for each in (1, 5, 9))
        row(name.split("_")[0], *cells, f"{own.seconds.max():.0f}")
    mean = found.score.clip(0, 1).mean()
    print(f"\nMean {mean:.3f}, in a median of {found.seconds.median():.0f} s.")


def logs(path):
    by_domain(results([Case(*key) for key in SCORED], path))


def peers(path):
    """Fitted Q makes five fits, on first instances with few actions. Others take too long."""
    few = [
        key
        for key in SCORED
        if key[1] == 1 and sp.problem(*key).action_count <= MOST_FITTED_Q_ACTIONS
    ]
    table("peer", "cases", "its score", "ours", "its seconds", "ours", "our worst shortfall")
    for method, keys in (("tabular", SCORED), ("fitted Q", few)):
        theirs, ours = (
            results([Case(*key, each) for key in keys], path) for each in (method, "log")
        )
        scores = (f"{each.score.clip(0, 1).mean():.3f}" for each in (theirs, ours))
        times = (f"{each.seconds.median():.1f}" for each in (theirs, ours))
        row(method, len(keys), *scores, *times, f"{(theirs.score - ours.score).max():.3f}")


def habits(path):
    table(
        "the log's epsilon", "cases", "its score", "ours", "worst difference", "its standard error"
    )
    for epsilon in (0.05, 0.0):
        found = results(
            [Case(*key, epsilon=epsilon, budget=SMALL_BUDGET) for key in SCORED if key[1] == 5],
            path,
        )
        worst = found.loc[(found.score - found.log).idxmin()]
        scores = (f"{each.clip(0, 1).mean():.3f}" for each in (found.log, found.score))
        error = np.hypot(worst.stderr, worst.log_stderr)
        row(
            epsilon,
            len(found),
            *scores,
            f"{worst.score - worst.log:.3f} ({worst['name']})",
            f"{error:.3f}",
        )


def assessments(path):
    small = {"budget": SMALL_BUDGET}
    sweeps = {
        "100": [Case(*key, "log", 100, seed, **small) for key in SCORED for seed in (1, 2)],
        "1,000": [Case(*key) for key in SCORED] + [Case(*key, seed=1, **small) for key in SCORED],
        "10,000": [Case(*key, "log", 10_000, 1, **small) for key in SCORED if key[1] == 5],
    }
    table(
        "random episodes",
        "cases",
        "given",
        "holds",
        "median width",
        "median MEU error",
        "most MEU excess",
        "without the allowance",
    )
    for title, cases in sweeps.items():
        row(title, *calibration(results(cases, path)))


def calibration(found):
    given = found.dropna()
    # The truth is itself a mean of 4,000 rollouts.
    holds = given.score.between(given.low - given.stderr, given.high + given.stderr)
    errors = found.meu - found.score
    figures = (
        (given.high - given.low).median(),
        errors.abs().median(),
        errors.max(),
        (found.own - found.score).max(),
    )
    return len(found), len(given), int(holds.sum()), *(f"{each:.3f}" for each in figures)


def exploring(path):
    by_domain(found := results([Case(*key, "explore", 5000) for key in SCORED], path))
    print("Assessments:", *calibration(found))
    others = results(
        [Case("Navigation_MDP_ippc2011", each, "explore", 5000) for each in (3, 7)], path
    )
    print("Navigation 3 and 7:", *(f"{each:.2f}" for each in others.score))


if __name__ == "__main__":
    sections = {each.__name__: each for each in (logs, peers, habits, assessments, exploring)}
    sections[sys.argv[1]](Path([*sys.argv[2:], "episodes.jsonl"][0]))
