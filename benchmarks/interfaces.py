"""Every feature through every interface: on a hundredth of the usual input, on it, and on ten times.

Python and Ray are timed in a warm process, and commands from start to exit. Arguments, if any,
are the starts of the features' names.
"""

import functools
import importlib.util
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import density_peers
import spmn_planning as sp
from common import SPMN, pyrddlgym_step_seconds, row, table
from spmn_planning.acting.baselines import FittedQPolicy
from tables import generated

SCALES = (0.01, 1, 10)
PROBLEM, LONG = "skill-teaching", "Elevators_MDP_ippc2011"
ID = "spmn_envs:spmn/SkillTeaching-v0"
ROLES = ("age, fever, ward < treat", "treat", "benefit")
ROLE_OPTIONS = ("--order", ROLES[0], "--decisions", ROLES[1], "--utility", ROLES[2])


class Inputs:
    """Data and models of one scale. Each is made when first needed, and saved under its name."""

    def __init__(self, scale, folder):
        self.scale, self.folder, self._made = scale, Path(tempfile.mkdtemp(dir=folder)), {}

    def size(self, usual):
        return max(1, int(usual * self.scale))

    def __getitem__(self, name):
        if name not in self._made:
            made = self._made[name] = getattr(self, f"_{Path(name).stem}")()
            if isinstance(made, pd.DataFrame):
                made.to_csv(self.folder / name, index=False)
            elif isinstance(made, str):
                (self.folder / name).write_text(made)
            else:
                made.save(self.folder / name)
        return self._made[name]

    def spmn(self, *arguments):
        for each in map(str, arguments):
            if "." in each and hasattr(self, f"_{Path(each).stem}"):
                self[each]
        line = [*SPMN, *map(str, arguments)]
        subprocess.run(line, cwd=self.folder, capture_output=True, check=True)

    def _episodes(self):
        return sp.collect(PROBLEM, self.size(500_000))

    def _policy(self):
        return sp.AnytimeSPMN(random_state=0).fit(self["episodes.parquet"]).model_

    def _steps(self):
        return sp.collect(LONG, self.size(1_000))

    def _recurrent(self):
        return sp.RecurrentSPMN(random_state=0).fit(self["steps.parquet"]).model_

    def _log(self):
        rng, rows = np.random.default_rng(0), self.size(100_000)
        log = pd.DataFrame({"age": rng.integers(90, size=rows), "fever": rng.normal(38, 1, rows)})
        log["ward"], log["treat"] = rng.choice(["north", "south"], rows), rng.random(rows) < 0.5
        gain = log.treat * np.where(log.fever > 38.5, 3, -1)
        return log.assign(benefit=gain + rng.normal(size=rows)).round(2)

    def _bits(self):
        return generated(self.size(20_000), 50, False)[0].add_prefix("bit")

    def _gapped(self):
        bits = self["bits.csv"]
        return bits.mask(np.random.default_rng(0).random(bits.shape) < 0.1)

    def _density(self):
        """The same at every scale, so that a query's input is its rows alone."""
        bits = generated(20_000, 50, False)[0].add_prefix("bit")
        return sp.AnytimeSPN(max_nodes=20_000, random_state=0).fit(bits).model_

    def _text(self):
        rng, words = np.random.default_rng(0), self.size(20_000)
        numbers = (rng.zipf(1.3, words).clip(0, 999) + np.arange(words) % 10 * 7).reshape(-1, 10)
        return "\n".join(" ".join(f"w{each}" for each in line) for line in numbers)

    def _language(self):
        return sp.SPNLanguageModel(random_state=0).fit(self["text.txt"]).model_

    def _config(self):
        return f'problems = ["navigation", "{PROBLEM}"]\nepisodes = {self.size(50_000)}\n' + (
            f"learning.folds = 2\nevaluation.runs = {self.size(2_000)}"
        )

    def run(self, engine):
        self["config.toml"]
        sp.run(self.folder / "config.toml", tempfile.mkdtemp(dir=self.folder), engine=engine)

    def read(self, reader):
        self["log.csv"]
        reader(self.folder / "log.csv")


