import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_moons, make_multilabel_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import spmn_planning as sp
from spmn_planning.circuit.arrays import SUM


def clusters(rows, seed):
    """Rows from a mixture of six products, and their true mean log-likelihood."""
    chances = np.random.default_rng(0).beta(0.5, 0.5, (6, 20)).clip(0.02, 0.98)
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 20)) < chances[rng.integers(6, size=rows)]
    return x * 1, np.log(
        np.where(x[:, None], chances, 1 - chances).prod(axis=2).mean(axis=1)
    ).mean()


def chain(rows, seed):
    """Each column follows from the two before it."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=(rows, 30))
    for column in range(2, 30):
        x[:, column] = (x[:, column - 1] & ~x[:, column - 2] & 1) ^ (rng.random(rows) < 0.15)
    return x, -2 * np.log(2) - 28 * stats.bernoulli.entropy(0.15)


@pytest.mark.parametrize("source", [clusters, chain])
def test_the_default_comes_close_to_the_truth_and_beats_the_baselines(source):
    (train, _), (test, truth) = source(4000, 1), source(8000, 2)
    learner = sp.AnytimeSPN(random_state=0, max_iterations=12)
    assert all(step.model.is_valid() for step in learner.iter_fit(train))
    assert learner.score(test) == pytest.approx(truth, abs=0.15)
    assert learner.to_frame().log_likelihood.is_monotonic_increasing
    assert learner.score(test) > sp.LearnSPN(random_state=0).fit(train).score(test)


def test_the_published_recipe():
    train, _ = clusters(2000, 1)
    learner = sp.AnytimeSPN(method="paper", random_state=0).fit(train)
    profile = learner.to_frame()
    assert profile.max_clusters[:3].tolist() == [2, 3, 4]
    assert profile.max_tested_variables[:17].tolist() == [*range(5, 21), 20]
    for step in learner.iterations_:
        circuit = step.model.circuit
        assert step.model.is_valid()
        assert circuit.kind[-1] == SUM
        assert np.diff(circuit.first)[circuit.kind == SUM].max() <= step.limits.max_clusters
    upper = sp.AnytimeSPN(method="unbounded", random_state=0).fit(train)
    assert profile.log_likelihood.iloc[-1] == pytest.approx(upper.iterations_[0].log_likelihood)
    assert profile.log_likelihood.iloc[-1] > profile.log_likelihood[0] + 0.3


def test_published_leaves_are_laplace_smoothed():
    rows = pd.DataFrame({"x": list("aaab")})
    model = sp.LearnSPN().fit(rows, valid=rows).model_
    assert model.distribution("x").tolist() == pytest.approx([4 / 6, 2 / 6])


@pytest.mark.parametrize("method", ["anytime", "unbounded"])
def test_gaps_that_depend_on_other_cells_do_not_bias_the_model(method):
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=8000)
    b = np.where(rng.random(8000) < 0.9, a, 1 - a)
    frame = pd.DataFrame({"a": a, "b": b}).mask(np.c_[a < 0, rng.random(8000) < 0.8 * a])
    assert frame.b.mean() < 0.3
    model = sp.AnytimeSPN(method=method, random_state=0).fit(frame).model_
    assert model.probability({"b": 1}) == pytest.approx(0.5, abs=0.03)


def test_a_large_table_is_learned_from_samples(monkeypatch):
    monkeypatch.setattr("spmn_planning.learning.mixtures.members._BATCH_ROWS", 500)
    (train, _), (test, truth) = clusters(20_000, 1), clusters(8000, 2)
    learner = sp.AnytimeSPN(random_state=0, max_iterations=4).fit(train)
    assert learner.score(test) == pytest.approx(truth, abs=0.15)


def test_a_node_budget():
    train, _ = clusters(2000, 1)
    small, large = (sp.AnytimeSPN(max_nodes=n, random_state=0).fit(train) for n in (70, 300))
    assert small.to_frame().nodes.max() <= 70 < large.to_frame().nodes.max() <= 300
    assert (
        large.score(train)
        > small.score(train)
        > sp.AnytimeSPN(time_limit=0).fit(train).score(train)
    )
    with pytest.raises(sp.InputError, match="21 nodes, more than the budget of 20"):
        sp.AnytimeSPN(max_nodes=20).fit(train)


def test_every_kind_of_column():
    rng, rows = np.random.default_rng(0), 600
    size = rng.choice([1, 10, 250], rows)
    frame = pd.DataFrame(
        {
            "size": size * 1.0,
            "big": size > 10,
            "code": np.where(size == 1, "007", "042"),
            "weight": size + rng.normal(0, 0.3, rows),
            "constant": "same",
            "empty": np.nan,
        }
    )
    model = sp.AnytimeSPN(random_state=0, max_iterations=6).fit(frame).model_
    found = model.most_probable({"weight": 249.9}).rows.iloc[0].to_dict()
    assert repr(found) == repr(
        {
            "size": 250,
            "big": True,
            "code": "042",
            "weight": 249.9,
            "constant": "same",
            "empty": None,
        }
    )
    assert model.expectation("weight") == pytest.approx(frame.weight.mean(), rel=0.03)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        sp.AnytimeSPN(max_iterations=3),
        sp.AnytimeSPMN(max_iterations=2),
        sp.LearnSPN(),
        sp.LearnSPMN(),
        sp.SPNClassifier(max_iterations=4),
        sp.SPNImputer(max_iterations=2),
    ],
    ids=lambda each: type(each).__name__,
)
def test_scikit_learns_checks(estimator):
    assert len(check_estimator(estimator)) > 30


def test_a_pipeline_in_a_grid_search():
    x, y = make_moons(600, noise=0.15, random_state=0)
    x[::10, 0] = np.nan
    pipeline = make_pipeline(sp.SPNImputer(max_iterations=2), sp.SPNClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"spnclassifier__max_iterations": [1, 6]}, cv=2)
    search.fit(x, np.array(["upper", "lower"])[y])
    assert search.best_params_ == {"spnclassifier__max_iterations": 6}
    assert search.best_score_ > 0.9


def test_several_labels():
    x, y = make_multilabel_classification(900, 10, n_classes=3, length=200, random_state=0)
    classifier = sp.SPNClassifier(max_iterations=6, random_state=0).fit(x[:600], y[:600])
    assert classifier.predict_proba(x[600:]).shape == (300, 3)
    assert (classifier.predict(x[600:]) == y[600:]).mean() > 0.85
