"""Density estimation beside deeprob-kit and cirkit, on one core: the time to equal likelihood.

python benchmarks/density.py FOLDER [NAME ...] [--results FILE]

FOLDER holds NAME.train.*, NAME.valid.* and NAME.test.*. Every choice of a model is made on the
validation rows, and the test rows only report on it. Each result goes into FILE as it comes, with
both validation curves, and one that is there already is not measured again.

The goal is the lower of the two sides' best validation likelihoods. A peer that learns by gradient
spends most of its time on the last thousandth, so its clock stops once it is within a margin of
the goal. Ours stops at our first iteration that is as good as the peer's model was then.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np

import density_peers
import spmn_planning as sp
from common import geometric_mean, row, seconds, table, use_one_core
from density_peers import Checkpoint, in_one_go
from spmn_common.files import overwrite

PEERS = {
    "LearnSPN": in_one_go(density_peers.tuned_learnspn),
    "XPC": in_one_go(density_peers.xpc_ensemble),
    "cirkit": density_peers.hidden_chow_liu_tree,
}
OURS = "ours"
MARGINS = (0.01, 0.001)
SCORED_ROWS = 10_000


def first_to_reach(curve, level):
    return next(each for each in curve if each.valid >= level)


def best_of(curve):
    return max(curve, key=lambda each: each.valid)


def equally_good(ours, theirs, margin):
    """Our checkpoint and the peer's."""
    our_best = best_of(ours).valid
    goal = min(our_best, best_of(theirs).valid)
    their_stop = first_to_reach(theirs, goal - margin * abs(goal))
    return first_to_reach(ours, min(their_stop.valid, our_best)), their_stop


class DataSet:
    def __init__(self, folder, name):
        self.train, self.valid, self.test = (
            sp.read_data(next(folder.glob(f"{name}.{part}.*"))).to_numpy().astype(np.int8)
            for part in ("train", "valid", "test")
        )

    def figures(self, checkpoint):
        scored = self.train[:SCORED_ROWS]
        return {
            "seconds": checkpoint.seconds,
            "valid": checkpoint.valid,
            "test": float(checkpoint.score(self.test).mean()),
            "rate": len(scored) / seconds(lambda: checkpoint.score(scored), repeats=2),
        }

    def learn(self):
        """Our curve, whose times include our own scoring of the validation rows, and our result."""
        learner = sp.AnytimeSPN(random_state=0).fit(self.train, valid=self.valid)
        scorers = [each.model.log_likelihood for each in learner.iterations_]
        elapsed = itertools.accumulate(each.seconds for each in learner.iterations_)
        curve = [
            Checkpoint(spent, float(score(self.valid).mean()), score)
            for spent, score in zip(elapsed, scorers, strict=True)
        ]
        returned = curve[learner.best_index_]._replace(seconds=curve[-1].seconds)
        return curve, self.figures(returned) | {"nodes": learner.model_.nodes}

    def compare(self, ours, peer):
        theirs = PEERS[peer](self.train, self.valid)
        matches = [
            dict(zip((OURS, "theirs"), map(self.figures, pair), strict=True))
            for pair in (equally_good(ours, theirs, margin) for margin in MARGINS)
        ]
        return {
            "best": self.figures(best_of(theirs)),
            "matches": matches,
            "curves": [[(each.seconds, each.valid) for each in curve] for curve in (ours, theirs)],
        }


def warm_up():
    """No side pays for its imports, or for compiling."""
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(5000, 2)).repeat(3, axis=1) ^ (rng.random((5000, 6)) < 0.1)
    rows = rows.astype(np.int8)
    sp.AnytimeSPN(max_iterations=6).fit(rows, valid=rows[:500]).score(rows)
    for learn in PEERS.values():
        learn(rows, rows[:500])


def measure(folder, names, path):
    results = json.loads(path.read_text()) if path.exists() else {}
    missing = [name for name in names if not PEERS.keys() <= results.setdefault(name, {}).keys()]
    if missing:
        warm_up()
    for name in missing:
        data = DataSet(folder, name)
        ours, results[name][OURS] = data.learn()
        for peer in PEERS:
            if peer not in results[name]:
                results[name][peer] = data.compare(ours, peer)
                overwrite(path, json.dumps(results).encode())
    return {name: results[name] for name in names}


def report(results):
    table("data set", "test log-likelihood", "seconds to converge", "nodes", "rows scored a second")
    for name, found in results.items():
        own = found[OURS]
        sizes = f"{own['nodes']:,}", f"{own['rate']:,.0f}"
        row(name, f"{own['test']:.3f}", f"{own['seconds']:.1f}", *sizes)

    table("data set", "peer", "its best: test log-likelihood", "seconds", "rows scored a second")
    for (name, found), peer in itertools.product(results.items(), PEERS):
        best = found[peer]["best"]
        row(name, peer, f"{best['test']:.3f}", f"{best['seconds']:.2f}", f"{best['rate']:,.0f}")

    for index, margin in enumerate(MARGINS):
        print(f"\nThe peer stops within {margin:.1%} of the goal.")
        sides = "its seconds", "our seconds", "its test log-likelihood", "ours"
        table("data set", "peer", *sides, "learning", "scoring")
        for peer in PEERS:
            learning, scoring = [], []
            for name, found in results.items():
                match = found[peer]["matches"][index]
                ours, theirs = match[OURS], match["theirs"]
                learning.append(theirs["seconds"] / ours["seconds"])
                scoring.append(ours["rate"] / theirs["rate"])
                times = (f"{each['seconds']:.2f}" for each in (theirs, ours))
                tests = (f"{each['test']:.3f}" for each in (theirs, ours))
                row(name, peer, *times, *tests, f"{learning[-1]:.1f}x", f"{scoring[-1]:.0f}x")
            means = f"{geometric_mean(learning):.1f}x", f"{geometric_mean(scoring):.0f}x"
            row("geometric mean", peer, *[""] * len(sides), *means)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--results", type=Path, default=Path("density-results.json"))
    given = parser.parse_args()
    use_one_core()
    found = sorted(path.name.split(".")[0] for path in given.folder.glob("*.train.*"))
    report(measure(given.folder, given.names or found, given.results))
