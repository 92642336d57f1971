import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.circuit.arrays import LEAF, PRODUCT, SUM
from spmn_planning.circuit.builder import Builder
from spmn_planning.learning.online.matching import mix_online
from spmn_planning.learning.online.priors import unshared
from spmn_planning.learning.online.updating import learn_rows
from test_density import clusters


def shared_network():
    """A sum of two products, which share one leaf and, through two sums, two more."""
    builder = Builder()

    def node(kind, **fields):
        degree = len(fields.get("child", fields.get("weight")))
        return builder.define(builder.reserve(1), kind, degree, **fields)[0]

    common = node(LEAF, variable=0, weight=[0.2, 0.5, 0.3])
    leaves = [node(LEAF, variable=1, weight=[each, 1 - each]) for each in (0.1, 0.8)]
    sums = [node(SUM, child=leaves, weight=[each, 1 - each]) for each in (0.3, 0.9)]
    products = [node(PRODUCT, child=[common, each]) for each in sums]
    return builder.finish(node(SUM, child=products, weight=[0.6, 0.4]))


@pytest.mark.parametrize("row", [(2, 0), (0, 1), (-1, 0)])
def test_a_row_adds_its_expected_counts(row):
    circuit = shared_network()
    strengths = np.random.default_rng(0).uniform(1, 4, len(circuit.kind))

    def likelihood(weight):
        values = []
        for node, kind in enumerate(circuit.kind):
            slots = slice(*circuit.first[node : node + 2])
            below = [values[child] for child in circuit.child[slots] if child >= 0]
            code = row[circuit.variable[node]]
            if kind == LEAF:
                values.append(weight[slots][code] if code >= 0 else 1)
            else:
                values.append(np.prod(below) if kind == PRODUCT else weight[slots] @ below)
        return values[-1]

    # The likelihood is linear in each weight, so a slot's count is the share that is lost with it.
    owners, weight = circuit.owners(), circuit.weight.copy()
    without = np.array([likelihood(weight * (1 - each)) for each in np.eye(len(weight))])
    expected = weight * strengths[owners] + 1 - without / likelihood(weight)
    learn_rows(
        circuit, strengths, np.array([row], np.int16), np.zeros((1, 0)), np.ones(1, int), 1.0
    )
    is_free = circuit.kind[owners] != PRODUCT
    assert (circuit.weight * strengths[owners])[is_free] == pytest.approx(expected[is_free])


def test_matched_moments_are_those_of_the_exact_posterior():
    means, strengths = np.array([[0.2, 0.5, 0.3]]), np.array([2.5])
    likelihoods = np.array([[0.9, 0.1, 0.3]])
    drawn = np.random.default_rng(0).dirichlet(means[0] * strengths[0], 400_000)
    mix_online(likelihoods, np.zeros(1, int), means, strengths)
    squares = means * (means * strengths + 1) / (strengths + 1)
    posterior = drawn @ likelihoods[0]
    assert means[0] == pytest.approx(np.average(drawn, 0, posterior), abs=0.003)
    assert squares.sum() == pytest.approx(np.average(drawn**2, 0, posterior).sum(), abs=0.003)


def test_unsharing_changes_no_answer(navigation_model, navigation):
    copy = sp.Network.of(unshared(navigation_model.circuit), navigation_model.schema)
    episodes = sp.collect(navigation, 300, seed=1)
    assert copy.is_valid()
    assert copy.nodes > navigation_model.nodes
    assert copy.meu() == pytest.approx(navigation_model.meu())
    assert copy.log_likelihood(episodes) == pytest.approx(navigation_model.log_likelihood(episodes))


@pytest.mark.parametrize("method", ["anytime", "unbounded", "svd"])
def test_one_pass_from_random_weights(method):
    (train, _), (test, truth) = clusters(6000, 1), clusters(3000, 2)
    model = sp.AnytimeSPN(method=method, max_iterations=2, random_state=0).fit(train).model_
    blank = sp.with_random_weights(model)
    again = sp.update(blank, train)
    batch, start, online = (each.log_likelihood(test).mean() for each in (model, blank, again))
    assert again.is_valid()
    assert batch == pytest.approx(truth, rel=0.06)
    assert start < batch - 3
    assert 1.03 * batch < online < truth + 0.05


