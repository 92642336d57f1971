import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image


def test_the_steps_one_by_one(spmn, tmp_path):
    data, model = tmp_path / "episodes.parquet", tmp_path / "model.spmn"
    solved = spmn("solve", "navigation", "--json")
    assert (solved["optimal"], solved["random"], solved["states"]) == pytest.approx(
        (-4.048967, -4.973261, 7)
    )
    collected = spmn("collect", "navigation", "--episodes", 20_000, "--out", data, "--json")
    assert collected == pytest.approx(
        {"episodes": 20_000, "mean_return": solved["random"]}, abs=0.01
    )

    learned = spmn("learn", data, "--out", model, "--json")
    best = learned["iterations"][learned["best"]]
    assert best.keys() >= {"log_likelihood", "nodes", "edges", "seconds", "meu"}
    assert all(learned[key] == best[key] for key in ("meu", "log_likelihood", "nodes"))
    assert spmn("score", model, data, "--json") == pytest.approx(
        {"log_likelihood": -0.206, "rows": 20_000}, abs=0.02
    )

    evaluated = spmn("evaluate", model, "navigation", "--batches", 2, "--json")
    assert evaluated["exact"] == pytest.approx(solved["optimal"])
    assert evaluated["mean"] == pytest.approx(solved["optimal"], abs=4 * evaluated["stderr"])
    assert spmn("evaluate", "optimal", "navigation", "--no-exact", "--json")["exact"] is None
    compared = spmn("evaluate", model, "navigation", "--against", "random", "--json")
    assert compared["difference"]["exact"] == pytest.approx(solved["optimal"] - solved["random"])

    assert spmn("decide", model, "--json")["choice"] == "move-west"
    decided = spmn(
        "decide", model, "--given", "action@0=move-west,robot-at___x1__y1@1=true", "--json"
    )
    assert (decided["decision"], decided["choice"]) == ("action@1", "move-north")
    assert decided["values"]["move-north"] == pytest.approx(learned["meu"], abs=0.005)


@pytest.mark.parametrize("method", ["anytime", "batch"])
def test_learning_from_a_csv(spmn, tmp_path, method):
    table, model = tmp_path / "log.csv", tmp_path / "model.spmn"
    rows = [
        ("low", "wait", 1),
        ("low", "[b]act, now", 0),
        ("high", "wait", -4),
        ("high", "[b]act, now", 2),
    ]
    pd.DataFrame(rows * 25, columns=["risk", "D", "U"]).to_csv(table, index=False)
    roles = ["--order", "risk < D", "--decisions", "D", "--utility", "U", "--method", method]
    assert spmn("learn", table, "--out", model, *roles, "--valid", table, "--json")[
        "meu"
    ] == pytest.approx(1.5, abs=0.01)
    assert "D = [b]act, now" in spmn("decide", model, "--given", "risk=high")
    assert "holds the data" in spmn("learn", table, "--out", table, *roles, status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve navigaton", "Unknown problem 'navigaton'. Did you mean 'navigation'?"),
        ("solve SysAdmin_MDP_ippc2011 --instance 99", "Unknown instance"),
        ("solve navigation --horizon 0", "horizon must be at least 1"),
        ("solve CartPole_Discrete_gym", "real-valued"),
        ("evaluate randm navigation", "Did you mean 'random'?"),
        ("evaluate missing.spmn navigation", "There is no model file missing.spmn."),
        ("evaluate random navigation --engine rey", "Did you mean 'ray'?"),
        ("evaluate random navigation --runs 0", "runs must be at least 1"),
        ("collect navigation --episodes 5 --out nowhere/a.parquet", "there is no folder nowhere"),
        ("learn missing.csv --out m.spmn", "There is no file missing.csv."),
        ("learn missing.csv --out m.spmn --method bach", "Did you mean 'batch'?"),
        ("run papre", "Did you mean 'paper'?"),
    ],
)
def test_bad_input_gets_one_message(spmn, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    error = spmn(*arguments.split(), status=2)
    assert message in error
    assert error.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


def test_every_finite_domain_is_listed_as_compiled(spmn):
    listed = spmn("problems", "--json")["problems"]
    compiled = [each for each in listed if each["simulator"] == "compiled" and each["instances"]]
    assert sum(each["kind"] == "POMDP" for each in compiled) == 17
    assert sum(each["kind"] == "MDP" for each in compiled) == 31 + 7
    assert spmn("check", "elevators", "--steps", 20, "--json")["disagreements"] == []


def test_an_episode_as_a_gif(spmn, tmp_path):
    spmn("evaluate", "optimal", "navigation", "--batches", 1, "--gif", tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as animation:
        assert animation.n_frames == 6


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("spmn_planning.cli", {"numpy", "numba", "pandas"}),
        ("spmn_planning.learning.learners", {"gymnasium", "pyRDDLGym", "ray", "spmn_envs"}),
    ],
)
def test_imports_stay_light(module, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert absent.isdisjoint(loaded.split())
