import dataclasses
import zipfile

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.acting.baselines import BASELINES
from spmn_planning.planners import value_iteration
from spmn_planning.planners.racing import PLANNERS
from test_network import rewrite


def learn(problem, episodes, **settings):
    return sp.RecurrentSPMN(random_state=0, **settings).fit(sp.collect(problem, episodes)).model_


def score(policy, problem):
    solution = sp.solve(problem)
    value = sp.evaluate(policy, problem, batches=1, runs=1).exact
    return (value - solution.random) / (solution.value - solution.random)


@pytest.fixture(scope="module")
def tiger():
    return learn(sp.problem("tiger"), 50_000)


@pytest.mark.parametrize("name", ["Navigation", "Elevators", "GameOfLife"])
def test_forty_steps_from_a_thousand_episodes(name):
    problem = sp.problem(f"{name}_MDP_ippc2011")
    learner, solution = sp.RecurrentSPMN(random_state=0), sp.solve(problem)
    assert all(step.model.is_valid() for step in learner.iter_fit(sp.collect(problem, 1000)))
    model = learner.model_
    assert score(model, problem) > 0.98
    assert model.meu() == pytest.approx(
        solution.value, abs=0.05 * (solution.value - solution.random)
    )
    assert not model.template.scope.registers


def test_it_finds_the_parents_and_plans_past_the_datas_horizon():
    model = learn(sp.problem("game-of-life"), 3000)
    assert model.dependencies()["next alive___x1__y1"] == [
        "alive___x1__y1",
        "action",
        "how many of (alive___x1__y2, alive___x2__y1, alive___x2__y2)",
    ]
    longer = sp.problem("game-of-life", horizon=30, discount=0.9)
    assert score(model, longer) > 0.98
    replanned = model.replanned(30, 0.9)
    assert (replanned.nodes, replanned.meu()) == pytest.approx(
        (model.nodes, sp.solve(longer).value), rel=0.02
    )


def test_the_template_is_a_distribution_for_every_state_and_action():
    template = learn("game-of-life", 300).template
    rng = np.random.default_rng(0)
    leaves = template.leaves(rng.integers(2, size=(9, 200)), rng.integers(9, size=200)).blocks
    assert (template.circuit.variable[leaves] == len(template.scope.given) + np.arange(9)).all()
    assert template.chance_of(leaves, 0) + template.chance_of(leaves, 1) == pytest.approx(1)


def test_it_unrolls_to_a_valid_spmn_with_the_same_meu(navigation, ladder, tiger):
    cases = (learn(navigation, 500), navigation), (learn(ladder, 2000), ladder)
    for model, problem in (*cases, (tiger, sp.problem("tiger", horizon=4))):
        network = model.unroll(problem.horizon)
        assert network.violations() == []
        assert network.meu() == pytest.approx(model.replanned(problem.horizon).meu())
        assert score(network, problem) == pytest.approx(score(model, problem))


def test_masks_termination_and_a_discount(ladder):
    model = learn(ladder, 5000)
    assert score(model, ladder) == pytest.approx(1)
    assert model.meu() == pytest.approx(sp.solve(ladder).value, abs=0.05)
    assert model.decide({"rung": 0}).values["bank"] is None


def test_the_corridor():
    corridor = sp.problem("corridor")
    assert sp.solve(corridor).random == 0.5
    model = learn(corridor, 1000)
    assert (sp.evaluate(model, corridor, batches=1).mean, model.meu()) == pytest.approx((1, 1))


def test_the_tiger(tiger):
    problem = sp.problem("tiger")
    assert sp.solve(problem).random == pytest.approx(-45.499229)
    assert 4 < sp.evaluate(tiger, problem, batches=1).exact <= 5.009107
    assert tiger.meu() == pytest.approx(5, abs=1)
    history = {f"action@{step}": "listen" for step in range(4)} | {"heard@0": "silence"}
    agreed = {f"heard@{step}": "left" for step in (1, 2, 3, 4)}
    assert tiger.decide(history | agreed).choice == "open-right"
    assert (
        tiger.decide(history | agreed | {"heard@2": "right", "heard@3": "right"}).choice == "listen"
    )


def test_variables_that_change_together_are_drawn_together(rddl):
    files = rddl(
        """a : {state-fluent, bool, default = false}; b : {state-fluent, bool, default = false};
           coin : {interm-fluent, bool}; bet : {action-fluent, bool, default = false};""",
        "coin = Bernoulli(0.5); a' = bet ^ coin; b' = bet ^ coin;",
        "10 * (a ^ b) - 4 * bet",
        horizon=6,
    )
    problem = sp.problem(*files)
    model = learn(problem, 1000)
    assert "next a, b" in model.dependencies()
    assert model.meu() == pytest.approx(5, abs=0.8)


def test_approximate_planning_comes_close_to_exact(monkeypatch):
    problem = sp.problem("SysAdmin_MDP_ippc2011", horizon=10)
    exact = learn(problem, 1500, budget=400)
    assert not exact.is_planned and exact.plan
    monkeypatch.setitem(PLANNERS, "exact", lambda _: ())
    model = dataclasses.replace(exact)
    assert (exact.plan.is_exact, model.plan.is_exact) == (True, False)
    assert score(model, problem) > 0.95
    assert model.meu() == pytest.approx(exact.meu(), rel=0.02)


def test_a_log_that_avoids_an_action_does_not_recommend_it(navigation):
    class Careful:
        """Never heads north from the start, where that is nearly always fatal."""

        def act(self, turn):
            start = [each.default for each in navigation.observation_fluents]
            actions = turn.noise % 4
            is_fatal = (turn.observations == start).all(axis=1) & (actions == north)
            return np.where(is_fatal, (north + 1) % 4, actions)

    north = navigation.actions.index("move-north")
    model = (
        sp.RecurrentSPMN(random_state=0).fit(sp.collect(navigation, 3000, policy=Careful())).model_
    )
    assert model.decide().values["move-north"] is None
    assert score(model, navigation) == pytest.approx(1)