@pytest.mark.parametrize("forgetting", [0, 0.01])
@pytest.mark.parametrize("method", ["density", "batch", "recurrent"])
def test_two_sittings_equal_one_stream(method, forgetting, navigation, tmp_path, spmn, monkeypatch):
    first, later = sp.collect(navigation, 2000), sp.collect(navigation, 600, seed=1)
    learners = {"density": sp.AnytimeSPN(max_iterations=3), "batch": sp.LearnSPMN()}
    if method == "density":
        first, later = (pd.DataFrame(clusters(600, seed)[0]).add_prefix("x") for seed in (1, 2))
        later.to_csv(data := tmp_path / "later.csv.gz", index=False)
    else:
        later.save(data := tmp_path / "later.parquet")
    model = learners.get(method, sp.RecurrentSPMN()).set_params(random_state=0).fit(first).model_
    once = sp.update(model, later, forgetting)

    monkeypatch.setattr("spmn_planning.data.readers.PART_ROWS", 250)
    parts = list(sp.data.readers.read_parts(data))
    assert len(parts) > 2
    model.save(path := tmp_path / "model.spmn")
    spmn("update", path, data, "--forgetting", forgetting, "--out", tmp_path / "streamed.spmn")
    for part in parts:
        sp.update(sp.load(path), part, forgetting).save(path)
    for other in map(sp.load, (path, tmp_path / "streamed.spmn")):
        assert other.log_likelihood(first) == pytest.approx(once.log_likelihood(first), rel=1e-7)
        assert other.meu() == pytest.approx(once.meu(), rel=1e-6)
    assert once.log_likelihood(later).sum() > model.log_likelihood(later).sum()


def test_a_policy_follows_its_utilities():
    def log(seed, best):
        x, d = np.random.default_rng(seed).integers(2, size=(2, 2000))
        return pd.DataFrame({"x": x, "d": d, "u": np.where(x, d == best, 1 - d) * 1.0})

    learner = sp.AnytimeSPMN("x < d", "d", "u", random_state=0).partial_fit(log(0, 1))
    old = learner.model_
    assert learner.partial_fit(log(1, 0)).model_.decide({"x": 1}).values == pytest.approx(
        {0: 0.5, 1: 0.5}, abs=0.05
    )
    learner.partial_fit(log(2, 0), forgetting=0.01)
    for x in (0, 1):
        assert learner.model_.decide({"x": x}).values == pytest.approx({0: 1, 1: 0}, abs=0.01)
    assert old.decide({"x": 1}).choice == 1


def test_a_templates_reward_follows_too():
    def log(seed, price):
        x, action = np.random.default_rng(seed).integers(2, size=(2, 3000))
        columns = {"x": x, "action": action, "reward": x + price * action, "terminated": False}
        return pd.DataFrame(
            {"episode": np.arange(3000) // 5, "step": np.arange(3000) % 5} | columns
        )

    learner = sp.RecurrentSPMN(random_state=0).partial_fit(log(0, 2))
    assert learner.model_.decide({"x": 0}).choice == 1
    learner.partial_fit(log(1, -3), forgetting=0.05)
    assert learner.model_.decide({"x": 1, "step": 4}).values == pytest.approx(
        {0: 1, 1: -2}, abs=1e-3
    )


def test_a_failed_update_leaves_the_model(navigation_model, tmp_path, spmn):
    navigation_model.save(path := tmp_path / "model.spmn")
    before = path.read_bytes()
    (data := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    assert "Unknown column" in spmn("update", path, data, status=2)
    assert "Forgetting must be" in spmn("update", path, data, "--forgetting", 1, status=2)
    assert path.read_bytes() == before


def test_choices_that_were_never_tried_are_learned_apart():
    def log(choices):
        x, d = np.tile([0, 1], 300), np.repeat(choices, 600 // len(choices))
        return pd.DataFrame({"x": x, "d": d, "u": d * (2 * x - 1.0)})

    first = log([0, 1, 2]).query("x == 0 or d == 0")
    model = sp.update(
        sp.LearnSPMN("x < d", "d", "u", random_state=0).fit(first).model_, log([1, 2])
    )
    assert model.decide({"x": 1}).values == pytest.approx({0: 0, 1: 1, 2: 2}, abs=0.05)
