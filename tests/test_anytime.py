import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import spmn_planning as sp
from spmn_common.kernels import working_clock
from spmn_planning.circuit.arrays import MAX, NONE, SUM
from spmn_planning.data.encoding import to_table
from spmn_planning.learning import series
from spmn_planning.learning.anytime import Step, Stopping, iterate
from spmn_planning.learning.grower import grow
from spmn_planning.learning.judging import Trial, judge
from spmn_planning.learning.limits import Deadline, Limits, OutOfTimeError, schedule


@pytest.fixture(scope="module")
def episodes(navigation):
    return sp.collect(navigation, 30_000)


@pytest.mark.parametrize(
    ("name", "best_likelihood"),
    [
        ("elevators", 0),
        ("navigation", -0.2059),
        ("skill-teaching", -0.8913),
        ("crossing-traffic", -3.0543),
    ],
)
def test_the_papers_problems_from_a_tenth_of_its_data(name, best_likelihood):
    problem = sp.problem(name)
    solution, learner = sp.solve(problem), sp.AnytimeSPMN(random_state=0)
    assert all(step.model.is_valid() for step in learner.iter_fit(sp.collect(problem, 50_000)))
    value = sp.exact_value(sp.NetworkPolicy(learner.model_, problem), problem)
    span = solution.value - solution.random
    assert value == pytest.approx(solution.value, abs=0.01 * span)
    assert learner.model_.meu() == pytest.approx(value, abs=0.02 * span)
    assert learner.score(sp.collect(problem, 50_000, seed=1)) == pytest.approx(
        best_likelihood, abs=0.035
    )
    assert 10 <= len(learner.iterations_) <= 13


def test_the_schedule_reaches_its_limits_in_ten_steps():
    schema = to_table(sp.collect(sp.problem("game-of-life"), 10)).schema
    steps = list(itertools.islice(schedule(schema, 10), 12))
    assert steps[0] == Limits(2, 7, 2, 1, 4)
    assert (
        steps[8].max_tested_variables < 42,
        steps[9].max_tested_variables,
        steps[9].max_decision_groups,
    ) == (True, 42, 9)
    assert steps[11] == Limits(13, 42, 9, 12, 8192)


def test_a_group_of_choices_is_worth_its_mean_and_one_is_drawn():
    frame = pd.DataFrame({"d": list("abcd") * 50}).assign(
        u=lambda f: f.d.map({"a": 10, "b": 0, "c": 9, "d": 1})
    )
    first, *_, last = sp.AnytimeSPMN("d", "d", "u", random_state=0).iter_fit(frame)
    assert (first.meu, last.meu) == pytest.approx((9.5, 10), abs=0.01)
    assert {first.model.decide(seed=seed).choice for seed in range(20)} == {"a", "c"}


def test_limits_bound_the_network(episodes):
    circuit = grow(
        to_table(episodes), Limits(max_clusters=2, max_decision_groups=3)
    ).network.circuit
    assert np.diff(circuit.first)[circuit.kind == SUM].max() == 2
    for node in np.flatnonzero(circuit.kind == MAX):
        slots = slice(*circuit.first[node : node + 2])
        assert len(set(circuit.child[slots][circuit.support[slots] > 0])) <= 3
    shallow = grow(to_table(episodes), Limits(max_depth=1)).network.circuit
    assert (shallow.variable[shallow.kind == SUM] != NONE).all()


def test_x_means_and_rdc_find_clusters_and_independent_subsets():
    rng = np.random.default_rng(0)
    hidden = rng.integers(3, size=(2, 6000))
    frame = pd.DataFrame({name: hidden[index % 2] for index, name in enumerate("abcdef")})
    table = to_table(frame)

    def likelihood(**limits):
        return grow(table, Limits(**limits)).network.log_likelihood(frame).mean() / np.log(3)

    assert likelihood(max_depth=1) == pytest.approx(-6, abs=0.01)
    assert likelihood(max_depth=2, max_clusters=3) == pytest.approx(-2, abs=0.01)
    assert -6 < likelihood(max_depth=2, max_clusters=2) < -3
    assert likelihood(max_depth=2, max_clusters=3, max_tested_variables=1) == pytest.approx(
        -2, abs=0.01
    )
    assert likelihood(max_depth=2, max_clusters=3, max_tested_variables=3) < -2.5


