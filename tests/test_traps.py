"""The ways in which a decision learner goes silently wrong. All use the default settings."""

import itertools

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


def coins(rng, rows, names):
    return pd.DataFrame(rng.integers(2, size=(rows, len(names))), columns=list(names))


def learn(frame, order, decisions="d"):
    model = sp.AnytimeSPMN(order, decisions, "u", random_state=0).fit(frame).model_
    assert model.violations() == []
    return model


NOISE = [f"n{i}" for i in range(30)]


def test_a_hidden_coin_gives_no_clairvoyance(rng):
    frame = coins(rng, 10_000, "hd").eval("u = 1 * (h == d)")
    model = learn(frame, "d < h")
    assert model.meu() == pytest.approx(0.5, abs=0.02)
    assert model.meu({"d": 1, "h": 1}) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("rows", [60, 10_000])
def test_an_observed_coin_is_used_though_no_pair_shows_it(rng, rows):
    model = learn(coins(rng, rows, "hd").eval("u = 1 * (h == d)"), "h < d")
    assert model.meu() == pytest.approx(1, abs=0.01)
    assert [model.decide({"h": h}).choice for h in (0, 1)] == [0, 1]


def test_a_weak_effect_among_thirty_that_do_not_matter(rng):
    frame = coins(rng, 40_000, [*NOISE, "h", "d"])
    frame["u"] = 0.1 * (frame.h == frame.d) + rng.normal(size=len(frame))
    model = learn(frame, [[*NOISE, "h"], "d"])
    assert model.meu() == pytest.approx(0.1, abs=0.025)
    for _, row in frame.head(40).iterrows():
        assert model.decide(row.drop(["d", "u"]).to_dict()).choice == row.h


@pytest.mark.parametrize("persistent", [False, True])
def test_two_observations_that_matter_only_together(rng, persistent):
    frame = coins(rng, 6000, [*NOISE[:12], "a", "b", "d"])
    frame["u"] = (frame.a ^ frame.b ^ frame.d) + rng.normal(size=len(frame))
    order = [["a", *NOISE[:12], "b"], "d"]
    if persistent:
        # These make the likelihood split on the noise, which must not crowd out the policy.
        order.append([f"{name}_later" for name in NOISE[:12]])
        frame[order[-1]] = frame[NOISE[:12]]
    model = learn(frame, order)
    assert model.meu() == pytest.approx(1, abs=0.08)
    assert all(model.decide({"a": a, "b": b}).choice == 1 ^ a ^ b for a in (0, 1) for b in (0, 1))


def test_two_observations_and_two_decisions_together(rng):
    frame = coins(rng, 8000, [*NOISE[:6], *"abde"])
    frame["u"] = (frame.a ^ frame.b ^ frame.d ^ frame.e) + 0.5 * rng.normal(size=len(frame))
    model = learn(frame, [["a", *NOISE[:3]], "d", ["b", *NOISE[3:6]], "e"], "d, e")
    assert model.meu() == pytest.approx(1, abs=0.06)
    for a, d, b in itertools.product((0, 1), repeat=3):
        assert model.decide({"a": a, "d": d, "b": b}).choice == 1 ^ a ^ b ^ d


def test_three_observations_that_matter_only_together(rng):
    frame = coins(rng, 8000, [*NOISE[:3], *"abcd"])
    frame["u"] = frame.a ^ frame.b ^ frame.c ^ frame.d
    assert learn(frame, [["a", *NOISE[:3], "b", "c"], "d"]).meu() == pytest.approx(1)


def test_four_decisions_that_matter_only_together(rng):
    frame = coins(rng, 3000, "defg")
    frame["u"] = frame.d ^ frame.e ^ frame.f ^ frame.g
    assert learn(frame, "d < e < f < g", list("defg")).meu() == pytest.approx(1)


def test_an_early_observation_is_remembered(rng):
    frame = coins(rng, 5000, "hdxeyf").eval("u = 1 * (h == f)")
    model = learn(frame, "h < d < x < e < y < f", "d, e, f")
    assert model.meu() == pytest.approx(1)
    assert model.decide({"h": 1, "d": 0, "x": 0, "e": 1, "y": 0}).choice == 1


@pytest.mark.parametrize("habit", [0.8, 0.98])
def test_what_drove_the_logs_stays_conditioned_on(rng, habit):
    """Choice 0 was mostly made in the easy cases, yet choice 1 is better in all."""
    frame = coins(rng, 20_000, [*NOISE[:5], "hard"])
    frame["d"] = frame.hard ^ (rng.random(len(frame)) > habit)
    frame["u"] = -3 * frame.hard + 0.5 * frame.d + rng.normal(size=len(frame))
    assert frame.groupby("d").u.mean().idxmax() == 0
    model = learn(frame, [[*NOISE[:5], "hard"], "d"])
    assert [model.decide(given).choice for given in ({}, {"hard": 0}, {"hard": 1})] == [1, 1, 1]
    assert model.meu() == pytest.approx(-1, abs=0.12)


