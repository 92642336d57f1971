"""Episodes from Gymnasium, Minari and long tables."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


class Walk(gym.Env):
    """Three steps right of the start earn 10 and end it. Each step costs 1."""

    action_space = gym.spaces.Discrete(3, start=-1)
    observation_space = gym.spaces.Dict(
        {"place": gym.spaces.Discrete(7, start=-3), "wind": gym.spaces.Box(0, 1, (2,))}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.seen(), {}

    def step(self, action):
        assert action in (-1, 0, 1)
        self.place = max(-3, self.place + action)
        return self.seen(), 10.0 * (self.place == 3) - 1, self.place == 3, False, {}

    def seen(self):
        return {"wind": self.np_random.random(2, np.float32), "place": self.place}


def walk():
    return gym.wrappers.TimeLimit(Walk(), 8)


@pytest.fixture(scope="module")
def episodes():
    return sp.collect(walk(), 600)


def earned(data, **settings):
    model = sp.RecurrentSPMN(random_state=0, budget=400, **settings).fit(data).model_
    return model.meu(), sp.evaluate(model, walk(), batches=2, runs=5).mean


def test_any_spaces_and_a_file(episodes, tmp_path):
    episodes.save(tmp_path / "walk.parquet")
    loaded = sp.read_data(tmp_path / "walk.parquet")
    assert earned(loaded) == pytest.approx((7, 7))
    unrolled = sp.LearnSPMN(random_state=0).fit(loaded).model_
    assert sp.evaluate(unrolled, walk(), batches=2, runs=5).mean > 0


def test_frozen_lake_against_its_own_transition_table(tmp_path, spmn):
    data, path = tmp_path / "lake.parquet", tmp_path / "lake.spmn"
    spmn("collect", "FrozenLake-v1", "--episodes", 10_000, "--out", data)
    spmn("learn", data, "--method", "recurrent", "--out", path)
    model, table = sp.load(path), gym.make("FrozenLake-v1").unwrapped.P
    own = best = np.zeros(16)

    def worth(values, cell, action):
        return sum(p * (r + values[to] * (not end)) for p, to, r, end in table[cell][action])

    for step in reversed(range(100)):
        choices = [model.decide({"observation": cell, "step": step}).choice for cell in range(16)]
        own = [worth(own, cell, choices[cell]) for cell in range(16)]
        best = [max(worth(best, cell, action) for action in range(4)) for cell in range(16)]
    assert own[0] > 0.97 * best[0]
    found = spmn("evaluate", path, "FrozenLake-v1", "--batches", 5, "--json")
    assert found["mean"] == pytest.approx(own[0], abs=4 * found["stderr"])


def test_minari_both_ways(episodes, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    few = sp.collect(walk(), 20)
    assert sp.to_minari(few, "walk-v0").total_steps == few.lengths.sum()
    for found in (sp.from_minari("walk-v0"), sp.read_data(tmp_path / "walk-v0")):
        assert (found.observation_labels, found.action_names) == (
            few.observation_labels,
            (-1, 0, 1),
        )
        for name in ("observations", "actions", "rewards", "lengths", "terminated"):
            assert np.array_equal(getattr(found, name), getattr(few, name))
    metadata = tmp_path / "walk-v0" / "data" / "metadata.json"
    metadata.write_text(json.dumps({"env_spec": "{}"}))
    with pytest.raises(sp.InputError, match="does not state its observation"):
        sp.from_minari("walk-v0")


@pytest.fixture(scope="module")
def log(episodes):
    frame = episodes.to_frame()
    frame = frame.assign(place=frame["obs.place"] - 3, action=frame.action * 10 - 10)
    frame = frame.assign(terminated=frame.terminated.shift(-1), next_place=frame.place.shift(-1))
    return frame.dropna()[
        ["episode", "step", "place", "action", "reward", "terminated", "next_place"]
    ]


@pytest.mark.parametrize("absent", [[], ["next_place"], ["next_place", "terminated"]], ids=str)
def test_a_long_table_in_any_order(log, absent):
    table = log.drop(columns=absent).sample(frac=1, random_state=0)
    model = sp.RecurrentSPMN(random_state=0).fit(table.assign(step=table.step + 1)).model_
    # Without the flag, an episode that ends at the very last step looks cut off.
    assert model.meu() == pytest.approx(7) or "terminated" in absent
    assert (model.decide({"place": -2}).choice, sp.Agent(model).act(-2)) == (10, 10)


def test_truncation_is_not_termination():
    rows = [(episode, step, 0, step % 2, 1.0) for episode in range(50) for step in range(3)]
    table = pd.DataFrame(rows, columns=["episode", "step", "x", "action", "reward"])
    cut, over = (table.assign(terminated=(table.step == 2) & each) for each in (False, True))
    meus = [
        sp.RecurrentSPMN(horizon=20, random_state=0).fit(each).model_.meu() for each in (cut, over)
    ]
    assert meus == pytest.approx([20, 3], abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(index=1), "Row 2, column 'step': 2 follows 0"),
        (
            lambda table: table.assign(reward=table.reward.mask(table.index == 1)),
            "Row 1, column 'reward'",
        ),
        (lambda table: table.rename(columns={"episode": "episod"}), "Unknown column 'episode'"),
    ],
)
def test_a_bad_long_table(log, change, message):
    with pytest.raises(sp.InputError, match=message):
        sp.from_table(change(log))


def test_a_tables_own_names(log, tmp_path, spmn):
    table = log.set_axis(["patient", "day", "stage", "dose", "gain", "terminated", "x"], axis=1)
    table.to_csv(data := tmp_path / "log.csv", index=False)
    roles = ["--episode", "patient", "--step", "day", "--order", "stage", "--decisions", "dose"]
    found = spmn(
        "learn",
        data,
        "--method",
        "recurrent",
        *roles,
        "--utility",
        "gain",
        "--out",
        tmp_path / "m",
        "--json",
    )
    assert found["meu"] == pytest.approx(7)


def test_a_logging_policy_that_is_not_random():
    rng = np.random.default_rng(0)
    log = sp.collect(walk(), 300, policy=lambda seen: rng.choice([0, 1], p=[0.4, 0.6]))
    model = sp.RecurrentSPMN(random_state=0, budget=400).fit(log).model_
    assert (model.meu(), model.decide().values[-1]) == (pytest.approx(7), None)
