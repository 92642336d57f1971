"""Files of each released format version. Every later release must open them whole."""

from pathlib import Path

import pytest

import spmn_planning as sp

STORED = Path(__file__).parent / "stored"


def test_version_1():
    episodes = sp.read_data(STORED / "trajectories-v1.parquet")
    totals = [
        each.sum()
        for each in (episodes.rewards, episodes.lengths, episodes.terminated, episodes.action_masks)
    ]
    assert totals == [-3645, 730, 128, 3422]
    model = sp.load(STORED / "model-v1.spmn")
    assert (model.nodes, model.meu(), model.log_likelihood(episodes).mean()) == pytest.approx(
        (475, -9, -0.3142084)
    )
