"""Trajectories join and slice, and lose nothing in a file or in Minari."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


def assert_same(first, second):
    for name, value in vars(first).items():
        assert np.array_equal(
            value, getattr(second, name), equal_nan=name == "action_chances" and value is not None
        ), name


def table(rows):
    return sp.from_table(
        pd.DataFrame(rows, columns=["episode", "step", "sky", "n", "action", "reward"])
    )


def test_slices_join_to_the_whole(ladder, tmp_path):
    whole = sp.collect(ladder, 100, policy="optimal", epsilon=0.3)
    assert_same(sp.concatenate([whole[:30], whole[30], whole[np.arange(100) > 30]]), whole)
    assert whole[[5, 3]].returns.tolist() == whole.returns[[5, 3]].tolist()
    whole.save(tmp_path / "all.parquet")
    assert_same(sp.read_data(tmp_path / "all.parquet"), whole)
    (folder := tmp_path / "parts").mkdir()
    for index in range(2):
        whole[50 * index :][:50].save(folder / f"{index}.parquet")
    assert_same(sp.read_data(folder), whole)


def test_horizons_may_differ_and_unknown_chances_stay_unknown():
    short = sp.collect(sp.problem("navigation", horizon=2), 3, policy=lambda _: 0)
    joined = sp.concatenate([short, sp.collect("navigation", 2)])
    assert (joined.horizon, joined.lengths.tolist()) == (5, [2, 2, 2, 5, 5])
    chances = joined.to_frame().action_chance
    assert (chances.count(), chances.max()) == (10, 0.25)


def test_labels_and_actions_are_matched_by_name():
    first = table([(0, 0, "wet", 0, "coat", 1), (0, 1, "wet", 1, "hat", 0)])
    second = table([(0, 0, "dry", 7, "cap", 2), (0, 1, "wet", 8, "hat", 0)])
    joined = sp.concatenate([first, second])
    skies = np.array(joined.observation_labels["sky"])[joined.observations[:2, 0]]
    assert skies.T.tolist() == [["wet", "wet"], ["dry", "wet"]]
    assert joined.observations[:2, 1].T.tolist() == [[0, 1], [7, 8]]
    assert np.array(joined.action_names)[joined.actions].T.tolist() == [
        ["coat", "hat"],
        ["cap", "hat"],
    ]


def test_what_does_not_fit_is_refused(ladder):
    episodes = sp.collect("navigation", 2)
    with pytest.raises(sp.InputError, match="Only some of these episodes observe"):
        sp.concatenate([episodes, sp.collect(ladder, 2)])
    with pytest.raises(sp.InputError, match="discounts differ"):
        sp.concatenate([episodes, sp.collect(sp.problem("navigation", discount=0.5), 2)])
    with pytest.raises(sp.InputError, match="no episodes"):
        episodes[2:]


def test_minari_gives_back_the_same_episodes(ladder, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    rows = [(0, 0, "wet", 3, 20, 1), (0, 1, "dry", 4, 5, 0), (0, 2, "dry", 9, None, None)]
    slashed = sp.from_table(
        pd.DataFrame(rows, columns=["episode", "step", "z", "km/h", "action", "reward"])
    )
    cases = (
        sp.collect("elevators", 5),
        sp.collect(ladder, 20, policy="optimal", epsilon=0.5),
        slashed,
    )
    for number, episodes in enumerate(cases):
        sp.to_minari(episodes, f"case{number}")
        assert_same(sp.from_minari(f"case{number}"), episodes)


def test_infos_have_the_same_form_after_a_reset_and_a_step_as_minaris_collector_needs():
    env = gym.make("spmn_envs:spmn/RDDL-v0", problem="TSP_or")
    infos = env.reset(seed=0)[1], env.step(0)[-1]
    first, second = ({k: (np.shape(v), np.asarray(v).dtype) for k, v in i.items()} for i in infos)
    assert first == second
