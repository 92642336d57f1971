import csv
import itertools
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


def learn(frame, order, decisions="d", utility="u", **settings):
    return sp.AnytimeSPMN(order, decisions, utility, random_state=0, **settings).fit(frame).model_


def holds(condition, case):
    name, word, values = condition.replace("is not", "isn't").split(" ", 2)
    return (str(case[name]) in values.split(" or ")) != (word == "isn't")


@pytest.mark.parametrize("seed", range(3))
def test_the_rules_are_the_policy(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d, e = rng.integers([[4], [2], [3], [2], [3]], size=(5, 6000))
    worth = rng.normal(size=(4, 2, 3))[a, d, e] + rng.normal(size=(2, 3, 3))[b, c, e]
    frame = pd.DataFrame({"a": a, "b": b, "d": d, "c": c, "e": e, "u": worth})
    model = learn(frame, "a, b < d < c < e", "d, e")
    rules, checked = sp.rules(model, most=100), 0
    for values in itertools.product(range(4), range(2), range(2), range(3)):
        case = dict(zip("abdc", values, strict=True))
        for decision, known in (("d", "ab"), ("e", "abdc")):
            choice = model.decide({name: case[name] for name in known}).choice
            for rule in rules:
                if rule.decision == decision and all(holds(each, case) for each in rule.conditions):
                    assert choice in rule.choices
                    checked += 1
    assert checked > 48
    assert sum(rule.share for rule in rules) == pytest.approx(2)


def test_a_threshold_in_the_tail_is_found_exactly():
    rng = np.random.default_rng(0)
    heat, d = rng.normal(36.5, 0.8, 40_000).round(2), rng.choice([False, True], 40_000)
    frame = pd.DataFrame({"heat": heat, "d": d, "u": d * np.where(heat > 38.5, 5, -1)})
    assert sorted(map(str, sp.rules(learn(frame, "heat < d", max_iterations=3)))) == [
        "if heat <= 38.5: d = False",
        "if heat > 38.5: d = True",
    ]


def market(seed, rows=3000):
    """The logged choice follows the forecast, and the weather comes after it."""
    rng = np.random.default_rng(seed)
    forecast = rng.integers(2, size=rows)
    d = np.where(rng.random(rows) < 0.75, 1 - forecast, forecast)
    rain = np.where(rng.random(rows) < 0.8, forecast, 1 - forecast)
    u = 10 * (d == rain) + 5 * forecast
    return pd.DataFrame({"forecast": forecast, "d": d, "rain": rain, "wet": rain > d, "u": u})


def test_uncertainties_match_the_scatter_over_fresh_data():
    scores = []
    for seed in range(40):
        frame = market(seed, 600)
        model = sp.LearnSPMN("forecast < d", "d", "u", random_state=0).fit(frame).model_
        found, held_out = model.decide({"forecast": 1}), model.assessment
        assert found.rows == frame.d[frame.forecast == 1].value_counts().to_dict()
        scores.append(
            [
                (found.values[1] - 13) / found.stderr[1],
                (held_out.value - 10.5) / held_out.stderr,
                (held_out.logged - 6) / held_out.logged_stderr,
            ]
        )
    assert np.mean(scores, axis=0) == pytest.approx([0, 0, 0], abs=0.6)
    assert np.std(scores, axis=0) == pytest.approx([1, 1, 1], abs=0.35)


def test_the_value_of_information(caplog):
    model = learn(market(0, 20_000), "forecast < d < rain, wet")
    assert model.value_of_information("forecast") == pytest.approx(3, abs=0.2)
    assert model.value_of_information("rain", {"forecast": 1}) == pytest.approx(2, abs=0.2)
    assert model.value_of_information("forecast", {"forecast": 1}) == 0
    with pytest.raises(sp.InputError, match="wet depends on the choice of d"):
        model.value_of_information("wet")
    assert model.decide({"forecast": "fog"}).values == pytest.approx({0: 7.5, 1: 7.5}, abs=0.2)
    assert "summed out: forecast" in caplog.text


def test_empty_cells_in_a_log(caplog):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(3000, 6)), columns=list("hwxyzd"))
    frame["u"] = 1 * (frame.h == frame.d)
    frame = frame.mask(rng.random(frame.shape) < [0.3] * 5 + [0, 0])
    frame.loc[[7, 11], "u"] = None
    model = learn(frame, "h, w, x, y, z < d")
    assert sorted(map(str, sp.rules(model))) == ["if h = 0: d = 0", "if h = 1: d = 1"]
    assert model.meu() == pytest.approx(1, abs=0.02)
    assert "2 are left out: row 7, 11" in caplog.text


def test_the_commands_keep_a_users_text_as_text(tmp_path, spmn):
    label = "<b>$\\x$</b>"
    frame = market(0).replace({"d": {0: label, 1: "[red]"}})
    frame.assign(fee=100).to_excel(data := tmp_path / "log.xlsx", index=False)
    model, drawing = tmp_path / "m.spmn", tmp_path / "m.svg"
    roles = [
        "--order",
        "forecast < d < rain",
        "--decisions",
        "d",
        "--utility",
        "u",
        "--cost",
        "fee",
    ]
    found = spmn("learn", data, *roles, "--out", model, "--drawing", drawing, "--json")
    assert (found["meu"], found["assessment"]["logged"]) == pytest.approx((-89.5, -94), abs=0.6)
    texts = list(ElementTree.parse(drawing).getroot().itertext())
    assert label in texts
    assert sum(text.startswith("iteration") for text in texts) == 3
    shown = spmn("show", model)
    assert f"if forecast = 0: d = {label}" in shown
    assert "assumes" in shown
    assert len(spmn("show", model, "--out", tmp_path / "m.png", "--json")["rules"]) == 2
    decided = spmn("decide", model, "--given", "forecast=1", "--observe", "rain", "--json")
    assert (decided["choice"], sum(decided["rows"].values())) == ("[red]", frame.forecast.sum())
    assert decided["value_of_information"]["rain"] == pytest.approx(2, abs=0.4)
    assert "must end in" in spmn("show", model, "--out", tmp_path / "m.txt", status=2)


def test_a_context_that_is_all_but_ruled_out_adds_no_rows(navigation_model):
    found = navigation_model.decide({"action@0": "move-west", "robot-at___x1__y1@1": 1})
    assert list(found.rows.values()) == pytest.approx([30_000 / 16] * 4, rel=0.1)


def test_formulas_quotes_and_terminal_codes_stay_text(tmp_path, spmn):
    name, labels = "=NOW()", ["=1+1", '@say "a,b"', "+x", "-"]
    model, drawn = tmp_path / "m.spmn", tmp_path / "drawn.csv"
    sp.LearnSPN().fit(pd.DataFrame({name: labels * 20, "n": -1.5})).model_.save(model)
    spmn("sample", model, "--rows", 60, "--out", drawn)
    header, *rows = csv.reader(drawn.read_text().splitlines())
    assert header == ["'=NOW()", "n"]
    assert {*map(tuple, rows)} == {(each if each == "-" else f"'{each}", "-1.5") for each in labels}
    assert spmn("score", model, drawn, "--json")["log_likelihood"] == pytest.approx(
        np.log(1 / 4), abs=0.02
    )
    sp.LearnSPN().fit(pd.DataFrame({name: ["\x1b[2J", "x"]})).model_.save(model)
    for printed in (spmn("query", model, name), spmn("query", model, "\x1b[2J", status=2)):
        assert "\\x1b[2J" in printed
        assert "\x1b" not in printed
