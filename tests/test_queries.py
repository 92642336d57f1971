"""Every query against enumeration, with joint probabilities from a naive reading of the circuit."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.circuit.arrays import BRANCH, LEAF, PRODUCT


def naive_probability(circuit, row):
    @functools.cache
    def value(node):
        slots = range(circuit.first[node], circuit.first[node + 1])
        if circuit.kind[node] in (LEAF, BRANCH):
            slot = slots[row[circuit.variable[node]]]
            below = value(circuit.child[slot]) if circuit.kind[node] == BRANCH else 1
            return circuit.weight[slot] * below
        terms = [circuit.weight[slot] * value(circuit.child[slot]) for slot in slots]
        return np.prod(terms) if circuit.kind[node] == PRODUCT else sum(terms)

    return value(len(circuit.kind) - 1)


@pytest.fixture(scope="module", params=["anytime", "unbounded"])
def world(request):
    rng, rows = np.random.default_rng(0), 1500
    hidden, noise = rng.integers(3, size=rows), rng.random((4, rows))
    a = np.where(noise[0] < 0.8, hidden, 0)
    b = (noise[1] < 0.15) ^ (hidden == 1)
    frame = pd.DataFrame(
        {
            "a": np.array(["low", "mid", "top"])[a],
            "b": b,
            "c": np.array([0, 5, 20])[(a + b + (noise[2] < 0.2)) % 3],
            "d": 1 * (b ^ (a == 2) ^ (noise[3] < 0.1)),
        }
    )
    model = sp.AnytimeSPN(method=request.param, max_iterations=8, random_state=0).fit(frame).model_
    labels = [each.labels for each in model.schema.variables]
    joint = pd.DataFrame(itertools.product(*labels), columns=frame.columns)
    codes = itertools.product(*map(range, model.schema.sizes))
    return model, joint, np.array([naive_probability(model.circuit, row) for row in codes])


def cases(joint):
    """Every pattern of gaps, each with the rows of the joint table that agree with it."""
    rng = np.random.default_rng(1)
    for kept in itertools.product([False, True], repeat=joint.shape[1]):
        given = joint.loc[rng.integers(len(joint)), list(kept)].to_dict()
        yield given, (joint[list(given)] == pd.Series(given)).all(axis=1).to_numpy()


def test_it_is_one_valid_network_that_sums_to_one(world):
    model, joint, p = world
    flat = sp.Network.of(model.circuit, model.schema)
    assert (flat.violations(), flat.nodes, flat.edges) == ([], model.nodes, model.edges)
    assert p.sum() == pytest.approx(1, abs=1e-12)
    for network in (model, flat):
        assert np.exp(network.log_likelihood(joint)) == pytest.approx(p, rel=1e-10)


def test_marginals_conditionals_and_expectations(world):
    model, joint, p = world
    table, masks = zip(*cases(joint), strict=True)
    table, weights = pd.DataFrame(table), np.array(masks) * p
    assert np.exp(model.log_likelihood(table)) == pytest.approx(weights.sum(axis=1))
    weights /= weights.sum(axis=1, keepdims=True)
    for name in joint:
        found = model.distribution(name, table)
        for label in found:
            assert found[label].to_numpy() == pytest.approx(weights @ (joint[name] == label))
    assert model.expectation("c", table) == pytest.approx(weights @ joint.c)
    event = (joint.a == "mid") & (joint.d == 1)
    assert model.probability({"a": "mid", "d": 1}, table) == pytest.approx(weights @ event)


def test_samples_follow_the_conditional(world):
    model, joint, p = world
    for given, agrees in cases(joint):
        counts = model.sample(20_000, given, seed=0).value_counts()
        shares = counts.reindex(pd.MultiIndex.from_frame(joint), fill_value=0) / 20_000
        assert shares[agrees].sum() == pytest.approx(1)
        assert shares.to_numpy() == pytest.approx(agrees * p / p[agrees].sum(), abs=0.015)


@pytest.mark.parametrize("enumerated", [1024, 1])
def test_most_probable_completions(world, enumerated, monkeypatch):
    monkeypatch.setattr("spmn_planning.circuit.queries.MOST_ENUMERATED", enumerated)
    model, joint, p = world
    for given, agrees in cases(joint):
        found = model.most_probable(given)
        assert found.is_exact[0] == (enumerated > 1 or len(given) == 4)
        assert all(found.rows[name][0] == value for name, value in given.items())
        chance = np.exp(model.log_likelihood(found.rows)[0])
        assert chance >= p[agrees].max() * (1 - 1e-9 if found.is_exact[0] else 0.7)


def test_imputation_changes_only_the_empty_cells(world):
    model, joint, _ = world
    gapped = joint.assign(note="mine", a=joint.a.mask(joint.d == 1)).replace({"c": {20: 21}})
    filled = model.impute(gapped)
    assert filled.drop(columns="a").equals(gapped.drop(columns="a"))
    assert filled.a.tolist() == model.distribution("a", gapped).idxmax(axis=1).tolist()


def test_the_unseen_gets_a_notice_and_a_sound_answer(world, caplog):
    model = world[0]
    assert model.distribution("d", {"a": "lo"}).equals(model.distribution("d"))
    assert "Did you mean 'low'" in caplog.text
    assert model.distribution("d", {"c": 19}).equals(model.distribution("d", {"c": 20}))
    assert "c was never 19" in caplog.text
    with pytest.raises(sp.InputError, match="Unknown value of a 'lo'"):
        model.probability({"a": "lo"})
    with pytest.raises(sp.InputError, match="no expectation"):
        model.expectation("a")


def test_a_mixture_survives_its_file(world, tmp_path):
    model, joint, p = world
    model.save(tmp_path / "m.spmn")
    assert np.exp(sp.load(tmp_path / "m.spmn").log_likelihood(joint)) == pytest.approx(p)


def test_the_commands(world, tmp_path, spmn):
    model, joint, p = world
    model.save(path := tmp_path / "m.spmn")
    found = spmn("query", path, "c", "--given", "b=true", "--json")
    assert found["expectation"] == pytest.approx(np.average(joint.c, weights=p * joint.b))
    spmn("sample", path, "--rows", 50, "--given", "a=top", "--out", tmp_path / "s.csv")
    assert pd.read_csv(tmp_path / "s.csv").a.tolist() == ["top"] * 50
    joint.assign(d=None, note="=1+1").to_csv(tmp_path / "g.csv", index=False)
    spmn("impute", path, tmp_path / "g.csv", "--out", tmp_path / "f.csv")
    filled = pd.read_csv(tmp_path / "f.csv")
    assert (set(filled.d), set(filled.note)) == ({0, 1}, {"'=1+1"})
    assert "├─ [0." in spmn("show", path)


def test_a_filled_file_with_decimal_commas_reads_back(tmp_path, spmn):
    heat = np.random.default_rng(0).normal(38, 1, 300).round(2)
    frame = pd.DataFrame({"heat": heat, "hot": heat > 38}).mask(np.eye(300, 2, dtype=bool))
    frame.to_csv(data := tmp_path / "log.csv", sep=";", decimal=",", index=False)
    spmn("learn", data, "--max-nodes", 30, "--out", tmp_path / "m")
    spmn("impute", tmp_path / "m", data, "--out", tmp_path / "filled.csv")
    filled = pd.read_csv(tmp_path / "filled.csv").heat
    assert (filled[1:] == heat[1:]).all()
    assert (filled[0] > 38) == (heat[0] > 38)
