"""The full conformance suite: every compiled domain, and many random programs, against pyRDDLGym.

Usage: python benchmarks/conformance.py [steps per problem] [random programs]
"""

import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import spmn_planning as sp
from common import row, table
from spmn_envs import check_conformance
from spmn_envs.listing import list_problems

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_rddl import write_random_problem

FLAWS = {
    "random programs": None,
    "with a type chosen at random": "types",
    "with unguarded arithmetic": "arithmetic",
}


def check(name, instance, steps):
    warnings.simplefilter("ignore")
    try:
        problem = sp.problem(name, instance)
    except sp.InputError as error:
        if isinstance(error, sp.TooLargeError) or "random-types" in str(name):
            return None
        raise
    return check_conformance(problem, steps)


def main(steps=300, programs=300):
    compiled = [each for each in list_problems() if each.simulator == "compiled"]
    table(
        "problems",
        "checked",
        "too large or ill-typed",
        "steps",
        "exact values",
        "random values",
        "refused steps",
        "disagreements",
    )
    failures = []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        suites = {
            "first instances": [(each.name, None, steps) for each in compiled],
            "middle instances": [
                (each.name, each.instances[len(each.instances) // 2], steps // 2)
                for each in compiled
                if len(each.instances) > 1
            ],
        }
        for title, flaw in FLAWS.items():
            suites[title] = [
                (write_random_problem(Path(folder), seed, flaw), None, steps // 5)
                for seed in range(programs)
            ]
        for title, cases in suites.items():
            results = list(pool.map(check, *zip(*cases, strict=True)))
            found = list(filter(None, results))
            totals = [
                sum(getattr(each, name) for each in found)
                for name in ("steps", "exact_values", "random_values", "refused_steps")
            ]
            wrong = [
                (case, each.disagreements)
                for case, each in zip(cases, results, strict=True)
                if each and each.disagreements
            ]
            row(
                title,
                len(found),
                len(results) - len(found),
                *(f"{total:,}" for total in totals),
                len(wrong),
            )
            failures += wrong
    print(*failures, sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
