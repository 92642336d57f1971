"""Policies from tables: their regret, whether their intervals hold, and time beside EconML.

python benchmarks/effects.py {regret,intervals,speed} [MODULE] [SEEDS]

MODULE is a Python file laid out like logs.py, which is the default.
"""

import functools
import logging
import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

import spmn_planning as sp
from common import row, seconds, table

FRESH_CASES = 10_000


def learned(log):
    order = [list(log.columns[:-2]), "a"]
    return sp.AnytimeSPMN(order, "a", "y", random_state=0).fit(log).model_


def ours(log, cases):
    return numbers(learned(log).apply(cases)["a"])


def numbers(choices):
    return choices.str[1:].to_numpy(int)


def designs(log, cases):
    both = pd.get_dummies(pd.concat([log[cases.columns], cases])).to_numpy(float)
    return both[: len(log)], both[len(log) :]


def ridge(log, cases):
    (x, fresh), choice = designs(log, cases), numbers(log.a)
    fits = (RidgeCV().fit(x[choice == each], log.y[choice == each]) for each in np.unique(choice))
    return np.argmax([each.predict(fresh) for each in fits], axis=0)


def forest(log, cases):
    from econml.dml import CausalForestDML

    (x, fresh), choice = designs(log, cases), numbers(log.a)
    fit = CausalForestDML(discrete_treatment=True, random_state=0).fit(log.y, choice, X=x)
    return np.c_[np.zeros(len(fresh)), fit.const_marginal_effect(fresh)].argmax(axis=1)


@functools.cache
def fresh_cases(problem):
    return problem(np.random.default_rng(10**6), FRESH_CASES)


def worth(means, chosen):
    return means[np.arange(len(means)), chosen].mean()


def regret(module, seeds):
    """0 for the best policy, and 1 for the best constant choice."""
    table("rows", "learner", *(each.__name__ for each in module["VARYING"]), "mean")
    for rows, count in ((2_000, seeds), (20_000, max(2, seeds // 5))):
        for learner in (ours, ridge):
            found = []
            for problem in module["VARYING"]:
                cases, means, _ = fresh_cases(problem)
                logs = (module["logged"](problem, rows, seed) for seed in range(count))
                value = np.mean([worth(means, learner(log, cases)) for log in logs])
                best = means.max(axis=1).mean()
                found.append((best - value) / (best - means.mean(axis=0).max()))
            row(f"{rows:,}", learner.__name__, *(f"{x:.3f}" for x in (*found, np.mean(found))))


def intervals(module, seeds):
    table("problem", "rows", "given", "holds the value", "holds the gain", "claims a gain")
    others = [module[name] for name in ("no_effect", "helps_all") if name in module]
    for problem in (*module["VARYING"], *others):
        cases, means, chances = fresh_cases(problem)
        _, many_means, many_chances = problem(np.random.default_rng(1), 20 * FRESH_CASES)
        logged = (many_means * many_chances).sum(axis=1).mean()
        for rows in (500, 2_000):
            found = []
            for seed in range(seeds):
                model = learned(module["logged"](problem, rows, seed))
                if (own := model.assessment).value is not None:
                    value = worth(means, numbers(model.apply(cases)["a"]))
                    gain = value - (means * chances).sum(axis=1).mean()
                    holds = own.low <= logged + gain <= own.high
                    found.append((holds, own.gain_low <= gain <= own.gain_high, own.gain_low > 0))
            shares = (f"{each:.1%}" for each in np.mean(found, axis=0))
            row(problem.__name__, f"{rows:,}", f"{len(found)} of {seeds}", *shares)


def speed(module, _):
    table("problem", "rows", "ours, s", "CausalForestDML, s", "ratio")
    sizes = [(each, 2_000) for each in module["VARYING"]] + [(module["VARYING"][1], 20_000)]
    for problem, rows in sizes:
        log = module["logged"](problem, rows, 0)
        own = seconds(functools.partial(learned, log), repeats=1)
        cases = fresh_cases(problem)[0][:10]
        forest(log[:200], cases)
        started = time.perf_counter()
        forest(log, cases)
        peer = time.perf_counter() - started
        row(problem.__name__, f"{rows:,}", f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.1f}")
    log = module["logged"](problem, 1_000_000, 0)
    started = time.perf_counter()
    model = learned(log[:200_000])
    print(f"\nLearning from 200,000 rows: {time.perf_counter() - started:.1f} s")
    cases = log.iloc[:, :-2]
    print(f"Applying to 1,000,000: {seconds(lambda: model.apply(cases), repeats=1):.1f} s")


if __name__ == "__main__":
    threadpool_limits(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", FutureWarning)
    task, *rest = sys.argv[1:]
    path = rest[0] if rest else Path(__file__).with_name("logs.py")
    tasks = {"regret": regret, "intervals": intervals, "speed": speed}
    tasks[task](runpy.run_path(str(path)), int(rest[1]) if rest[1:] else 20)
