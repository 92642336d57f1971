"""`plan`, against the exact solver, pyRDDLGym and fresh rollouts."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

import spmn_planning as sp
from spmn_envs.parsing import parse
from spmn_envs.upstream import RDDLEnv
from spmn_planning.planners import allowance
from spmn_planning.planners.plans import Choice
from spmn_planning.planners.racing import PLANNERS


@pytest.fixture
def never_exact(monkeypatch):
    monkeypatch.setitem(PLANNERS, "exact", lambda _: ())


def fitted(problem, iterations=2, workers=1, **settings):
    return sp.plan(problem, None, max_iterations=iterations, workers=workers, **settings)


@pytest.fixture(scope="module")
def large():
    return sp.problem("SysAdmin_MDP_ippc2011", 5, horizon=8)


@pytest.fixture(scope="module")
def planned(large):
    return fitted(large)


def test_a_small_problem_is_solved_exactly(spmn, ladder, ladder_files, tmp_path):
    domain, instance = ladder_files
    found = spmn("plan", domain, "--instance", instance, "--out", tmp_path / "p.spmn", "--json")
    assert (found["is_optimal"], found["stderr"], len(found["iterations"])) == (True, 0, 1)
    assert found["value"] == pytest.approx(sp.solve(ladder).value)
    assert sp.exact_value(sp.load(tmp_path / "p.spmn"), ladder) == pytest.approx(found["value"])


@pytest.mark.usefixtures("never_exact")
@pytest.mark.parametrize(
    "problem",
    [
        lambda ladder: ladder,  # preconditions, an ending and a discount
        lambda _: sp.problem("Elevators_MDP_ippc2011", 2, horizon=8),  # concurrent actions
        lambda _: sp.problem("PushYourLuck_ippc2018", horizon=8),  # enums
        lambda _: sp.problem("TriangleTireworld_MDP_ippc2014", 1, horizon=15),  # a distant goal
        lambda _: sp.RecurrentSPMN().fit(sp.collect("game-of-life", 2000)).model_.as_problem(),
    ],
)
def test_the_fitted_planner_comes_near_the_optimum_and_states_its_value(problem, ladder):
    problem = problem(ladder)
    policy, solution = fitted(problem, 4), sp.solve(problem)
    value = sp.exact_value(policy, problem)
    assert (policy.method, policy.is_optimal) == ("fitted", False)
    assert (value - solution.random) / (solution.value - solution.random) > 0.93
    assert policy.value == pytest.approx(value, abs=4 * policy.stderr + 1e-9)


@pytest.mark.usefixtures("never_exact")
def test_the_discount_decides(rddl):
    files = rddl(
        "waited : {state-fluent, int, default = 0}; cash : {action-fluent, bool, default = false};",
        "waited' = if (cash) then 0 else min[waited + 1, 3];",
        "cash * (if (waited == 3) then 8 else 1)",
        horizon=8,
    )
    for discount, first in ((1.0, 0), (0.3, 1)):
        problem = sp.problem(*files, discount=discount)
        assert sp.collect(problem, 1, policy=fitted(problem)).actions[0, 0] == first


def test_a_poor_plan_gives_way_to_the_no_op_or_the_random_policy(rddl, monkeypatch, tmp_path):
    class Stubborn:
        def choose(self, states, steps_left, allowed=None):
            return Choice(np.ones(len(states), int), np.zeros(len(states), bool))

    monkeypatch.setitem(PLANNERS, "exact", lambda _: ())
    monkeypatch.setitem(PLANNERS, "fitted", lambda _: [Stubborn()])
    fluents = (
        "last : {state-fluent, bool, default = true}; go : {action-fluent, bool, default = false};"
    )
    for reward, method, value in (("-go", "noop", 0), ("go ~= last", "random", 5)):
        problem = sp.problem(*rddl(fluents, "last' = go;", reward, horizon=10))
        fitted(problem).save(tmp_path / "policy.spmn")
        policy = sp.load(tmp_path / "policy.spmn")
        assert policy.method == method
        assert sp.exact_value(policy, problem) == pytest.approx(value)


def test_the_file_acts_alike_everywhere(planned, large, spmn, tmp_path):
    planned.save(path := tmp_path / "policy.spmn")
    loaded = sp.load(path)
    assert (loaded.value, loaded.iterations) == (planned.value, planned.iterations)
    found = sp.evaluate(loaded, large, batches=2, runs=1000)
    assert found == sp.evaluate(planned, large, batches=2, runs=1000)
    assert found.mean == pytest.approx(planned.value, abs=4.5 * planned.stderr)
    assert found.mean > sp.evaluate("random", large, batches=1).mean + 3

    ours, theirs = (
        gym.make("spmn_envs:spmn/RDDL-v0", problem=large),
        RDDLEnv(parse(large.text), None),
    )
    stepped = sp.evaluate(loaded, ours, batches=1, runs=200)
    assert stepped.mean == pytest.approx(found.mean, abs=4.5 * stepped.stderr)
    theirs.horizon = large.horizon
    upstream = sp.Agent(loaded).evaluate(theirs, episodes=60, seed=0)
    assert upstream["mean"] == pytest.approx(found.mean, abs=4.5 * upstream["std"] / 60**0.5)
    assert "other observations" in spmn("evaluate", path, "SysAdmin_MDP_ippc2011", status=2)


def test_a_seed_repeats_and_workers_gather_more(planned, large):
    assert fitted(large).value == planned.value != fitted(large, seed=1).value
    shared = fitted(large, workers=2)
    assert shared.value == fitted(large, workers=2).value == pytest.approx(planned.value, abs=3)


def test_ctrl_c_keeps_the_best_policy_so_far(large):
    def interrupt(iteration):
        if iteration.index == 1:
            raise KeyboardInterrupt

    stopped = fitted(large, 50, callback=lambda iteration: iteration.index == 1)
    assert fitted(large, 50, callback=interrupt).value == stopped.value
    assert len(stopped.iterations) == 2


def test_the_time_limit_holds_on_a_clock_that_counts_its_readings(large, monkeypatch):
    readings = itertools.count()
    monkeypatch.setattr(allowance, "working_clock", lambda: next(readings) / 20)
    policy = sp.plan(large, 20, workers=1)
    assert 18 < next(readings) / 20 < 20.5 and len(policy.iterations) >= 2


def test_refusals(large, spmn):
    assert "spmn plan" in spmn("solve", "SysAdmin_MDP_ippc2011", "--instance", 10, status=2)
    for settings in ({"time_limit": 0}, {"time_limit": None}, {"workers": 0}):
        with pytest.raises(sp.InputError):
            sp.plan(large, **settings)


def test_a_step_with_countless_outcomes_is_refused_from_its_first_few():
    problem = sp.problem("EarthObservation_ippc2018", 5)
    parts = problem.outcomes(problem.starts.states[:1], np.zeros(1, int))
    assert max(each.to_come for each in itertools.islice(parts, 4)) > 100_000
