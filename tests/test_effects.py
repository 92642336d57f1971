"""Policies from tables with measurements and confounding, against generators with a known truth."""

import dataclasses
import html

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import spmn_planning as sp

NAMES = ["x0", "x1", "x2", "x3"]


def cases(rows, seed=99):
    return pd.DataFrame(np.random.default_rng([seed, 1]).normal(size=(rows, 4)), columns=NAMES)


def log_of(effect, rows=2000, seed=0):
    """The sicker do worse, and are treated more often."""
    rng, frame = np.random.default_rng(seed), cases(rows, seed)
    severity = frame.sum(axis=1) / 2
    is_treated = rng.random(rows) < expit(severity)
    utility = rng.normal(is_treated * effect(frame) - 2 * severity)
    return frame.assign(d=np.where(is_treated, "treat", "wait"), u=utility)


def learned(log, **settings):
    order = [[each for each in log if each not in {"d", "u", "p"}], "d"]
    return sp.AnytimeSPMN(order, "d", "u", random_state=0, **settings).fit(log).model_


def slanted(frame):
    return frame.x0 - 0.7 * frame.x1


def stepped(frame):
    return np.where((frame.x0 > 0) & (frame.x1 < 0.5), 1.5, -1.5)


def worth(model, effect):
    fresh = cases(20_000)
    return np.mean((model.apply(fresh).d == "treat") * effect(fresh))


@pytest.fixture(scope="module")
def model():
    return learned(log_of(slanted))


@pytest.mark.parametrize("effect", [slanted, stepped, lambda frame: frame.x0 * frame.x1])
def test_the_policy_is_nearly_the_best(effect):
    best = np.maximum(effect(cases(20_000)), 0).mean()
    assert worth(learned(log_of(effect)), effect) > 0.9 * best


def test_a_treatment_that_helps_everyone_is_not_withheld():
    assert worth(learned(log_of(lambda _: 0.4)), lambda _: 1) > 0.95


def test_intervals_hold_and_no_gain_is_invented():
    found = [learned(log_of(lambda _: 0, 400, seed)).assessment for seed in range(30)]
    assert sum(each.low <= 0 <= each.high for each in found) >= 25
    assert sum(each.gain_low > 0 for each in found) <= 2


def test_known_propensities_undo_a_confounder_that_is_not_in_the_table():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=6000)
    chance = np.where(hidden > 0, 0.85, 0.15)
    is_treated = rng.random(6000) < chance
    log = cases(6000).assign(d=np.where(is_treated, "treat", "wait"))
    log = log.assign(u=0.5 * is_treated - hidden, p=np.where(is_treated, chance, 1 - chance))
    assert worth(learned(log), lambda _: 1) < 0.05
    model = learned(log, propensity="p")
    assert worth(model, lambda _: 1) > 0.95
    assert model.assessment.low < 0.5 < model.assessment.high
    with pytest.raises(sp.InputError, match="'p'"):
        learned(log.assign(p=1.5), propensity="p")


def test_every_interface_gives_the_same_choice(model, tmp_path):
    model.save(tmp_path / "model.spmn")
    loaded, fresh = sp.load(tmp_path / "model.spmn"), cases(40)
    assert loaded.assessment == model.assessment
    advised = loaded.apply(fresh)
    actions = sp.Agent(loaded).act(fresh.to_numpy())
    for case, (_, row), action in zip(
        fresh.to_dict("records"), advised.iterrows(), actions, strict=True
    ):
        answer = model.decide(case).to_frame()
        assert row.d == model.decide(case).choice == ["treat", "wait"][action]
        assert row["EU(d=treat)"] == pytest.approx(answer.expected_utility["treat"])


def test_the_network_is_a_distribution_whose_meu_is_earned(model):
    total = np.exp(model.log_likelihood(pd.DataFrame({name: [None] for name in [*NAMES, "d"]})))
    assert total == pytest.approx(1)
    assert list(model.sample(5).columns[:4]) == NAMES
    assert model.meu() == pytest.approx(worth(model, slanted), abs=0.15)


def test_a_case_that_is_partly_known(model):
    values = model.decide({"x0": 1.0}).values
    assert values["treat"] - values["wait"] == pytest.approx(1, abs=0.3)
    assert model.value_of_information("x0") == pytest.approx((2 * np.pi) ** -0.5, abs=0.1)
    assert model.value_of_information("x3") < 0.05


def test_an_update_changes_the_policy(model):
    updated = sp.update(model, log_of(lambda _: -3, 20_000, seed=1))
    assert updated.is_valid()
    assert worth(updated, lambda _: 1) < 0.05


def test_two_decisions_with_measurements():
    """A dear test pays only through what the second decision makes of it."""
    rng, rows = np.random.default_rng(0), 6000
    first, (tests, treats) = rng.normal(size=rows), rng.random((2, rows)) < 0.5
    need = rng.normal(size=rows)
    log = pd.DataFrame({"first": first, "test": tests, "result": need * tests, "treat": treats})
    log["u"] = rng.normal(3 * need * treats - tests * (1.2 + first), 0.3)
    order = "first < test < result < treat"
    model = sp.AnytimeSPMN(order, "test, treat", "u", random_state=0).fit(log).model_
    agent, first, need = sp.Agent(model), *rng.normal(size=(2, rows))
    tests = agent.act(first[:, None])
    treats = agent.act((need * tests)[:, None])
    earned = np.mean(3 * need * treats - tests * (1.2 + first))
    assert earned > 0.3
    assert model.assessment.low - 0.05 < earned < model.assessment.high + 0.05
    later = pd.DataFrame({"first": first, "test": tests == 1, "result": need * tests})[:200]
    assert model.apply(later).treat.tolist() == (treats[:200] == 1).tolist()


