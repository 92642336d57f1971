"""`spmn run paper` from start to end, first with no kernel cached, beside pyRDDLGym's speed."""

import os
import tempfile
from pathlib import Path

import spmn_planning as sp
from common import command, pyrddlgym_step_seconds, row, table

STEPS = 155_000_000
"""About what the experiment simulates."""


def main():
    theirs = STEPS * pyrddlgym_step_seconds(sp.problem("navigation"))
    print(f"pyRDDLGym would need {theirs:,.0f} s for {STEPS:,} steps of Navigation.")
    table("run", "seconds", "against pyRDDLGym", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        runs = {
            "first, compiling": [],
            "kernels cached": [],
            "cached, `--engine local`": ["--engine", "local"],
        }
        for title, options in runs.items():
            found, spent, peak = command(
                "run", "paper", "--out", tempfile.mkdtemp(dir=folder), *options, env=environment
            )
            row(title, f"{spent:.1f}", f"{theirs / spent:,.0f}x", f"{peak:,.0f}")

    table("problem", "iterations", "optimal", "exact", "MEU", "log-likelihood", "nodes", "seconds")
    for name, each in found["problems"].items():
        best = each["iterations"][each["best"]]
        figures = (
            f"{value:.4f}"
            for value in (each["optimal"], best["exact"], best["meu"], best["log_likelihood"])
        )
        spent = sum(point["seconds"] for point in each["iterations"])
        row(name, len(each["iterations"]), *figures, f"{best['nodes']:,}", f"{spent:.1f}")


if __name__ == "__main__":
    main()
