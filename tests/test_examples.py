import runpy
from pathlib import Path

import pytest

import spmn_planning as sp

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_past_decisions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(EXAMPLES / "past_decisions.py")["found"]
    assert "if temperature > 38.5: care = treat" in capsys.readouterr().out
    assert found.value == pytest.approx(-5.29, abs=3 * found.stderr)
    assert found.value > found.logged + 3 * found.gain_stderr
    assert (tmp_path / "policy.svg").exists()


def test_density_model():
    names = runpy.run_path(EXAMPLES / "density_model.py")
    model = names["model"]
    assert model.nodes <= 2000
    assert model.probability({"car": True}, {"home": "country"}) == pytest.approx(0.9, abs=0.03)
    assert model.expectation("minutes", {"home": "country"}) == pytest.approx(40, abs=1.5)
    assert names["filled"].notna().all().all()


def test_drifting_world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(EXAMPLES / "drifting_world.py")
    optimal = sp.solve(names["after"]).value
    assert names["values"][0.02] == pytest.approx(optimal)
    assert names["values"][0.0] < optimal - 1


def test_own_planner():
    names = runpy.run_path(EXAMPLES / "own_planner.py")
    assert names["found"].mean > 0.95 * names["solution"].value
