import io
import itertools
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.circuit.arrays import LEAF, MAX, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.data.schema import Schema, Utility
from spmn_planning.data.variable import Variable

SKY, TAKE, RAIN = range(3)
SCHEMA = Schema(
    (
        Variable("sky", ("clear", "grey")),
        Variable("take", ("nothing", "umbrella"), is_decision=True),
        Variable("rain", (0, 1)),
    ),
    (Utility("comfort", 1),),
)


class Parts:
    """Builds a network node by node."""

    def __init__(self):
        self.builder = Builder()

    def node(self, kind, degree, **fields):
        return self.builder.define(self.builder.reserve(1), kind, degree, **fields)[0]

    def leaf(self, variable, chance):
        return self.node(LEAF, 2, variable=variable, weight=[1 - chance, chance])

    def product(self, *children):
        return self.node(PRODUCT, len(children), child=children)

    def sum(self, chance, first, second, **gate):
        return self.node(SUM, 2, child=[first, second], weight=[1 - chance, chance], **gate)

    def max(self, *children, values=(0, 0)):
        return self.node(MAX, 2, child=children, weight=values, variable=TAKE)

    def outcome(self, rain, comfort):
        return self.product(
            self.leaf(RAIN, rain), self.node(UTILITY, 1, variable=0, weight=comfort)
        )

    def weather(self, chance, dry, wet):
        return self.sum(chance, self.outcome(0, dry), self.outcome(1, wet))

    def choice(self, chance):
        values = (10 - 20 * chance, 6 - 2 * chance)
        return self.max(self.weather(chance, 10, -10), self.weather(chance, 6, 4), values=values)

    def sides(self):
        return [
            self.product(self.leaf(SKY, sky), self.choice(rain))
            for sky, rain in ((0, 0.1), (1, 0.6))
        ]

    def network(self, root):
        return sp.Network.of(self.builder.finish(root), SCHEMA)


@pytest.fixture
def umbrella():
    parts = Parts()
    return parts.network(parts.sum(0.25, *parts.sides(), variable=SKY))


def test_queries_match_a_calculation_by_hand(umbrella):
    assert umbrella.is_valid()
    assert umbrella.meu() == pytest.approx(0.75 * 8 + 0.25 * 4.8)
    assert umbrella.meu({"sky": "grey"}) == pytest.approx(4.8)
    assert umbrella.meu({"sky": "grey", "take": "nothing"}) == pytest.approx(-2)
    assert umbrella.meu({"rain": 1}) == pytest.approx(4)
    found = umbrella.decide({"sky": "grey"})
    assert (found.decision, found.choice) == ("take", "umbrella")
    assert found.values == pytest.approx({"nothing": -2, "umbrella": 4.8})
    assert umbrella.value_of_information("sky") == pytest.approx(0.75 * 8 + 0.25 * 4.8 - 5.55)
    assert umbrella.value_of_information("rain", {"sky": "grey"}) == pytest.approx(0.4 * 4)
    assert umbrella.probability({"rain": 1}) == pytest.approx(0.225)
    assert umbrella.distribution("take").tolist() == pytest.approx([0.75, 0.25])
    assert umbrella.decide().values == pytest.approx({"nothing": 5.5, "umbrella": 5.55})
    rows = pd.DataFrame({"sky": ["grey", None], "take": "nothing", "rain": [1, 1]})
    assert np.exp(umbrella.log_likelihood(rows)) == pytest.approx([0.25 * 0.6, 0.225])


def test_identical_sub_networks_are_stored_once(umbrella):
    # Four outcomes over two leaves and four utilities, four sums, and two of max, leaf and product.
    assert (umbrella.nodes, umbrella.edges) == (4 + 2 + 4 + 4 + 6 + 1, 8 + 8 + 4 + 4 + 2)


