"""Density estimation beside deeprob-kit and cirkit, on one core.

python benchmarks/density.py FOLDER [NAME ...], for files NAME.train.*, NAME.valid.* and NAME.test.*
"""

import sys
import time
from pathlib import Path

import numpy as np

import density_peers
import spmn_planning as sp
from common import row, seconds, table, use_one_core

PEERS = {
    "LearnSPN": density_peers.tuned_learnspn,
    "XPC": density_peers.xpc_ensemble,
    "cirkit": density_peers.hidden_chow_liu_tree,
}
SCORED_ROWS = 10_000


def load(folder, name, part):
    return sp.read_data(next(folder.glob(f"{name}.{part}.*"))).to_numpy().astype(np.int8)


def measure(folder, name):
    train, valid, test = (load(folder, name, part) for part in ("train", "valid", "test"))
    scored = train[:SCORED_ROWS]

    def rate(score):
        return len(scored) / seconds(lambda: score(scored), repeats=2)

    learner = sp.AnytimeSPN(random_state=0).fit(train, valid=valid)
    steps = learner.iterations_
    elapsed = np.cumsum([step.seconds for step in steps])
    scores = np.array([step.model.log_likelihood(test).mean() for step in steps])
    model = learner.model_
    own = [f"{scores[learner.best_index_]:.3f}", f"{elapsed[-1]:.1f}", f"{model.nodes:,}"]
    own.append(f"{rate(model.log_likelihood):,.0f}")
    against = []
    for peer, learn in PEERS.items():
        started = time.perf_counter()
        score = learn(train, valid)
        spent = time.perf_counter() - started
        theirs, their_rate = score(test).mean(), rate(score)
        cells = [name, peer, f"{theirs:.3f}", f"{spent:.2f}", f"{their_rate:,.0f}"]
        if (scores >= theirs).any():
            first = int(np.argmax(scores >= theirs))
            faster = rate(steps[first].model.log_likelihood) / their_rate
            cells += [f"{elapsed[first]:.2f}", f"{spent / elapsed[first]:.1f}x", f"{faster:.0f}x"]
        against.append(cells)
    return [name, *own], against


if __name__ == "__main__":
    use_one_core()
    folder = Path(sys.argv[1])
    names = sys.argv[2:] or sorted(path.name.split(".")[0] for path in folder.glob("*.train.*"))
    rng = np.random.default_rng(0)
    warm_up = rng.integers(2, size=(5000, 2)).repeat(3, axis=1) ^ (rng.random((5000, 6)) < 0.1)
    sp.AnytimeSPN(max_iterations=6).fit(warm_up).score(warm_up)
    for learn in list(PEERS.values())[:2]:
        learn(warm_up, None)
    results = [measure(folder, name) for name in names]
    table("data set", "test log-likelihood", "seconds to converge", "nodes", "rows scored a second")
    for own, _ in results:
        row(*own)
    ours = ("our seconds to match it", "learning", "scoring, by that iteration's model")
    table("data set", "peer", "its log-likelihood", "its seconds", "its rows a second", *ours)
    for _, against in results:
        for cells in against:
            row(*cells)
