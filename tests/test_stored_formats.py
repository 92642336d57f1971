"""Files of each released format version. Every later release must open them whole."""

import json
import shutil
from pathlib import Path

import pytest

import spmn_planning as sp
from spmn_planning.experiment.config import load_config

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


def test_version_2():
    mixture, policy, recurrent = (
        sp.load(STORED / f"{name}-v2.spmn") for name in ("mixture", "policy", "recurrent")
    )
    language = sp.load_language_model(STORED / "language-v2.spmn")
    found = (
        mixture.probability({"a": "x"}, {"b": 1}),
        mixture.strengths.sum(),
        policy.decide({"b": 1}).stderr["y"],
        policy.assessment.value,
        recurrent.meu(),
        recurrent.dynamics.posterior.gram.sum(),
        language.evaluate("a b a").perplexity,
    )
    assert found == pytest.approx(
        (0.711853, 2104.34, 0.174494, -0.811134, 4.26243, 70228.0, 1.33936), rel=1e-4
    )


def test_version_2_with_ranges_or_a_plan():
    measured, planned = (sp.load(STORED / f"{n}-v2.spmn") for n in ("measured", "approximate"))
    assert [measured.decide({"x": each}).choice for each in (-0.1, 0.1)] == ["stay", "go"]
    # Its approximate plan earned 37.3403, and is made again.
    assert sp.exact_value(planned, sp.problem("SysAdmin_MDP_ippc2011", horizon=4)) > 37.3403


def test_a_run_folder_of_version_1_is_still_its_experiments(tmp_path):
    assert load_config(STORED / "run-config-v1.toml") == load_config("quick")
    folder = shutil.copytree(STORED / "run-v1", tmp_path / "run")
    (stored,) = json.loads((folder / "results.json").read_text())["problems"].values()
    best = stored["iterations"][stored["best"]]
    assert sp.load(folder / "models/navigation/best.spmn").meu() == best["meu"]
    again = sp.run(folder / "config.toml", folder, engine="local").problems["navigation"]
    assert again.iterations[again.best].reward == best["reward"]
