import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import spmn_planning as sp
from spmn_rollouts.engines.local import LocalEngine


class Always:
    def __init__(self, action):
        self.action = action

    def act(self, turn):
        return np.full(len(turn), self.action)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("game-of-life", {}),
        ("SkillTeaching_POMDP_ippc2011", {"horizon": 5}),
        ("TSP_or", {"horizon": 4}),
    ],
)
def test_every_iterations_exact_value_matches_its_rollouts(name, settings):
    problem = sp.problem(name, **settings)
    for step in sp.AnytimeSPMN(random_state=0, max_iterations=4).iter_fit(
        sp.collect(problem, 5000)
    ):
        found = sp.evaluate(step.model, problem, batches=2)
        assert found.mean == pytest.approx(found.exact, abs=4.5 * found.stderr + 1e-9)


def test_the_figures_do_not_depend_on_batching():
    problem = sp.problem("game-of-life")
    whole, parts = (sp.evaluate("random", problem, batches=b, runs=70_000 // b) for b in (1, 7))
    assert (whole.mean, whole.stderr) == pytest.approx((parts.mean, parts.stderr), rel=1e-12)
    assert whole.stderr == pytest.approx(
        sp.collect(problem, 70_000).returns.std() / 70_000**0.5, rel=0.02
    )
    assert parts.std == pytest.approx(parts.to_frame().mean_return.std())


def test_a_users_policy_and_its_illegal_actions(ladder):
    assert sp.evaluate(Always(2), ladder, batches=1).mean == 0
    climbing = sp.evaluate(Always(1), ladder, batches=1)
    assert climbing.mean == pytest.approx(-0.25 * (1.9 + 0.81 * 0.51 + 0.729 * 0.216), abs=0.005)
    assert climbing.exact is None


def test_a_users_policy_is_not_replaced_by_the_network_that_it_holds(navigation, navigation_model):
    stubborn = Always(navigation.actions.index("move-south"))
    stubborn.model = navigation_model
    assert sp.evaluate(stubborn, navigation, batches=1).mean == -5
    agent = sp.Agent(navigation_model)
    assert sp.evaluate(agent, navigation, batches=1).exact == pytest.approx(-4.048967)


def test_common_random_numbers_sharpen_a_comparison():
    problem = sp.problem("SysAdmin_MDP_ippc2011", horizon=10)
    found = sp.compare(Always(1), Always(0), problem, batches=2, runs=5000)
    assert found.first == sp.evaluate(Always(1), problem, batches=2, runs=5000)
    assert found.difference.mean == pytest.approx(found.first.mean - found.second.mean)
    assert found.difference.stderr < 0.6 * np.hypot(found.first.stderr, found.second.stderr)
    assert sp.compare("random", "random", problem, batches=1, runs=100).difference.stderr == 0


def test_memory_does_not_grow_with_the_rollouts(navigation):
    def peak(runs):
        tracemalloc.start()
        sp.evaluate("random", navigation, batches=1, runs=runs, exact=False)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(5_000_000) < 1.1 * peak(100_000)


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("crossing-traffic", {}, "it was learned from navigation, which has no fluent"),
        ("elevators", {}, "it observes 'robot-at___x1__y1'"),
        (
            "navigation",
            {"horizon": 7},
            r"it makes 5 decisions, and the problem has 7 steps \(try --horizon 5\)",
        ),
    ],
)
def test_a_model_that_does_not_fit(navigation_model, name, settings, reason):
    with pytest.raises(sp.InputError, match=f"does not fit {name}: {reason}"):
        sp.evaluate(navigation_model, sp.problem(name, **settings))


def test_actions_are_matched_by_name(navigation_model):
    assert sp.evaluate(
        navigation_model, sp.problem("navigation", noop=True)
    ).exact == pytest.approx(-4.048967)


class Frozen:
    """An engine that, like Ray, hands each task read-only copies of its arrays."""

    workers = 2

    def share(self, value):
        content = pickle.dumps(value, 5, buffer_callback=(buffers := []).append)
        return pickle.loads(content, buffers=[bytes(each.raw()) for each in buffers])

    submit = LocalEngine.submit


@pytest.mark.parametrize(
    ("policy", "name"),
    [("optimal", "tiger"), ("recurrent-v2", "tiger"), ("approximate-v2", "SysAdmin_MDP_ippc2011")],
)
def test_policies_need_no_writable_arrays(policy, name):
    if policy != "optimal":
        policy = sp.load(Path(__file__).parent / "stored" / f"{policy}.spmn")
    problem, sizes = sp.problem(name, horizon=4), {"batches": 2, "runs": 50, "exact": False}
    assert sp.evaluate(policy, problem, **sizes, engine=Frozen()) == sp.evaluate(
        policy, problem, **sizes
    )
