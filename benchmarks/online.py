"""SPN-SVD, and one online pass from random weights, on one core.

python benchmarks/online.py FOLDER [NAME ...], for files as in density.py
"""

import sys
import time
from pathlib import Path

import numpy as np

import spmn_planning as sp
from common import row, table, use_one_core

if __name__ == "__main__":
    use_one_core()
    folder, warm_up = Path(sys.argv[1]), np.eye(3, dtype=int)
    sp.update(sp.AnytimeSPN(method="svd").fit(warm_up).model_, warm_up)
    table(
        "data set",
        "structure",
        "edges",
        "batch",
        "seconds",
        "online",
        "behind by",
        "million edges a second",
    )
    for name in sys.argv[2:] or ("nltcs", "jester", "baudio", "bnetflix"):
        train, valid, test = (
            sp.read_data(next(folder.glob(f"{name}.{part}.*"))).to_numpy().astype(np.int8)
            for part in ("train", "valid", "test")
        )
        for method in ("svd", "unbounded", "anytime"):
            learner = sp.AnytimeSPN(method=method, max_iterations=4, random_state=0)
            model = learner.fit(train, valid=valid).model_
            blank, started = sp.with_random_weights(model), time.perf_counter()
            again = sp.update(blank, train)
            rate = again.edges * len(train) / (time.perf_counter() - started) / 1e6
            batch, online = (each.log_likelihood(test).mean() for each in (model, again))
            spent = learner.to_frame().seconds.sum()
            row(
                name,
                method,
                f"{again.edges:,}",
                f"{batch:.3f}",
                f"{spent:.1f}",
                f"{online:.3f}",
                f"{online / batch - 1:.1%}",
                f"{rate:.0f}",
            )