def test_the_agent_in_a_batch_of_environments(tiger):
    env, agent = gym.make_vec("spmn_envs:spmn/Tiger-v0", num_envs=500), sp.Agent(tiger)
    observations, _ = env.reset(seed=0)
    done, total, episodes = None, 0, 0
    for _ in range(100):
        observations, rewards, terminated, truncated, _ = env.step(
            agent.act(observations, done=done)
        )
        done = terminated | truncated
        total, episodes = total + rewards.sum(), episodes + done.sum()
    assert total / episodes == pytest.approx(4.6, abs=0.9)


@pytest.mark.parametrize(("name", "expected"), [("random", 0), ("tabular", 1), ("fitted-q", 1)])
def test_the_baselines(name, expected, navigation):
    policy = BASELINES[name](sp.collect(navigation, 3000))
    assert score(policy, navigation) == pytest.approx(expected, abs=0.03)


def test_the_noop_never_leaves_the_start():
    assert sp.evaluate("noop", "Navigation_MDP_ippc2011", batches=1, runs=1).exact == -40


def test_the_commands(tmp_path, spmn):
    data, model = tmp_path / "d.parquet", tmp_path / "m.spmn"
    spmn("collect", "navigation", "--episodes", 2000, "--out", data)
    learned = spmn("learn", data, "--method", "recurrent", "--out", model, "--json")
    assert learned["meu"] == pytest.approx(-4.049, abs=0.03)
    found = spmn("evaluate", model, "navigation", "--horizon", 12, "--batches", 1, "--json")
    assert found["exact"] == pytest.approx(sp.solve(sp.problem("navigation", horizon=12)).value)
    assert spmn("decide", model, "--json")["choice"] == "move-west"
    assert (
        spmn("decide", model, "--given", "robot-at___x1__y3=1,step=3", "--json")["choice"]
        == "move-east"
    )
    assert "reward: robot-at___x2__y3" in spmn("show", model, "--out", tmp_path / "m.svg")
    assert spmn("score", model, data, "--json")["log_likelihood"] == pytest.approx(-0.206, abs=0.03)
    assert spmn("query", model, "robot-at___x1__y1@1", "--json")["expectation"] == 1
    batch = ("--method", "batch", "--out", model)
    assert "takes no horizon" in spmn("learn", data, "--horizon", 9, *batch, status=2)


def test_a_file_is_refused_or_still_safe_once_altered(tiger, tmp_path):
    tiger.save(path := tmp_path / "m.spmn")
    assert sp.load(path).meu() == tiger.meu()
    original, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    arrays = {name: array for name, array in np.load(path).items() if name != "header.json"}
    assert len(arrays) == len(zipfile.ZipFile(path).namelist()) - 1
    for name in rng.choice(list(arrays), 120):
        path.write_bytes(original)
        array = arrays[name].copy()
        array.flat[rng.integers(array.size)] = rng.choice([-7, -1, 0, 1, 2, 3, 19, 120])
        rewrite(path, f"{name}.npy", array)
        try:
            assert np.isfinite(sp.load(path).meu())
        except sp.InputError:
            refused += 1
    assert refused > 40


def step_table(rows, columns=("episode", "step", "state", "action", "reward")):
    return pd.DataFrame(rows, columns=columns)


@pytest.mark.parametrize("offset", [1e8, -1e12])
def test_a_large_offset_hides_no_difference(offset):
    rows = [(n, step, "on", "ab"[n % 2], offset + n % 2) for n in range(20) for step in range(3)]
    model = sp.RecurrentSPMN(random_state=0).fit(step_table(rows)).model_
    assert (model.decide().choice, model.meu() - 3 * offset) == ("b", pytest.approx(3, abs=0.01))


def test_an_update_refuses_a_state_that_it_never_saw():
    def log(*states):
        return step_table([(n, 0, each, n % 2, 1.0) for n, each in enumerate(states * 10)])

    model = sp.RecurrentSPMN(random_state=0).fit(log(2, 4, 6)).model_
    assert sp.update(model, log(4, 6)).meu() == pytest.approx(1)
    with pytest.raises(sp.InputError, match="state = 5, which those learned from never had"):
        sp.update(model, log(4, 5))


def test_a_model_remembers_its_columns_roles(tmp_path, spmn):
    rows = [
        (n, day, "wet", "ab"[(n + day) % 2], (n + day) % 2) for n in range(20) for day in (0, 1)
    ]
    step_table(rows, ["trip", "day", "sky", "wear", "joy"]).to_csv(
        log := tmp_path / "l.csv", index=False
    )
    roles = ["--episode", "trip", "--step", "day", "--decisions", "wear", "--utility", "joy"]
    spmn("learn", log, "--method", "recurrent", *roles, "--out", model := tmp_path / "m.spmn")
    assert spmn("update", model, log, "--json")["meu"] == pytest.approx(2)
    assert spmn("score", model, log, "--json")["rows"] == 20


def test_a_long_horizon_keeps_few_values_and_stays_exact(monkeypatch):
    problem = sp.problem("Elevators_MDP_ippc2011")
    whole = sp.solve(problem)
    monkeypatch.setattr(value_iteration, "_STORED_VALUES", 1000)
    sparing, states = sp.solve(problem), problem.starts.states
    assert sparing.value == whole.value
    assert all(
        np.array_equal(sparing.q_values(states, n), whole.q_values(states, n)) for n in range(40)
    )
