"""What a template makes of numbers, joint actions, rare events and a lone observation."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.acting.baselines import TabularPolicy


def learn(log, **settings):
    return sp.RecurrentSPMN(random_state=0, **settings).fit(log).model_


def score(policy, problem):
    solution = sp.solve(problem)
    return (sp.exact_value(policy, problem) - solution.random) / (solution.value - solution.random)


@pytest.fixture
def tank(rddl):
    """Buy water at a fixed cost and a price, and sell what is asked for."""
    files = rddl(
        """depth : {state-fluent, int, default = 3}; asked : {interm-fluent, int};
           buy : {action-fluent, int, default = 0};""",
        "asked = Binomial(6, 0.5); depth' = max[0, min[24, depth + buy] - asked];",
        "4 * min[min[24, depth + buy], asked] - buy - 5 * (buy > 0) - 0.2 * depth",
        more="action-preconditions { buy >= 0; buy <= 8; };",
        horizon=15,
    )
    return sp.problem(*files)


def test_a_level_is_modelled_by_how_it_changes(tank, spmn, tmp_path):
    model = learn(sp.collect(tank, 150))
    assert {"depth", "(action's buy)"} <= {*model.dependencies()["next depth"]}
    assert score(model, tank) > 0.96
    sp.export(model, exported := tmp_path / "tank.rddl")
    assert sp.solve(exported).value == pytest.approx(sp.solve(model.as_problem()).value)
    assert not spmn("check", exported, "--steps", 30, "--json")["disagreements"]
    model.save(tmp_path / "tank.spmn")
    assert sp.load(tmp_path / "tank.spmn").decide({"depth": 0}) == model.decide({"depth": 0})


def test_a_nearly_optimal_log_is_not_made_worse(tank):
    log = sp.collect(tank, 300, policy="optimal", epsilon=0.05)
    logged = sp.exact_value("optimal", tank, epsilon=0.05)
    assert sp.exact_value(learn(log), tank) > logged - 0.5


def test_a_poor_habit_is_dropped_on_good_evidence(navigation):
    log = sp.collect(navigation, 4000, policy="noop", epsilon=0.5)
    assert score(learn(log), navigation) == pytest.approx(1)


def test_measurements_keep_their_resolution(spmn, tmp_path):
    model = learn(sp.collect("CartPole-v1", 40), budget=100)
    env, variables = gym.make("CartPole-v1"), model.template.scope.observations
    simulator = sp.Simulator(model.as_problem())
    for seed in range(10):
        before = env.reset(seed=seed)[0]
        after = env.step(seed % 2)[0]
        state = [*(v.encode_numbers(x) for v, x in zip(variables, before, strict=True)), 0]
        codes = simulator.step(state, seed % 2, seed).states[0]
        assert [v.means[c] for v, c in zip(variables, codes, strict=False)] == pytest.approx(
            after, abs=0.01
        )
    assert sp.evaluate(model, env, batches=1, runs=5).mean > 100
    model.save(tmp_path / "pole.spmn")
    spmn("export", tmp_path / "pole.spmn", "--out", tmp_path / "pole.rddl")
    assert not spmn("check", tmp_path / "pole.rddl", "--steps", 10, "--json")["disagreements"]
    assert "trend of observation_2" in spmn("show", tmp_path / "pole.spmn")


def test_joint_actions_share_what_their_parts_do(rddl):
    names = "abcdef"
    files = rddl(
        " ".join(
            f"on-{n} : {{state-fluent, bool, default = false}};"
            f"{n} : {{action-fluent, bool, default = false}};"
            for n in names
        ),
        " ".join(f"on-{n}' = {n} | (on-{n} ^ Bernoulli(0.6));" for n in names),
        " + ".join(f"on-{n}" for n in names),
        horizon=6,
        actions=3,
    )
    model = learn(sp.collect(problem := sp.problem(*files), 60))
    assert model.dependencies()["next on-c"] == ["on-c", "(action's c)"]
    assert score(model, problem) > 0.95


def test_a_gain_that_was_never_seen_to_repeat_is_not_counted_on_twice():
    rows = [
        (n, t, int(n < 8 and t > 0), "cash" if n < 8 and t == 0 else "abc"[n % 3])
        for n in range(60)
        for t in range(4)
    ]
    table = pd.DataFrame(rows, columns=["episode", "step", "spent", "action"])
    table["reward"] = np.where(table.action == "cash", 5, 1)
    table["weather"] = np.random.default_rng(0).integers(2, size=len(table))
    log = sp.from_table(table)
    assert learn(log).planned_value == pytest.approx(5 + 3)


def test_a_lone_observation_does_as_well_as_counting():
    log = sp.collect("FrozenLake8x8-v1", 5000, seed=1)
    model = learn(log)
    counted, own = (
        sp.evaluate(each, "FrozenLake8x8-v1", batches=1, runs=60).mean
        for each in (TabularPolicy(log), model)
    )
    assert own > 0.75 and own > counted - 0.15
