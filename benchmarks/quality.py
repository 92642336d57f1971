"""The default learner's worst figures over seeds of the data, on the five problems and on others.

Usage: python benchmarks/quality.py [seeds]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import spmn_planning as sp
from common import FIVE, row, table

CASES = [
    *((name, None, 500_000) for name in FIVE),
    ("game-of-life", 4, 500_000),
    *((name, None, 5000) for name in FIVE),
    ("SysAdmin_MDP_ippc2011", 4, 50_000),
    ("Elevators_MDP_ippc2011", 10, 50_000),
    ("TriangleTireworld_MDP_ippc2014", 4, 50_000),
    # No setting of the learner was chosen on these.
    ("Sokoban_arcade", 6, 50_000),
    ("PushYourLuck_ippc2018", 6, 50_000),
    ("Manufacturer_ippc2018", 5, 50_000),
]


def figures(name, horizon, episodes, seed):
    problem = sp.problem(name, horizon=horizon)
    solution = sp.solve(problem)
    learner = sp.AnytimeSPMN(random_state=seed).fit(sp.collect(problem, episodes, seed))
    value = sp.exact_value(sp.NetworkPolicy(learner.model_, problem), problem)
    span = solution.value - solution.random
    best = learner.iterations_[learner.best_index_]
    return (
        value,
        (solution.value - value) / span,
        abs(best.meu - value) / span,
        best.log_likelihood,
        best.nodes,
    )


def main(seeds=10):
    table(
        "problem",
        "steps",
        "episodes",
        "lowest value",
        "most regret",
        "most MEU error",
        "lowest log-likelihood",
        "most nodes",
    )
    with ProcessPoolExecutor() as pool:
        for name, horizon, episodes in CASES:
            tasks = [pool.submit(figures, name, horizon, episodes, seed) for seed in range(seeds)]
            value, regret, error, likelihood, nodes = np.transpose(
                [task.result() for task in tasks]
            )
            steps = sp.problem(name, horizon=horizon).horizon
            shares = (f"{max(0, each.max()):.2%}" for each in (regret, error))
            row(
                name,
                steps,
                f"{episodes:,}",
                f"{value.min():.4f}",
                *shares,
                f"{likelihood.min():.3f}",
                f"{nodes.max():,.0f}",
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
