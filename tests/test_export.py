"""A learned model as a problem, an environment and RDDL."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import spmn_planning as sp
from spmn_envs import check_conformance


def learn(episodes, **settings):
    return sp.RecurrentSPMN(random_state=0, **settings).fit(episodes).model_


def shop(rddl):
    return sp.problem(
        *rddl(
            """stock : {state-fluent, int, default = 3}; sold : {interm-fluent, int};
               order : {action-fluent, int, default = 0};""",
            "sold = min[stock - 1, Binomial(3, 0.5)]; stock' = min[7, stock - sold + order];",
            "3 * sold - order - 0.1 * stock",
            more="action-preconditions { order >= 0; order <= 2; };",
            horizon=6,
            discount=0.9,
        )
    )


def twins(rddl):
    return sp.problem(
        *rddl(
            """a : {state-fluent, bool, default = false}; b : {state-fluent, hue, default = @red};
               coin : {interm-fluent, bool}; paint : {action-fluent, hue, default = @red};
               bet : {action-fluent, bool, default = false};""",
            "coin = Bernoulli(0.5); a' = bet ^ coin; b' = if (bet ^ coin) then paint else @red;",
            "10 * (a ^ (b == @blue)) - 4 * bet",
            types="hue : {@red, @green, @blue};",
            horizon=5,
            actions=2,
        )
    )


def awkward_log(digits=0):
    """Names and labels that RDDL cannot have, several starts, a measurement and an ending."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(400):
        mood, speed = rng.choice(["so-so", "Bien sûr!", "if"]), rng.normal()
        for step in range(5):
            action = rng.choice(["go on", "2nd", "noop", "a;\n}"])
            is_over = action == "2nd" and rng.random() < 0.5
            reward = (mood == "if") * 1e-7 + (speed > 0) - 2.0 * is_over
            rows.append((episode, step, mood, round(speed, digits) / 2, action, reward, is_over))
            mood = rng.choice(["so-so", "if"]) if action == "go on" else mood
            speed = 0.8 * speed + rng.normal(0.5 * (action == "noop"), 0.3)
            if is_over:
                break
    columns = ["episode", "step", "then", "km/h // x", "action", "reward", "terminated"]
    return sp.from_table(pd.DataFrame(rows, columns=columns))


CASES = {
    "lifted flags and tallies": lambda _: sp.collect("game-of-life", 2000),
    "missing groundings": lambda _: sp.collect("crossing-traffic", 2000),
    "registers": lambda _: sp.collect("tiger", 5000),
    "integers": lambda rddl: sp.collect(shop(rddl), 500),
    "blocks and joint actions": lambda rddl: sp.collect(twins(rddl), 1000),
    "masks": lambda _: sp.collect(sp.problem("TSP_or", horizon=4), 500),
    "numbered actions": lambda _: sp.collect(gym.make("FrozenLake-v1", max_episode_steps=20), 1000),
    "awkward": lambda _: awkward_log(),
}


@pytest.mark.parametrize("case", CASES)
def test_the_file_is_the_same_problem_to_us_and_to_pyrddlgym(case, rddl, tmp_path):
    model = learn(CASES[case](rddl))
    sp.export(model, path := tmp_path / "learned.rddl")
    exported, own = sp.problem(path), sp.solve(model.as_problem())
    assert check_conformance(exported, steps=60).disagreements == []
    found = sp.solve(exported)
    assert (found.value, found.random) == pytest.approx((own.value, own.random), abs=1e-4)
    assert (
        own.value + 1e-9 >= model.planned_value > own.value - 0.1 * (own.value - own.random) - 1e-9
    )
    assert sp.exact_value(model, model.as_problem()) == pytest.approx(model.planned_value)

    from spmn_envs.upstream import RDDLEnv

    env = RDDLEnv(str(path), None)
    env.reset(seed=0)
    assert np.isfinite(env.step({})[1])


def test_names_carry_over_so_that_a_plan_serves_the_real_problem(rddl, tmp_path, spmn):
    for problem in (shop(rddl), sp.problem("navigation")):
        learn(sp.collect(problem, 3000)).save(tmp_path / "m.spmn")
        figures = spmn("export", tmp_path / "m.spmn", "--out", tmp_path / "m.rddl", "--json")
        exported = sp.problem(tmp_path / "m.rddl")
        assert figures == {"fluents": len(exported.fluents), "actions": problem.action_count}
        assert set(exported.actions) == set(problem.actions)
        agent = sp.OptimalAgent(sp.solve(exported))

        class Visitor:
            reset, sample_action = agent.reset, agent.sample_action

        found = sp.evaluate(Visitor(), problem, batches=1, runs=200)
        assert found.mean == pytest.approx(sp.solve(problem).value, abs=4 * found.stderr + 0.05)


def test_export_replaces_only_its_own_files(navigation_model, tmp_path, spmn):
    learn(sp.collect("navigation", 200)).save(model := tmp_path / "m.spmn")
    (mine := tmp_path / "mine.rddl").write_text("domain mine {}")
    assert "Cannot write" in spmn("export", model, "--out", mine, status=2)
    assert mine.read_text() == "domain mine {}"
    with pytest.raises(sp.InputError, match="Only a recurrent model"):
        sp.export(navigation_model, tmp_path / "x.rddl")


def test_a_learned_model_is_an_environment():
    problem = learn(awkward_log(9)).as_problem()
    check_env(gym.make("spmn_envs:spmn/RDDL-v0", problem=problem).unwrapped, skip_render_check=True)
    starts = gym.make_vec("spmn/RDDL-v0", 20_000, problem=problem).reset(seed=0)[0]
    expected = problem.starts.chances @ problem.starts.states[:, :2]
    assert starts.mean(axis=0) == pytest.approx(expected, rel=0.02)
    with pytest.raises(sp.InputError, match="spmn export"):
        gym.make("spmn/RDDL-v0", problem=problem, backend="pyrddlgym")