def test_ten_weak_confounders(rng):
    frame = coins(rng, 30_000, NOISE[:10])
    severity = frame.sum(axis=1) - 5
    frame["d"] = 1 * (rng.logistic(size=len(frame)) < 0.8 * severity)
    frame["u"] = -severity + 0.4 * frame.d + rng.normal(size=len(frame))
    model = learn(frame, [NOISE[:10], "d"])
    assert model.meu() == pytest.approx(0.4, abs=0.08)
    assert (
        np.mean(
            [model.decide(row).choice for row in frame[NOISE[:10]].head(100).to_dict("records")]
        )
        > 0.8
    )


def test_a_confounder_from_an_earlier_stage(rng):
    frame = coins(rng, 20_000, ["hard", "first", "x"])
    frame["d"] = frame.hard ^ (rng.random(len(frame)) > 0.9)
    frame["u"] = -3 * frame.hard + 0.5 * frame.d + rng.normal(size=len(frame))
    model = learn(frame, "hard < first < x < d", "first, d")
    assert [model.decide({"hard": hard, "first": 0, "x": 1}).choice for hard in (0, 1)] == [1, 1]


def test_noise_is_not_reported_as_utility(rng):
    frame = coins(rng, 2000, NOISE[:10])
    frame["d"], frame["e"] = rng.integers(8, size=(2, len(frame)))
    frame["u"] = rng.normal(size=len(frame))
    assert learn(frame, [NOISE[:5], "d", NOISE[5:10], "e"], "d, e").meu() == pytest.approx(
        0, abs=0.08
    )


def test_a_rare_state_is_told_apart_though_its_rows_are_spread_over_many_choices(rng):
    frame = pd.DataFrame({"spent": [0] * 30 + [1] * 12, "d": rng.permutation(42)})
    model = learn(frame.eval("u = 100 * (1 - spent)"), "spent < d")
    assert model.meu({"spent": 1}) == pytest.approx(0, abs=10)


def test_one_lucky_row_does_not_win(rng):
    frame = pd.DataFrame({"d": ["usual"] * 500 + ["poor"] * 500 + ["rare"]})
    frame["u"] = np.concatenate([rng.normal(1, 1, 500), rng.normal(0, 1, 500), [2.0]])
    model = learn(frame, "d")
    assert model.decide().choice == "usual"
    assert model.meu() == pytest.approx(1, abs=0.15)


def test_an_untried_choice_does_not_beat_negative_utilities(rng):
    frame = coins(rng, 3000, "x")
    frame["d"] = rng.integers(2, size=len(frame)) + frame.x
    frame["u"] = -5.0 - frame.d
    model = learn(frame, "x < d")
    found = model.decide({"x": 1})
    assert (found.choice, found.values) == (1, pytest.approx({0: None, 1: -6, 2: -7}))
    assert (found.stderr[0], found.rows[0]) == (None, 0)
    assert model.meu() == pytest.approx(-5 - frame.x.mean(), abs=0.01)


def test_a_measurement_can_drive_a_decision(rng):
    frame = coins(rng, 8000, "d").assign(temperature=rng.normal(38, 1, 8000))
    frame["u"] = 1.0 * (frame.d == (frame.temperature > 38.5))
    model = learn(frame, "temperature < d")
    assert [model.decide({"temperature": t}).choice for t in (35, 38.3, 38.7, 44)] == [0, 0, 1, 1]


def test_a_number_never_seen_counts_as_the_nearest(rng, caplog):
    frame = (
        coins(rng, 500, "d").assign(age=rng.choice([20, 40, 60], 500)).eval("u = d * (age - 50)")
    )
    model = learn(frame, "age < d")
    assert [model.decide({"age": age}).choice for age in (43, 71)] == [0, 1]
    assert "age was never 71 in the data. Using 60." in caplog.text


def test_the_policy_is_closed_loop():
    problem = sp.problem("game-of-life", horizon=4)
    model = sp.LearnSPMN(random_state=0).fit(sp.collect(problem, 60_000)).model_
    value = sp.exact_value(sp.NetworkPolicy(model, problem), problem)
    assert value > 16.3  # No fixed sequence of actions earns more than 16.232468.
    assert model.meu() == pytest.approx(value, abs=0.1)


def test_unseen_histories_get_a_legal_action_and_are_counted(navigation, navigation_model):
    problem = sp.problem("game-of-life")
    scant = sp.AnytimeSPMN(random_state=0).fit(sp.collect(problem, 100)).model_
    assert 0 < sp.evaluate(scant, problem, batches=1, runs=2000).fallback_rate < 1
    assert sp.evaluate(navigation_model, navigation, batches=1, runs=2000).fallback_rate == 0


def test_a_row_may_stand_alone():
    assert learn(pd.DataFrame({"x": [1], "d": ["go"], "u": [3.5]}), "x < d").meu() == 3.5
