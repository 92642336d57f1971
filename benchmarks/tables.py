"""Users' tables: decision tables, time limits, large tables and queries.

python benchmarks/tables.py [FOLDER], where FOLDER has Export_Textiles.tsv and HIV_Screening.tsv
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import spmn_planning as sp
from common import row, seconds, table

DECISION_TABLES = {
    "Export_Textiles.tsv": ("Export_Decision < Economical_State", "Export_Decision", "Profit"),
    "HIV_Screening.tsv": (
        "Screen < HIV_Status, HIV_Test_Result < Treat_Counsel"
        " < Compliance_Medical_Therapy, Reduce_Risky_Behavior",
        "Screen, Treat_Counsel",
        "QALE",
    ),
}


def generated(rows, columns, decides):
    """Bits from a mixture of twenty products, and perhaps a decision that one of them settles."""
    rng = np.random.default_rng(0)
    cluster, bits = rng.integers(20, size=rows), np.empty((rows, columns), np.int8)
    for column, chances in enumerate(rng.beta(0.5, 1, (columns, 20))):
        bits[:, column] = rng.random(rows) < chances[cluster]
    frame = pd.DataFrame(bits, copy=False).rename(columns=str)
    if not decides:
        return frame, ()
    order, choice = [list(frame.columns), "d"], rng.integers(2, size=rows)
    return frame.assign(d=choice, u=(choice == bits[:, 3]) + rng.normal(size=rows)), (
        order,
        "d",
        "u",
    )


def large(rows, columns, decides, limit):
    frame, roles = generated(rows, columns, decides)
    learner, started = sp.AnytimeSPMN(*roles, time_limit=limit, random_state=0), time.perf_counter()
    learner.fit(frame)
    spent, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    first, count = learner.iterations_[0].seconds, len(learner.iterations_)
    return f"{first:.1f}", limit, f"{spent:.2f}", count, f"{peak / 2**20:.1f}"


if __name__ == "__main__":
    for decides in (False, True):
        frame, roles = generated(2000, 10, decides)
        sp.AnytimeSPMN(*roles).fit(frame)
    if sys.argv[1:]:
        table("table", "MEU", "seconds")
        for name, roles in DECISION_TABLES.items():
            frame = sp.read_data(Path(sys.argv[1], name))
            learner = sp.AnytimeSPMN(*roles, random_state=0)
            spent = seconds(lambda: learner.fit(frame))  # noqa: B023
            row(name, f"{learner.model_.meu():,.4f}", f"{spent:.2f}")

    table("table", "decision", "first model, s", "limit", "stopped at", "iterations", "peak GB")
    for rows, columns, limit in ((5_000_000, 100, 12), (5_000, 1_500, 3), (200_000, 100, 2)):
        for decides in (False, True):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                found = pool.apply(large, (rows, columns, decides, limit))
            row(f"{rows:,} × {columns:,}", "yes" if decides else "no", *found)

    table("query", "rows a second, of 1,000", "of 10,000")
    frame, _ = generated(20_000, 100, False)
    model = sp.AnytimeSPN(random_state=0).fit(frame[10_000:]).model_
    gapped = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    queries = {
        "likelihood": lambda rows: model.log_likelihood(frame[:rows]),
        "marginal, a fifth missing": lambda rows: model.log_likelihood(gapped[:rows]),
        "conditional of one column": lambda rows: model.distribution("0", frame.iloc[:rows, 1:]),
        "sampling": lambda rows: model.sample(rows),
        "imputation": lambda rows: model.impute(gapped[:rows]),
        "most probable completion": lambda rows: model.most_probable(gapped[:rows]),
    }
    for name, query in queries.items():
        rates = (n / seconds(lambda: query(n), repeats=1) for n in (1_000, 10_000))  # noqa: B023
        row(name, *(f"{rate:,.0f}" for rate in rates))
    print(f"\nThe queried network has {model.nodes:,} nodes.")
