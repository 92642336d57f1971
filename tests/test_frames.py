"""Any library's frame is matched by name, and a model file holds only what belongs in it."""

import dataclasses
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spmn_planning as sp
from spmn_planning.data.encoding import to_table

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.random(200) < 0.9, "b": RNG.random(200) < 0.2}).astype(int)
KINDS = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "records": lambda frame: frame.to_records(index=False),
}


@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
def test_every_way_in_matches_by_name(convert):
    learner, other = sp.LearnSPN(random_state=0).fit(convert(TABLE)), convert(TABLE[["b", "a"]])
    model = learner.model_
    assert model.schema.names == ["a", "b"]
    expected = model.log_likelihood(TABLE)
    assert model.log_likelihood(other) == pytest.approx(expected)
    assert learner.score_samples(other) == pytest.approx(expected)
    assert model.probability(other) == pytest.approx(np.exp(expected))
    assert model.most_probable(other).rows.equals(TABLE)
    assert model.impute(other).equals(TABLE[["b", "a"]])
    for updated in (sp.update(model, other), learner.partial_fit(other).model_):
        assert updated.probability({"a": 1}) == pytest.approx(TABLE.a.mean(), abs=0.02)
    classifier = sp.SPNClassifier(max_iterations=2, random_state=0).fit(convert(TABLE), TABLE.b)
    assert classifier.score(other, TABLE.b) == 1
    steps = TABLE.assign(episode=range(200), step=0, action=0, reward=1.0, terminated=True)
    assert sp.from_table(convert(steps)).observations[0].T.tolist() == TABLE.to_numpy().tolist()


def test_long_codes_beside_gaps_in_polars():
    labels = to_table(pl.DataFrame({"x": [2**60 + 1, 2**60 + 2, None]})).schema.variables[0].labels
    assert labels == (2**60 + 1, 2**60 + 2)


def test_an_index_level_may_be_a_variable():
    model = sp.LearnSPMN("a, b").fit(TABLE.set_index("a")).model_
    assert model.log_likelihood(TABLE.set_index("b")) == pytest.approx(model.log_likelihood(TABLE))


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_the_imputer_keeps_values_under_their_names(output):
    imputer = sp.SPNImputer(max_iterations=1).set_output(transform=output).fit(TABLE)
    filled = imputer.transform(pd.DataFrame({"b": [1, None], "a": [None, 0]}))
    assert [(name, list(filled[name])) for name in filled.columns] == [("a", [1, 0]), ("b", [1, 0])]
    for odd, message in ((TABLE[["a"]], "Unknown column 'b'"), (TABLE.assign(c=1), "unseen.*: c")):
        with pytest.raises(ValueError, match=message):
            imputer.transform(odd)


PEOPLE = TABLE.assign(
    name=[f"Someone {number}" for number in range(199)] + ["Someone 0"],
    customer_id=range(5000, 5200),
    card=[f"{number:06}" for number in range(200)],
    income=RNG.permutation(90_000)[:200],
)


def test_identifiers_stay_out_of_the_model_file(tmp_path, caplog):
    model = sp.LearnSPN().fit(PEOPLE).model_
    assert model.schema.names == ["a", "b", "income"]
    assert "only identify rows are left out: name, customer_id, card" in caplog.text
    model.save(tmp_path / "m")
    assert b"Someone" not in zipfile.ZipFile(tmp_path / "m").read("header.json")
    assert model.impute(PEOPLE.assign(a=None)).name.equals(PEOPLE.name)


def test_an_identifier_that_is_asked_for():
    assert to_table(PEOPLE, "name, a").schema.names == ["name", "a"]


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_classifier_drops_names_but_not_its_target():
    classifier = sp.SPNClassifier(max_iterations=1).fit(PEOPLE[["name", "a"]][:12], range(12))
    assert classifier.model_.schema.names == ["a", "(target 0)"]


def test_a_huge_utility_is_refused():
    with pytest.raises(sp.InputError, match=r"Row 1, column 'u': '1e\+150' is past the limit"):
        to_table(pd.DataFrame({"d": [0, 1], "u": [0, 1e150]}), "d", "d", "u")


def test_the_largest_numbers_give_a_model_that_loads(tmp_path):
    frame = TABLE.assign(x=np.linspace(1e307, 1.7e308, 200), u=TABLE.b * 1e100)
    sp.LearnSPMN("x < b", "b", "u").fit(frame).model_.save(tmp_path / "m")
    assert sp.load(tmp_path / "m").meu() == pytest.approx(1e100, rel=1e-3)


def test_a_model_that_would_not_load_replaces_nothing(tmp_path):
    model = sp.LearnSPN().fit(TABLE).model_
    model.save(path := tmp_path / "m")
    before, (bundle,) = path.read_bytes(), model.bundles
    for change in (
        {"bundles": (bundle._replace(weights=bundle.weights * np.nan),)},
        {"strengths": np.zeros(model.nodes)},
    ):
        with pytest.raises(sp.InputError, match="would not load"):
            dataclasses.replace(model, **change).save(path)
    assert path.read_bytes() == before