def test_a_dose_is_ordered():
    rng, frame = np.random.default_rng(0), cases(3000)
    dose = rng.uniform(0, 10, 3000).round(2)
    model = learned(frame.assign(d=dose, u=rng.normal(-((dose - 5 - frame.x0) ** 2) / 4)))
    fresh = cases(2000)
    assert np.abs(model.apply(fresh).d - 5 - fresh.x0).mean() < 0.4


def test_a_blank_can_drive_a_decision():
    rng = np.random.default_rng(0)
    is_blank, is_treated = rng.random((2, 600)) < 0.5
    lab = np.where(is_blank, np.nan, rng.normal(size=600))
    utility = rng.normal(is_treated * np.where(is_blank, 2, -2))
    model = learned(pd.DataFrame({"lab": lab, "d": np.where(is_treated, "t", "w"), "u": utility}))
    assert model.apply(pd.DataFrame({"lab": [np.nan, 0.3]})).d.tolist() == ["t", "w"]
    assert sp.Agent(model).act(np.array([[np.nan], [0.3]])).tolist() == [0, 1]
    assert "if lab is blank: d = t" in map(str, sp.rules(model))


def test_a_choice_is_not_advised_where_it_was_never_made():
    allergy, choice = ["no"] * 1000 + ["yes"] * 20, ["drug"] * 100 + ["rest"] * 920
    log = pd.DataFrame({"allergy": allergy, "d": choice})
    log["u"] = np.random.default_rng(0).normal(5 * (log.d == "drug"))
    model = learned(log)
    assert [model.decide({"allergy": each}).choice for each in ("no", "yes")] == ["drug", "rest"]
    always = sp.assess(None, log, order="allergy < d", decisions="d", utility="u", always="drug")
    assert always.coverage == pytest.approx(1000 / 1020)


def test_without_overlap_there_is_no_estimate():
    log = cases(1000).assign(d=lambda frame: np.where(frame.x0 > 1, "treat", "wait"))
    log["u"] = np.random.default_rng(0).normal(log.x0)
    found = sp.assess(None, log, order=[NAMES, "d"], decisions="d", utility="u", always="treat")
    assert found.value is None
    assert "hardly ever" in found.reason


def test_a_limit_on_the_rules():
    log = log_of(slanted)
    model = learned(log, max_rules=3)
    rules = sp.rules(model)
    assert len(rules) <= 3
    assert not any("score" in str(each) for each in rules)
    treated = sum(each.share for each in rules if each.choices == ("treat",))
    assert treated == pytest.approx((model.apply(log).d == "treat").mean(), abs=0.01)
    lost = worth(learned(log), slanted) - worth(model, slanted)
    assert 0 < lost < model.assessment.given_up.high


def test_a_budget_goes_to_those_who_gain_most(model):
    fresh = cases(5000)
    is_treated = model.apply(fresh, {"treat": 0.1}).d == "treat"
    assert is_treated.sum() == 500
    assert slanted(fresh)[is_treated].mean() > 0.95 * slanted(fresh).nlargest(500).mean()
    for budget, words in (({"treat": 2}, "share"), ({"tret": 0.1}, "tret")):
        with pytest.raises(sp.InputError, match=words):
            model.apply(fresh, budget)


def test_applying_keeps_every_cell(model):
    log = log_of(slanted, 50).assign(note="kept")
    before = log.copy()
    advised = model.apply(log)
    assert log.equals(before)
    assert advised["d (logged)"].equals(log.d)
    assert advised.drop(columns="d")[[*NAMES, "u", "note"]].equals(log.drop(columns="d"))
    with pytest.raises(sp.InputError, match="no column 'x1'"):
        model.apply(log.drop(columns="x1"))


def test_the_commands(spmn, model, tmp_path):
    log = log_of(slanted, 3000, seed=1)
    log.assign(mine=np.where(log.x0 > 0, "treat", "wait")).to_csv(tmp_path / "log.csv", index=False)
    model.save(saved := tmp_path / "model.spmn")
    out = tmp_path / "advice.csv"
    found = spmn(
        "apply", saved, tmp_path / "log.csv", "--out", out, "--budget", "treat=20%", "--json"
    )
    assert found == {"rows": 3000, "shares": {"treat": 0.2, "wait": 0.8}}
    assert (pd.read_csv(out).d == "treat").sum() == 600
    roles = "--order", "x0, x1, x2, x3 < d", "--decisions", "d", "--utility", "u"
    for policy, truth in (
        (("--model", saved), worth(model, slanted)),
        (("--always", "d=wait", *roles), 0),
        (("--column", "mine", *roles), (2 * np.pi) ** -0.5),
    ):
        own = spmn("assess", tmp_path / "log.csv", *policy, "--json")["assessment"]
        assert abs(own["value"] - truth) < 3 * own["stderr"] < 0.2


def test_the_page_keeps_text_as_text(spmn, tmp_path):
    name = "<script>x</script>"
    learned(log_of(slanted).rename(columns={"x0": name})).save(tmp_path / "model.spmn")
    for _ in range(2):
        spmn("show", tmp_path / "model.spmn", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert f"{html.escape(name)} (" in page
    assert page.count("<img") == 2


def test_a_score_that_does_not_fit_is_refused(model):
    (score,) = model.schema.scores
    arrays = [*score.arrays]
    arrays[4:6] = (0, 99, -1), (0.0,) * 4
    with pytest.raises(ValueError, match="does not fit"):
        dataclasses.replace(
            model.schema, scores=(dataclasses.replace(score, arrays=tuple(arrays)),)
        )
