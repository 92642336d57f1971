import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import spmn_planning as sp
from random_rddl import write_random_problem
from spmn_envs.batch import Batch
from spmn_envs.compiler import machine

COUNTER = "n : {state-fluent, int, default = 0}; go : {action-fluent, bool, default = false};"


def two_steps(problem, first, count):
    simulator = Batch(problem, count, key=5, first_episode=first)
    for _ in range(2):
        rewards = simulator.step(simulator.noise() % problem.action_count)
    return np.column_stack([simulator.states(), rewards])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 5000), st.integers(1, 4200), st.sampled_from(["game-of-life", "Elevators"]))
def test_an_episode_does_not_depend_on_its_batch(first, count, name):
    problem = sp.problem(name)
    assert np.array_equal(
        two_steps(problem, first, count), two_steps(problem, 0, first + count)[first:]
    )


@pytest.mark.parametrize("seed", range(20))
def test_one_episode_alone_steps_as_it_does_in_a_batch(tmp_path, seed):
    problem = sp.problem(write_random_problem(tmp_path, seed), horizon=12)
    alone, together = sp.collect(problem, 1, seed), sp.collect(problem, 70, seed)
    for name in ("observations", "actions", "rewards", "lengths", "terminated"):
        assert np.array_equal(getattr(alone, name)[..., 0], getattr(together, name)[..., 0]), name


def test_unused_lanes_raise_no_fault(rddl):
    files = rddl(
        COUNTER,
        "n' = n + Bernoulli(n / (n + 1));",
        more="termination { n < 0; };",
        init="n = 1;",
        horizon=9,
    )
    assert sp.collect(sp.problem(*files), 1).lengths.tolist() == [9]


def test_draws_are_independent_across_fluents_steps_and_episodes(rddl):
    coins = "a : {state-fluent, bool, default = false}; b : {state-fluent, bool, default = false};"
    problem = sp.problem(
        *rddl(coins + COUNTER, "a' = Bernoulli(0.3); b' = Bernoulli(0.3); n' = n;")
    )
    seen = sp.collect(problem, 200_000).observations[1:, :2].reshape(6, -1)
    columns = np.vstack([seen, np.roll(seen[0], 1), np.roll(seen[0], 64)])
    assert columns.mean(axis=1) == pytest.approx(0.3, abs=0.005)
    assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 0.011


@pytest.mark.parametrize(
    ("expression", "distribution"),
    [
        ("Poisson(3.5)", stats.poisson(3.5)),
        ("Poisson(900)", stats.poisson(900)),
        ("Binomial(5, 0.3)", stats.binom(5, 0.3)),
        ("Binomial(n + 40, 0.3)", stats.binom(40, 0.3)),
        ("Geometric(0.2)", stats.geom(0.2)),
        ("NegativeBinomial(4, 0.4)", stats.nbinom(4, 0.4)),
        ("Bernoulli(0.0001)", stats.bernoulli(0.0001)),
    ],
)
def test_distributions(rddl, expression, distribution):
    values = sp.collect(
        sp.problem(*rddl(COUNTER, f"n' = {expression};", horizon=1)), 50_000
    ).observations[1, 0]
    points = np.unique(values)
    assert np.abs((values <= points[:, None]).mean(axis=1) - distribution.cdf(points)).max() < 0.01
    assert values.mean() == pytest.approx(
        distribution.mean(), abs=5 * distribution.std() / 50_000**0.5
    )


def test_the_machines_functions_are_what_their_names_say():
    others = {
        "abs": abs, "sgn": np.sign, "round": round, "ln": math.log, "lngamma": math.lgamma,
        "/": lambda x, y: x / y, "div": lambda x, y: x // y, "mod": lambda x, y: x % y,
        "min": min, "max": max, "poisson": lambda x, y: stats.poisson.ppf(y, x),
    }  # fmt: skip
    for number, name in enumerate(machine.FUNCTIONS):
        arguments = (0.7,) if name in machine.UNARY_FUNCTIONS else (2.7, 0.4)
        expected = (others.get(name) or getattr(math, name))(*arguments)
        assert machine.call(number, arguments[0], 0.4) == pytest.approx(expected), name


def test_thousands_of_joint_actions_are_looked_up(rddl):
    names = [f"s{i}" for i in range(14)]
    switches = " ".join(f"{name} : {{action-fluent, bool, default = false}};" for name in names)
    code = " + ".join(f"{2**i} * {name}" for i, name in enumerate(names))
    problem = sp.problem(
        *rddl("n : {state-fluent, int, default = 0};" + switches, "n' = n;", code, actions=14)
    )
    rewards = Batch(problem, 2**14).step(np.arange(2**14))
    assert rewards.tolist() == [
        sum(2 ** int(s[1:]) for s in name.split("+") if s != "noop") for name in problem.actions
    ]


@pytest.mark.parametrize("actions", [[0, 4], [-1, 0], [0.0, 1.0], [0]])
def test_bad_actions_are_refused(navigation, actions):
    with pytest.raises(sp.InputError, match=r"[Aa]ction"):
        Batch(navigation, 2).step(np.array(actions))
