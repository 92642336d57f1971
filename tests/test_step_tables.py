"""Logs with a row per step, and cases that stop before their last decision."""

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.data.cut_off import continued
from spmn_planning.data.long_tables import as_trajectories


def weather(episodes=60, follows_sky=0.0):
    """The right clothes for the sky earn 1. The logger may lean towards them."""
    rng, rows = np.random.default_rng(0), 3 * episodes
    sky = rng.integers(2, size=rows)
    action = np.where(rng.random(rows) < follows_sky, sky, rng.integers(2, size=rows))
    episode, step = np.divmod(np.arange(rows), 3)
    columns = {"episode": episode, "step": step, "sky": sky, "action": action}
    return pd.DataFrame(columns | {"reward": 1.0 * (sky == action), "terminated": step == 2})


def same(first, second):
    names = ("observations", "actions", "rewards", "lengths", "terminated")
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in names)


LOG = weather()


@pytest.mark.parametrize(
    "log",
    [
        LOG.set_index(["episode", "step"]),
        LOG.assign(episode=LOG.episode + 1_800_000_000_000_000_000),
        LOG.assign(episode="9" * 24 + LOG.episode.astype(str)),
        LOG.assign(episode="1." + LOG.episode.astype(str)),
        LOG.assign(step=(LOG.step + 1_800_000_000_000_000_000).astype(str)),
        LOG.assign(step=pd.Timestamp("2024-02-28") + pd.to_timedelta(LOG.step, "D")),
        LOG.assign(step=LOG.step.map({0: "31/12/2023", 1: "31/01/2024", 2: "29/02/2024"})),
        LOG.rename(columns={"terminated": "terminals"}).assign(timeouts=0.0),
        LOG.assign(terminated=LOG.terminated.map({True: "yes", False: "no"})),
        LOG.assign(receipt=[f"r{number}" for number in LOG.index]),
        LOG.assign(driver="Driver " + LOG.episode.astype(str)),
    ],
    ids=range(11),
)
def test_the_same_episodes(log):
    assert same(sp.from_table(log), sp.from_table(LOG))


def test_reading_loses_no_digit_of_a_reward_or_an_action(tmp_path):
    log = LOG.assign(reward=LOG.reward + 1e8, action=LOG.action + 2**60)
    sp.from_table(log.astype(str)).save(tmp_path / "log.parquet")
    found = sp.read_data(tmp_path / "log.parquet")
    assert found.rewards.T.ravel().tolist() == log.reward.tolist()
    assert found.action_names == (str(2**60), str(2**60 + 1))


def test_a_date_as_an_observation():
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(LOG.sky * 365 + LOG.episode % 9, "D")
    model = sp.LearnSPMN(random_state=0).fit(sp.from_table(LOG.assign(sky=day))).model_
    assert "if sky@0 >= 2022-01-01: action@0 = 1" in map(str, sp.rules(model))


def test_roles_read_a_later_table_in_the_same_way():
    own = LOG.set_axis(["trip", "day", "sky", "wear", "comfort", "terminated"], axis=1)
    own = own.assign(wear=own.wear.map({0: "1.1", 1: "1.10"}), happy=own.comfort)
    first = sp.from_table(own, episode="trip", step="day", action="wear", reward="comfort")
    later = as_trajectories(own.assign(wear="1.10").iloc[:3, ::-1], first.columns)
    assert (later.action_names, [*later.observation_labels]) == (("1.10",), ["sky"])


def outcomes(log):
    by_episode, noise = (
        log.groupby("episode").reward,
        np.random.default_rng(1).normal(size=len(log)),
    )
    return {
        "word": log.assign(x=np.where(log.reward, "yes", "no")),
        "two": log.assign(x=log.reward, y=1 - log.reward),
        "noisy reward": log.assign(x=log.reward, reward=log.reward + noise / 10),
        "amount": log.assign(x=100 * log.reward + 10 * noise, reward=log.reward + noise / 10),
        "terms": log.assign(x=log.reward + noise / 5, y=noise / 5),
        "running total": log.assign(x=by_episode.cumsum()),
        "balance": log.assign(x=50 + log.episode % 7 - 2 * by_episode.cumsum()),
        "to come": log.assign(x=by_episode.transform("sum") - by_episode.cumsum() + log.reward),
        "return": log.assign(x=by_episode.transform("sum")),
    }