def test_a_worse_network_does_not_replace_a_better_one(navigation):
    train, held_out = to_table(sp.collect(navigation, 100_000)).fold(0, 3, seed=0)
    fine, blurred, blind = (
        Trial.of(grow(train, limits).network, held_out)
        for limits in (Limits(), Limits(max_decision_groups=2), Limits(max_contexts=1))
    )
    # `blurred` has the same policy and loses by likelihood; `blind` loses by value.
    assert [judge(fine, other)[0] for other in (blurred, blind)] == [True, True]
    assert [judge(other, fine)[0] for other in (blurred, blind)] == [False, False]
    assert judge(fine, None)[1].value == pytest.approx(-4.049, abs=0.03)
    assert judge(blind, fine)[1].value < -4.5


def test_value_comes_before_likelihood():
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.integers(2, size=(4000, 3)), columns=list("hdx"))
        .eval("u = 1 * (h == d)")
        .eval("y = x")
    )
    table = to_table(frame, "h < d < x, y", "d", "u")
    wise, likely = (
        Trial.of(grow(table, each).network, table)
        for each in (Limits(max_depth=1), Limits(max_contexts=1))
    )
    assert likely.log_likelihood > wise.log_likelihood + 0.5
    assert (judge(wise, likely)[0], judge(likely, wise)[0]) == (True, False)


def test_the_returned_network_has_seen_every_row(episodes):
    model = sp.LearnSPMN(random_state=0).fit(episodes).model_
    first_decision = np.flatnonzero(model.circuit.kind == MAX)[-1]
    assert model.circuit.support[slice(*model.circuit.first[first_decision:][:2])].sum() == len(
        episodes
    )


def test_a_time_limit_leaves_a_usable_network(episodes):
    learner = sp.AnytimeSPMN(time_limit=0).fit(episodes)
    assert len(learner.iterations_) == 1
    assert learner.model_.is_valid()
    with pytest.raises(OutOfTimeError):
        grow(to_table(episodes), Limits(), Deadline(0))


def test_ctrl_c_leaves_the_best_so_far(episodes, monkeypatch):
    def interrupted(table, limits, *rest):
        if limits.max_depth == 3:
            raise KeyboardInterrupt
        return grow(table, limits, *rest)

    monkeypatch.setattr(series, "grow", interrupted)
    learner = sp.AnytimeSPMN(random_state=0).fit(episodes)
    assert (len(learner.iterations_), learner.best_index_) == (2, 1)


def test_a_clone_with_the_same_seed_learns_the_same(episodes):
    learner = sp.AnytimeSPMN(random_state=3, max_iterations=3)
    first, second = (
        each.fit(episodes).to_frame().drop(columns="seconds") for each in (learner, clone(learner))
    )
    assert len(first) == 3
    assert first.equals(second)


def test_episodes_that_end_early_with_masks_and_a_discount(ladder):
    model = sp.AnytimeSPMN(random_state=0).fit(sp.collect(ladder, 30_000)).model_
    found = sp.evaluate(model, ladder)
    assert found.exact == pytest.approx(sp.solve(ladder).value)
    assert (model.meu(), found.mean) == pytest.approx((found.exact, found.exact), abs=0.03)


def test_a_table_with_only_the_total_reward(navigation, episodes):
    frame = sp.wide_frame(episodes).assign(total=episodes.returns)
    model = (
        sp.LearnSPMN(episodes.order, [f"action@{t}" for t in range(5)], "total", random_state=0)
        .fit(frame)
        .model_
    )
    assert sp.evaluate(model, navigation, batches=1).exact == pytest.approx(-4.048967)
    assert model.meu() == pytest.approx(-4.049, abs=0.05)


def test_a_step_that_overruns_is_left_behind():
    release = threading.Event()
    step = Step(sp.LearnSPN().fit([[0], [1]]).model_, Limits(), 0.0, True, False)

    def steps(deadline):
        yield step
        release.wait(20)
        yield step

    found = list(iterate(steps, Stopping(time_limit=0.3), working_clock()))
    release.set()
    assert len(found) == 1
