"""An update counts every row alike, and its standard errors follow the rows."""

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


def gamble(rows, seed):
    rng = np.random.default_rng(seed)
    goes, is_good, extra = rng.integers(2, size=(3, rows))
    utility = np.where(goes, 22 * is_good - 12, 0) + extra
    return pd.DataFrame({"d": np.where(goes, "go", "stay"), "y": is_good, "z": extra, "u": utility})


def orders(frame):
    ascending = frame.sort_values(list(frame))
    return frame, ascending, ascending[::-1]


@pytest.mark.parametrize("seed", range(3))
def test_a_choice_is_worth_its_mean_in_any_order(seed):
    first, more = gamble(200, seed), gamble(1000, seed + 10)
    model = sp.AnytimeSPMN("d < y, z", "d", "u", random_state=0).fit(first).model_
    pooled = pd.concat([first, more]).groupby("d").u
    found = [sp.update(model, rows).decide() for rows in orders(more)]
    for each in found:
        assert each.values == pytest.approx(found[0].values, abs=0.02)
        assert each.stderr == pytest.approx(found[0].stderr)
        assert each.values["go"] == pytest.approx(pooled.mean()["go"], abs=0.25)
        assert each.stderr["go"] == pytest.approx(pooled.sem()["go"], rel=0.05)


@pytest.mark.parametrize("method", ["anytime", "batch", "svd"])
def test_a_density_model_hardly_minds_the_order(method):
    rng = np.random.default_rng(0)
    chances = rng.choice([0.15, 0.85], (3, 8))[rng.integers(3, size=6300)]
    rows = pd.DataFrame(1 * (rng.random(chances.shape) < chances)).add_prefix("x")
    first, more, test = rows[:300], rows[300:3300], rows[3300:]
    model = sp.AnytimeSPN(method=method, max_iterations=3, random_state=0).fit(first).model_
    updated = [sp.update(model, each) for each in orders(more)]
    scores = [each.log_likelihood(test).mean() for each in updated]
    assert scores == pytest.approx([scores[0]] * 3, rel=0.01)
    assert min(scores) > model.log_likelihood(test).mean()
    for each in updated:
        assert each.probability({"x0": 1}) == pytest.approx(rows.x0[:3300].mean(), abs=0.005)


def test_errors_take_in_the_noise_of_new_rows_in_any_number_of_sittings():
    steady = pd.DataFrame({"d": ["a", "b"] * 20, "gain": [0, 1] * 20, "cost": 0})
    noise, common = np.random.default_rng(0).normal(0, [[40], [400]], (2, 40))
    noisy = steady.assign(gain=noise + common, cost=common)
    model = sp.LearnSPMN("d", "d", "gain", cost="cost").fit(steady).model_
    both = pd.concat([steady, noisy])
    found = sp.update(model, noisy).decide().stderr
    assert found == pytest.approx((both.gain - both.cost).groupby(both.d).sem().to_dict(), rel=0.05)
    assert sp.update(sp.update(model, noisy[:7]), noisy[7:]).decide().stderr == pytest.approx(found)


@pytest.mark.parametrize(("spread", "noise"), [(0, 30), (30, 0)])
def test_an_early_choice_takes_in_the_noise_of_what_follows(spread, noise):
    def log(rows, seed, spread=0, noise=0):
        rng = np.random.default_rng(seed)
        first, x, second = rng.integers(2, size=(3, rows))
        utility = 20 * (x == second) + spread * x + noise * rng.normal(size=rows)
        return pd.DataFrame({"first": first, "x": x, "second": second, "u": utility})

    learner = sp.LearnSPMN("first < x < second", "first, second", "u", random_state=0)
    model = learner.fit(log(100, 0)).model_
    found = [sp.update(model, log(400, seed, spread, noise)).decide() for seed in range(1, 61)]
    scatter = np.std([each.values[0] for each in found])
    assert np.mean([each.stderr[0] for each in found]) == pytest.approx(scatter, rel=0.3)


@pytest.mark.parametrize(("name", "value"), [("region", "south"), ("site", 4), ("d", "rest")])
def test_a_new_label_is_refused_and_not_counted_as_another(name, value):
    first = gamble(200, 0).assign(region=["east", "west"] * 100, site=[1, 2, 3, 3] * 50)
    model = sp.LearnSPMN("region, site < d", "d", "u").fit(first).model_
    more = first.copy()
    more.loc[5, name] = value
    for rows in (more, more.set_index(name)):
        with pytest.raises(sp.InputError, match=f"'{name}' has .* never saw: '{value}'"):
            sp.update(model, rows)


def test_gaps_other_spellings_and_new_measurements_are_learned():
    first = gamble(200, 0).assign(region=["east", "west"] * 100, age=np.arange(200) % 10 * 2)
    model = sp.LearnSPMN("region, age < d", "d", "u").fit(first).model_
    more = first[:3].assign(region=[" East", None, "west"], age=[3, 19, None])
    assert sp.update(model, more).rows == 203