@pytest.mark.parametrize("name", outcomes(LOG))
@pytest.mark.parametrize("follows_sky", [0, 0.5])
def test_a_column_that_gives_the_outcome_away(name, follows_sky, caplog):
    log = outcomes(weather(100, follows_sky))[name]
    assert {"sky", "x"}.intersection(tuple(sp.from_table(log).observation_labels)) == {"sky"}
    assert "give away a step's own outcome are left out: x" in caplog.text
    assert tuple(sp.from_table(log, observations="sky, x").observation_labels) == ("sky", "x")


def test_an_outcome_beside_a_price_on_actions():
    log = LOG.assign(x=LOG.reward, reward=10 * LOG.reward - LOG.action)
    assert tuple(sp.from_table(log).observation_labels) == ("sky",)


def machine(explores, episodes=80):
    """A machine earns while it runs, whatever is done. The logger tends to mend a broken one."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        runs = True
        for step in range(5):
            mend = rng.random() < 0.5 if rng.random() < explores else not runs
            rows.append((episode, step, runs, int(mend), float(runs), False))
            runs = rng.random() < (0.95 if mend else 0.6 * runs)
    return pd.DataFrame(rows, columns=["episode", "step", "x", "action", "reward", "terminated"])


def clinic(effect):
    """The severely ill do worse, and are treated more often."""
    rng = np.random.default_rng(0)
    severe = rng.random(600) < 0.5
    treated = rng.random(600) < np.where(severe, 0.85, 0.15)
    reward = effect * treated - 10.0 * severe + rng.normal(size=600)
    columns = {"x": severe, "old": severe ^ (rng.random(600) < 0.2), "action": treated}
    return pd.DataFrame(columns).assign(episode=range(600), step=0, reward=reward, terminated=True)


@pytest.mark.parametrize(
    "log",
    [
        *map(machine, (1, 0.3, 0)),
        clinic(effect=1),
        LOG.assign(x=LOG.groupby("episode").reward.cumsum() - LOG.reward),
        LOG.assign(x=LOG.groupby("episode").reward.shift(fill_value=0)),
        LOG.assign(x=LOG.index % 5, reward=LOG.reward + 10 * (LOG.index % 5)),
        LOG.assign(x=3 - LOG.step, reward=-1.0),
        weather(follows_sky=0.9).rename(columns={"sky": "x"}),
    ],
    ids=range(9),
)
def test_an_honest_observation_that_predicts_the_reward(log):
    assert "x" in tuple(sp.from_table(log).observation_labels)


def test_a_terminal_that_is_no_flag():
    log = LOG.assign(terminal=np.where(LOG.sky, "north", "south"), timeouts=LOG.episode % 4)
    assert tuple(sp.from_table(log).observation_labels) == ("sky", "terminal", "timeouts")


def farm(final_rows=False):
    """Planting earns 10 a step later, but three in four such episodes are cut off before that."""
    cut = [("bare", "plant", 0, False)] + [("grown", None, None, False)] * final_rows
    kinds = [
        [("bare", "plant", 0, False), ("grown", "sell", 10, True)],
        [("bare", "sell", 4, False), ("sold", "sell", 0, True)],
        [("bare", "sell", 4, True)],
        *[cut] * 3,
    ]
    rows = [(n, step, *row) for n, kind in enumerate(kinds * 20) for step, row in enumerate(kind)]
    names = ["episode", "step", "field", "action", "reward", "terminated"]
    return sp.from_table(pd.DataFrame(rows, columns=names))


@pytest.mark.parametrize("final_rows", [False, True])
def test_an_episode_that_is_cut_off_would_have_earned_more(final_rows):
    model = sp.AnytimeSPMN(max_iterations=3, random_state=0).fit(data := farm(final_rows)).model_
    for each in (model, sp.update(model, data)):
        found = each.decide({"field@0": "bare"})
        assert found.values == pytest.approx({"plant": 10, "sell": 4}, abs=0.3)
    assert model.log_likelihood(data)[3] == pytest.approx(0, abs=0.1)


def test_a_borrowed_future_agrees_with_the_whole_past():
    cue, cut = np.arange(40) % 2, np.arange(40) >= 8
    rows = [
        (n, step, cue[n] if step == 0 else 2, 0, cue[n] * (step == 2), False)
        for n in range(40)
        for step in range(2 if cut[n] else 3)
    ]
    names = ["episode", "step", "x", "action", "reward", "terminated"]
    data = sp.from_table(pd.DataFrame(rows, columns=names), observations="x")
    assert continued(data).returns.tolist() == cue.tolist()


def two_decisions(rows):
    frame = pd.DataFrame(rows, columns=["first", "second", "u"])
    learner = sp.AnytimeSPMN("first < second", "first, second", "u", max_iterations=4)
    return learner.set_params(random_state=0).fit(frame).model_, frame


def test_a_second_decision_that_one_choice_never_reaches(tmp_path):
    model, frame = two_decisions([("test", "a", 1), ("test", "b", 2), ("skip", None, 5)] * 20)
    model.save(tmp_path / "m")
    for each in (sp.load(tmp_path / "m"), sp.update(model, frame)):
        assert each.decide().values == pytest.approx({"skip": 5, "test": 2}, abs=0.1)
        assert [each.decide({"first": c}).choice for c in ("test", "skip")] == ["b", "(none)"]
    assert "if second is reached: second = b" in map(str, sp.rules(model))
    assert model.log_likelihood(frame) == pytest.approx(0, abs=0.1)


def test_dropping_out_is_an_outcome_and_no_choice():
    rows = [("risky", "a", 9), ("risky", None, -20), ("safe", "a", 3), ("safe", "b", 1)]
    assert two_decisions(rows * 30)[0].decide().values["risky"] == pytest.approx(-5.5, abs=1)
    lucky = two_decisions([("x", "a", 1), ("x", "b", 0), *[("x", None, 9)] * 4] * 30)[0]
    assert lucky.decide({"first": "x"}).choice == "a"


def test_a_second_decision_that_is_empty_at_random():
    rows = [(first, second, first + second) for first in (0, 1) for second in (0, 1)]
    model, _ = two_decisions(rows * 20 + [(first, None, u) for first, _, u in rows] * 4)
    assert (model.schema.names, model.meu()) == (["first", "second"], pytest.approx(2, abs=0.05))


def test_the_utility_of_a_decision_that_was_not_reached():
    rows = [("test", -1, "a", 3), ("skip", 4, None, None)] * 10
    frame = pd.DataFrame(rows, columns=["first", "u", "second", "v"])
    model = sp.LearnSPMN("first < u < second < v", "first, second", "u, v").fit(frame).model_
    assert model.decide().values == pytest.approx({"skip": 4, "test": 2}, abs=0.1)


def test_a_utility_between_decisions_follows_the_evidence():
    rows = [
        (bet, sky, then, (sky == "dry") * 4 - 2 if bet else 0, then)
        for bet in (0, 1)
        for sky in ("dry", "wet")
        for then in (0, 1)
    ]
    frame = pd.DataFrame(rows * 50, columns=["bet", "sky", "then", "u", "v"])
    model = sp.LearnSPMN("bet < sky, u < then < v", "bet, then", "u, v").fit(frame).model_
    assert model.meu({"bet": 1, "sky": "wet"}) == pytest.approx(-1, abs=0.1)
    assert model.value_of_information("sky") == pytest.approx(1, abs=0.1)
