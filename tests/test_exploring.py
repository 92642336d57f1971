"""Learning by acting."""

import gymnasium as gym
import numpy as np
import pytest

import spmn_planning as sp


class Lock(gym.Env):
    """Each of twelve positions has one right key of three. Any other starts it over."""

    observation_space, action_space = gym.spaces.Discrete(13), gym.spaces.Discrete(3, start=5)
    keys = 5 + np.random.default_rng(0).integers(3, size=12)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position = self.position + 1 if action == self.keys[self.position] else 0
        return self.position, float(self.position == 12), self.position == 12, False, {}


def test_it_reaches_a_goal_that_random_episodes_never_do():
    env = gym.wrappers.TimeLimit(Lock(), 16)
    assert not sp.collect(env, 300).returns.any()
    model = sp.explore(env, 300)
    assert sp.evaluate(model, env, batches=1, runs=3).mean == 1


def test_the_command(spmn, tmp_path):
    problem = sp.problem("Navigation_MDP_ippc2011", 3)
    sp.collect(problem, 50).save(start := tmp_path / "start.parquet")
    files = (
        "--start",
        start,
        "--save-episodes",
        tmp_path / "all.parquet",
        "--curve",
        tmp_path / "c.svg",
    )
    named = ("Navigation_MDP_ippc2011", "--instance", 3, "--out", model := tmp_path / "m.spmn")
    found = spmn("explore", *named, "--episodes", 600, *files, "--json")
    assert (found["episodes"], found["steps"]) == (600, 24_000)
    assert len(sp.read_data(tmp_path / "all.parquet")) == 650
    truth = sp.exact_value(sp.load(model), problem)
    assert truth > sp.solve(problem).value - 1.5
    assert found["assessment"]["low"] < truth < found["assessment"]["high"]
    assert "while exploring" in (tmp_path / "c.svg").read_text()
    assert "other observations" in spmn(
        "explore", "tiger", "--episodes", 5, "--start", start, "--out", model, status=2
    )


def test_it_obeys_preconditions_and_repeats_with_its_seed(ladder):
    model, again = (sp.explore(ladder, 400) for _ in range(2))
    log = model.exploration.episodes
    assert np.take_along_axis(log.legal, log.actions[:, None], 1)[:, 0][log.is_taken].all()
    assert np.array_equal(log.actions, again.exploration.episodes.actions)
    assert sp.exact_value(model, ladder) == pytest.approx(sp.solve(ladder).value, rel=0.05)


def test_ctrl_c_keeps_what_is_learned(navigation):
    def interrupt(played):
        if played.episodes > 300:
            raise KeyboardInterrupt

    model = sp.explore(navigation, 4500, callback=interrupt)
    assert 300 < len(model.exploration.episodes) < 450
    assert sp.exact_value(model, navigation) == pytest.approx(-4.049, abs=0.01)
    assert len(sp.explore(navigation, 4500, time_limit=1e-6).exploration.rounds) == 1
