import dataclasses
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spmn_planning as sp
from spmn_rollouts.trajectories import load_trajectories


def assert_same(first, second):
    for field in dataclasses.fields(first):
        assert np.array_equal(getattr(first, field.name), getattr(second, field.name)), field.name


def test_the_agent_is_uniform_and_earns_the_random_value():
    episodes = sp.collect(sp.problem("game-of-life"), 100_000, seed=1)
    assert np.bincount(episodes.actions.ravel()) / 300_000 == pytest.approx(1 / 9, abs=0.003)
    assert episodes.returns.mean() == pytest.approx(9.666951, abs=0.04)
    assert np.array_equal(episodes.rewards, episodes.observations[:-1].sum(axis=1) - 1)


def test_a_seed_fixes_the_episodes(navigation):
    assert_same(sp.collect(navigation, 500, 3), sp.collect(navigation, 500, 3))
    assert np.array_equal(
        sp.collect(navigation, 40_000, 3).actions[:, :500], sp.collect(navigation, 500, 3).actions
    )
    assert not np.array_equal(
        sp.collect(navigation, 500, 3).actions, sp.collect(navigation, 500, 4).actions
    )


def test_collection_and_evaluation_use_different_streams():
    problem = sp.problem("game-of-life")
    assert (
        sp.collect(problem, 2000).returns.mean()
        != sp.evaluate("random", problem, batches=1, runs=2000).mean
    )


def test_episodes_that_end_early_keep_their_length_ending_and_masks(ladder, tmp_path):
    episodes = sp.collect(ladder, 3000)
    assert set(episodes.lengths) == {2, 3, 4}
    assert episodes.returns.mean() == pytest.approx(sp.solve(ladder).random, abs=0.08)
    episodes.save(tmp_path / "episodes.parquet")
    assert_same(episodes, sp.read_data(tmp_path / "episodes.parquet"))

    rows = episodes.to_frame()
    steps, ends = rows[rows.action.notna()], rows[rows.action.isna()]
    assert (len(steps), len(ends)) == (episodes.lengths.sum(), 3000)
    assert (ends.terminated == (ends["obs.banked"] == 1)).all()
    assert (ends.truncated == ~ends.terminated).all()
    masks = np.array([mask[0] for mask in steps.action_mask])
    assert np.array_equal(masks, 1 + 2 * (steps["obs.rung"] < 2) + 4 * (steps["obs.rung"] > 0))
    assert (masks >> steps.action.astype(int).to_numpy() & 1).all()


def test_the_file_carries_its_order(tmp_path):
    sp.collect(sp.problem("elevators", horizon=1), 5).save(tmp_path / "episodes.parquet")
    header = json.loads(pq.read_schema(tmp_path / "episodes.parquet").metadata[b"spmn"])
    state = "floor@{0}, waiting@{0}, aboard@{0}, dir-up@{0}, closed@{0}"
    assert header["order"] == f"{state.format(0)} < action@0 < {state.format(1)}"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.slice(1), "not whole episodes"),
        (lambda table: table.drop_columns("reward"), "damaged"),
        (
            lambda table: table.set_column(2, table.column_names[2], pa.array([7] * len(table))),
            "out of range",
        ),
        (lambda table: table.replace_schema_metadata(None), "not an spmn-trajectories file"),
        (
            lambda table: table.replace_schema_metadata(
                {"spmn": '{"format": "spmn-trajectories", "version": 9}'}
            ),
            "version 9",
        ),
    ],
)
def test_a_spoilt_file_is_refused(navigation, tmp_path, spoil, message):
    path = tmp_path / "episodes.parquet"
    sp.collect(navigation, 10).save(path)
    pq.write_table(spoil(pq.read_table(path)), path)
    with pytest.raises(sp.InputError, match=message):
        next(load_trajectories(path))


def test_too_many_episodes_are_refused_at_once(navigation):
    with pytest.raises(sp.TooLargeError, match="GB"):
        sp.collect(navigation, 10**10)