@pytest.mark.parametrize(
    ("build", "violation"),
    [
        (
            lambda p: p.product(
                p.leaf(SKY, 0.5), p.max(*[p.sum(0.5, p.outcome(0, 1), p.leaf(RAIN, 1))] * 2)
            ),
            "sum-complete",
        ),
        (lambda p: p.product(p.leaf(SKY, 0.5), p.leaf(RAIN, 0.5), p.choice(0.5)), "decomposable"),
        (
            lambda p: p.product(p.leaf(SKY, 0.5), p.max(p.outcome(0, 1), p.leaf(RAIN, 1))),
            "max-complete",
        ),
        (lambda p: p.product(p.leaf(SKY, 0.5), p.max(p.choice(0.1), p.choice(0.2))), "max-unique"),
        (lambda p: p.max(*[p.product(p.leaf(SKY, 0.5), p.outcome(0, 1))] * 2), "respect the order"),
        (lambda p: p.sum(0.5, *p.sides()), "clairvoyant"),
        (
            lambda p: p.product(
                p.leaf(SKY, 0.5), p.sum(0.5, p.choice(0), p.choice(1), variable=RAIN)
            ),
            "clairvoyant",
        ),
        (lambda p: p.sum(0.5, *p.sides()[::-1], variable=SKY), "gate disagrees"),
        (lambda p: p.choice(0.5), "every variable"),
        (lambda p: p.product(p.leaf(SKY, 1.5), p.choice(0.5)), "negative"),
    ],
)
def test_each_violation_is_found(build, violation):
    parts = Parts()
    assert violation in " ".join(parts.network(build(parts)).violations())


def test_a_learned_network_sums_to_one_for_any_decisions():
    rng = np.random.default_rng(0)
    a, d, e = rng.integers(3, size=600), *rng.integers(2, size=(2, 600))
    b = (a + d + (rng.random(600) < 0.2)) % 3
    frame = pd.DataFrame(
        {"a": a, "d": d, "b": b, "c": b == 1, "e": e, "f": e * b, "g": e * b > 0, "u": a * e + b}
    )
    names = list("adbcefg")
    everything = pd.DataFrame(
        itertools.product(*(frame[name].unique() for name in names)), columns=names
    )
    learner = sp.AnytimeSPMN(
        "a < d < b, c < e < f, g", "d, e", "u", random_state=0, schedule_steps=4
    )
    for step in learner.iter_fit(frame):
        everything["p"] = np.exp(step.model.log_likelihood(everything))
        assert everything.groupby(["d", "e"]).p.sum().to_numpy() == pytest.approx(1)
        assert everything.p.min() > 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ski": "grey"}, "Unknown variable 'ski'. Did you mean 'sky'"),
        ({"take": "umbrela"}, "Unknown value of take 'umbrela'. Did you mean 'umbrella'"),
        ({"rain": 1}, "rain comes after the decision take"),
        ({"take": "nothing"}, "Every decision is given"),
    ],
)
def test_bad_evidence(umbrella, given, message):
    with pytest.raises(sp.InputError, match=message):
        umbrella.decide(given)


def test_a_model_survives_its_file(umbrella, tmp_path):
    umbrella.save(tmp_path / "model.spmn")
    loaded = sp.load(tmp_path / "model.spmn")
    assert loaded.schema == SCHEMA
    assert all(map(np.array_equal, loaded.circuit, umbrella.circuit))


def test_a_failed_save_leaves_the_old_file(umbrella, tmp_path, monkeypatch):
    path = tmp_path / "model.spmn"
    path.write_text("precious")
    monkeypatch.setattr(np, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        umbrella.save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "precious")


def rewrite(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    if isinstance(content, np.ndarray):
        np.save(stream := io.BytesIO(), content)
        content = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in (members | {name: content}).items():
            archive.writestr(each, data)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("header.json", json.dumps({"format": "spmn-model", "version": 99}), "version 99"),
        ("header.json", "[]", "not an spmn-model file"),
        ("0/weight.npy", np.array([print], object), "allow_pickle=False"),
        ("0/child.npy", np.zeros(3, np.int32), "well-formed"),
    ],
)
def test_a_foreign_or_newer_file_is_refused(umbrella, tmp_path, name, content, message):
    umbrella.save(path := tmp_path / "model.spmn")
    rewrite(path, name, content)
    with pytest.raises(sp.InputError, match=message):
        sp.load(path)


def test_an_altered_array_is_refused_or_still_safe_to_query(umbrella, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        umbrella.save(path := tmp_path / "model.spmn")
        name = rng.choice(umbrella.circuit._fields)
        array = getattr(umbrella.circuit, name).copy()
        array[rng.integers(len(array))] = rng.choice([-7, -1, 0, 1, 2, 3, 19, 120])
        rewrite(path, f"0/{name}.npy", array[:, None] if name == "weight" else array)
        try:
            loaded = sp.load(path)
            assert np.isfinite(loaded.meu())
            assert len(loaded.sample(3)) == 3
        except sp.InputError:
            refused += 1
    assert refused > 50