def play_vector(model, episodes):
    """An agent in a vector environment of up to 1,000, for about this many episodes."""
    env, agent = gym.make_vec(ID, num_envs=min(episodes, 1_000)), sp.Agent(model)
    (observations, info), done = env.reset(seed=0), None
    for _ in range(episodes // env.num_envs * (env.problem.horizon + 1)):
        actions = agent.act(observations, info["action_mask"], done)
        observations, _, terminated, truncated, info = env.step(actions)
        done = terminated | truncated


def cases(ray):
    """Each feature with its usual input, and what to call through each interface or peer."""
    long = functools.partial(sp.problem, "SysAdmin_MDP_ippc2011")
    learned = {}

    def deeprob(i):
        learned[i] = density_peers.tuned_learnspn(i["bits.csv"].to_numpy(), None)

    # fmt: off
    found = {
        "solve: SysAdmin, 400 steps": {
            "Python": lambda i: sp.solve(long(horizon=i.size(400))),
            "command": lambda i: i.spmn("solve", long().name, "--horizon", i.size(400)),
        },
        "check: 100 steps": {
            "command": lambda i: i.spmn("check", PROBLEM, "--steps", i.size(100)),
        },
        "collect: 500,000 episodes": {
            "Python": lambda i: sp.collect(PROBLEM, i.size(500_000)),
            "command": lambda i: i.spmn("collect", PROBLEM, "--episodes", i.size(500_000), "--out", "out.parquet"),
            "Ray": lambda i: sp.collect(PROBLEM, i.size(500_000), engine=ray()),
            "Gymnasium, 1% of them": lambda i: sp.collect(gym.make(ID), i.size(5_000)),
        },
        "evaluate: 500,000 rollouts of an SPMN": {
            "Python": lambda i: sp.evaluate(i["policy.spmn"], PROBLEM, runs=i.size(20_000)),
            "command": lambda i: i.spmn("evaluate", "policy.spmn", PROBLEM, "--runs", i.size(20_000)),
            "Ray": lambda i: sp.evaluate(i["policy.spmn"], PROBLEM, runs=i.size(20_000), engine=ray()),
            "Gymnasium, vector": lambda i: play_vector(i["policy.spmn"], i.size(500_000)),
            "Gymnasium, 1% of them": lambda i: sp.evaluate(i["policy.spmn"], gym.make(ID), runs=i.size(200)),
        },
        "learn an SPMN: 500,000 episodes": {
            "Python": lambda i: i._policy(),
            "command": lambda i: i.spmn("learn", "episodes.parquet", "--out", "out.spmn"),
        },
        "decide and show: that SPMN": {
            "Python": lambda i: (i["policy.spmn"].decide(), sp.rules(i["policy.spmn"])),
            "`decide`": lambda i: i.spmn("decide", "policy.spmn"),
            "`show --out`": lambda i: i.spmn("show", "policy.spmn", "--out", "out.svg"),
        },
        "read a CSV file: 100,000 rows": {
            "Python": lambda i: i.read(sp.read_data),
            "*pandas*": lambda i: i.read(pd.read_csv),
        },
        "learn from a log: 100,000 rows": {
            "Python": lambda i: sp.AnytimeSPMN(*ROLES, random_state=0).fit(i["log.csv"]),
            "command": lambda i: i.spmn("learn", "log.csv", *ROLE_OPTIONS, "--out", "out.spmn"),
        },
        "learn a recurrent SPMN: 1,000 episodes": {
            "Python": lambda i: i._recurrent(),
            "command": lambda i: i.spmn("learn", "steps.parquet", "--method", "recurrent", "--out", "out.spmn"),
            "*fitted Q*": lambda i: FittedQPolicy(i["steps.parquet"]),
        },
        "evaluate it: 50,000 rollouts": {
            "Python": lambda i: sp.evaluate(i["recurrent.spmn"], LONG, runs=i.size(2_000)),
            "command": lambda i: i.spmn("evaluate", "recurrent.spmn", LONG, "--runs", i.size(2_000)),
            "Ray": lambda i: sp.evaluate(i["recurrent.spmn"], LONG, runs=i.size(2_000), engine=ray()),
        },
        "learn an SPN: 20,000 rows of 50 bits": {
            "Python": lambda i: sp.AnytimeSPN(random_state=0).fit(i["bits.csv"]),
            "command": lambda i: i.spmn("learn", "bits.csv", "--out", "out.spmn"),
            "Python, LearnSPN": lambda i: sp.LearnSPN(random_state=0).fit(i["bits.csv"]),
            "Python, SPN-SVD": lambda i: sp.AnytimeSPN(method="svd", random_state=0).fit(i["bits.csv"]),
            "*deeprob-kit*": deeprob,
        },
        "score: 20,000 rows": {
            "Python": lambda i: i["density.spmn"].log_likelihood(i["bits.csv"]),
            "command": lambda i: i.spmn("score", "density.spmn", "bits.csv"),
            "*deeprob-kit*": lambda i: learned[i](i["bits.csv"].to_numpy()),
        },
        "query: 20,000 rows, or one by command": {
            "Python": lambda i: i["density.spmn"].distribution("bit0", i["gapped.csv"].iloc[:, 1:]),
            "command": lambda i: i.spmn("query", "density.spmn", "bit0", "--given", "bit1=1"),
        },
        "sample: 20,000 rows": {
            "Python": lambda i: i["density.spmn"].sample(i.size(20_000)),
            "command": lambda i: i.spmn("sample", "density.spmn", "--rows", i.size(20_000), "--out", "out.csv"),
        },
        "impute: 20,000 rows": {
            "Python": lambda i: i["density.spmn"].impute(i["gapped.csv"]),
            "command": lambda i: i.spmn("impute", "density.spmn", "gapped.csv", "--out", "out.csv"),
        },
        "update: 20,000 rows": {
            "Python": lambda i: sp.update(i["density.spmn"], i["bits.csv"]),
            "command": lambda i: i.spmn("update", "density.spmn", "bits.csv", "--out", "out.spmn"),
        },
        "lm train: 20,000 words": {
            "Python": lambda i: i._language(),
            "command": lambda i: i.spmn("lm", "train", "text.txt", "--out", "words.spmn"),
        },
        "lm eval and next: 20,000 words": {
            "Python": lambda i: i["language.spmn"].evaluate(i["text.txt"]),
            "`eval`": lambda i: i.spmn("lm", "eval", "language.spmn", "text.txt"),
            "`next`": lambda i: i.spmn("lm", "next", "language.spmn", "w1"),
        },
        "run: two problems, 50,000 episodes": {
            "Python": lambda i: i.run("local"),
            "Ray": lambda i: i.run(ray()),
            "command, starting Ray": lambda i: i.spmn("run", "config.toml"),
        },
    }
    # fmt: on
    if not importlib.util.find_spec("deeprob"):
        for each in found.values():
            each.pop("*deeprob-kit*", None)
    return found


def timed(call, inputs):
    """The first call also makes the inputs and warms up, so it is repeated unless it made none."""
    times = []
    while sum(times[1:]) < 0.5 and len(times) < 4:
        known, started = len(inputs._made), time.perf_counter()
        call(inputs)
        times.append(time.perf_counter() - started)
        if inputs.scale > 1 and times[0] > 3 and known == len(inputs._made):
            break
    return min(times)


def main(*wanted):
    with tempfile.TemporaryDirectory() as folder:
        inputs = [Inputs(scale, folder) for scale in SCALES]
        step = pyrddlgym_step_seconds(sp.problem(PROBLEM))
        print(f"At its speed, pyRDDLGym needs {step * 2_500_000:,.0f} s for 500,000 episodes.")
        table("feature: its usual input", "through", "a hundredth, s", "usual", "ten times")
        for feature, calls in cases(lambda: engine).items():
            if not feature.startswith(wanted or ""):
                continue
            for index, (interface, call) in enumerate(calls.items()):
                with sp.open_engine("ray" if interface == "Ray" else "local") as engine:
                    times = [timed(call, each) for each in inputs]
                row(
                    "" if index else feature,
                    interface,
                    *(f"{each:.{2 + (each < 0.1)}f}" for each in times),
                )


if __name__ == "__main__":
    logging.getLogger("spmn").setLevel(logging.ERROR)
    main(*sys.argv[1:])
