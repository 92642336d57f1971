import json
import re

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.experiment import profiles, study
from spmn_planning.experiment.config import load_config

SMALL = """
episodes = 500
learning = {max_iterations = 2, folds = 2}
evaluation = {batches = 2, runs = 100}
"""


def test_the_quick_experiment(spmn, tmp_path):
    problems = spmn("run", "quick", "--out", tmp_path, "--engine", "local", "--json")["problems"]
    assert list(problems) == ["navigation", "skill-teaching"]
    profile = pd.read_csv(tmp_path / "profile.csv")
    for name, found in problems.items():
        best = found["iterations"][found["best"]]
        assert best["exact"] == pytest.approx(found["optimal"])
        assert best["reward"] == pytest.approx(best["exact"], abs=0.01)
        assert best["log_likelihood"] > found["iterations"][0]["log_likelihood"]
        model = sp.load(tmp_path / "models" / name / "best.spmn")
        assert (model.nodes, model.edges, model.meu()) == (
            best["nodes"],
            best["edges"],
            best["meu"],
        )
        assert profile[profile.best & (profile.problem == name)].iteration.tolist() == [
            found["best"]
        ]
    assert json.loads((tmp_path / "results.json").read_text())["problems"] == problems
    assert load_config(tmp_path / "config.toml") == load_config("quick")
    report = (tmp_path / "report.html").read_text()
    assert re.findall(r'(?:src|href)="([^#]{5})', report) == ["data:"] * 9


def test_the_shipped_paper_config_is_full_size():
    config = load_config("paper")
    assert (len(config.problems), config.episodes, config.learning.folds) == (5, 500_000, 3)
    assert (config.evaluation.batches, config.evaluation.runs, config.learning.baseline) == (
        25,
        20_000,
        True,
    )


@pytest.mark.usefixtures("ladder_files")
def test_own_files_awkward_names_and_a_problem_too_large_to_solve(spmn, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "_BASELINE_ITERATIONS", 1)
    config, out = tmp_path / "own.toml", tmp_path / "out"
    own = '{name = "domain.rddl", instance = "instance.rddl", label = "=../<b>[red]"}'
    large = '{name = "SysAdmin_MDP_ippc2011", instance = 5, horizon = 2}'
    config.write_text(f"problems = [{own}, {large}]{SMALL}")
    table = spmn("run", config, "--out", out, "--engine", "local")
    assert "=../<b>[red]" in table
    assert "<b>" not in (out / "report.html").read_text()
    profile = pd.read_csv(out / "profile.csv")
    assert profile.groupby("problem").exact.count().to_dict() == {
        "'=../<b>[red]": 3,
        "SysAdmin_MDP_ippc2011-5-h2": 0,
    }
    assert len(list((out / "models").glob("*/best.spmn"))) == 2
    assert "not proven optimal" in (out / "report.html").read_text()
    assert "Choose another folder" in spmn(
        "run", config, "--out", out, "--engine", "local", "--seed", 1, status=2
    )


def test_planning_is_scored_by_domain_and_resumes(spmn, tmp_path):
    config, out = tmp_path / "plans.toml", tmp_path / "out"
    config.write_text("""
        problems = [
            {name = "SysAdmin_MDP_ippc2011", instance = 1, horizon = 4},
            {name = "SysAdmin_MDP_ippc2011", instance = 5, horizon = 4, ceiling = 120},
            {name = "SysAdmin_MDP_ippc2011", instance = 3, horizon = 4},
        ]
        planning = {max_iterations = 2}
        evaluation = {batches = 2, runs = 2000}
    """)
    run = ("run", config, "--out", out, "--engine", "local")
    exact, scored, unscored = (plans := spmn(*run, "--json")["plans"]).values()
    assert exact["is_optimal"] and exact["score"] == 1 and unscored["score"] is None
    problem = sp.problem("SysAdmin_MDP_ippc2011", 5, horizon=4)
    floor = max(sp.evaluate(name, problem, batches=1).mean for name in ("noop", "random"))
    assert scored["score"] == pytest.approx((scored["value"] - floor) / (120 - floor), abs=0.03)
    assert [each.name for each in (out / "plots").iterdir()] == ["SysAdmin_MDP_ippc2011"]

    (out / "results.json").unlink()
    kept, lost, _ = (out / "models" / title / "policy.spmn" for title in plans)
    lost.unlink()
    written = kept.stat().st_mtime_ns
    assert f"{(1 + scored['score']) / 2:.3f}" in spmn(*run)
    assert kept.stat().st_mtime_ns == written and sp.load(lost).value == scored["value"]


def test_ctrl_c_leaves_the_best_so_far_and_a_report(spmn, tmp_path, monkeypatch):
    values = iter([0.0])

    def interrupt_the_second(*_):
        for value in values:
            return value
        raise KeyboardInterrupt

    monkeypatch.setattr(profiles, "cheap_exact_value", interrupt_the_second)
    found = spmn("run", "quick", "--out", tmp_path, "--engine", "local", "--json", status=130)
    navigation = found["problems"]["navigation"]
    best = sp.load(tmp_path / "models" / "navigation" / "best.spmn")
    assert best.nodes == navigation["iterations"][navigation["best"]]["nodes"]
    assert "interrupted" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'problems = ["navigation"]\nepisods = 5',
            "Unknown key 'episods'. Did you mean 'episodes'?",
        ),
        (
            'problems = ["navigation"]\n[learning]\nfold = 3',
            "at learning: Unknown key 'fold'. Did you mean 'folds'?",
        ),
        (
            'problems = ["navigation"]\nepisodes = -1',
            "at episodes: Input should be greater than 0.",
        ),
        ('problems = ["navigation", "navigation"]', "Two problems are called 'navigation'"),
        ('problems = ["navigaton"]', "Did you mean 'navigation'?"),
        ("problems = [", "is not valid TOML"),
    ],
)
def test_a_bad_config(spmn, tmp_path, content, message):
    (tmp_path / "bad.toml").write_text(content)
    assert message in spmn(
        "run", tmp_path / "bad.toml", "--out", tmp_path / "out", "--engine", "local", status=2
    )
    assert not (tmp_path / "out").exists()


def test_data_sets(tmp_path, spmn):
    rng = np.random.default_rng(0)
    for part in ("train", "test"):
        rows = rng.integers(2, size=(300, 1)) ^ (rng.random((300, 5)) < 0.05)
        np.savetxt(tmp_path / f"echo.{part}.csv.gz", rows, "%d", ",")
    (config := tmp_path / "sets.toml").write_text('datasets = ["echo"]\n[learning]\nfolds = 2')
    assert "--data" in spmn("run", config, "--engine", "local", status=2)
    out = tmp_path / "out"
    found = spmn("run", config, "--data", tmp_path, "--engine", "local", "--out", out, "--json")
    echo = found["datasets"]["echo"]
    assert (echo["rows"], list(echo["methods"])) == (
        600,
        ["anytime", "paper", "batch", "unbounded"],
    )
    assert echo["methods"]["anytime"]["log_likelihood"] == pytest.approx(-1.68, abs=0.15)
    assert sp.load(out / "models" / "echo" / "best.spmn").is_valid()
    assert (out / "report.html").read_text("utf-8").count("<img") == 4
    assert len(load_config("figure3").datasets) == 6


def test_recurrent_profiles_and_curves(tmp_path, spmn):
    settings = 'problems = ["navigation"]\nepisodes = 1000\n[learning]\nmethod = "recurrent"\n'
    settings += "[evaluation]\nbatches = 2\nruns = 100\n"
    (config := tmp_path / "one.toml").write_text(settings)
    found = spmn("run", config, "--engine", "local", "--out", tmp_path / "one", "--json")
    profile = found["problems"]["navigation"]
    assert profile["iterations"][profile["best"]]["exact"] == pytest.approx(profile["optimal"])
    config.write_text(
        settings + '[curves]\nepisodes = [5, 2000]\nseeds = 2\nbaselines = ["random", "tabular"]'
    )
    found = spmn("run", config, "--engine", "local", "--out", tmp_path / "two", "--json")
    scores = {
        (each["method"], each["episodes"]): each["score"]
        for each in found["curves"]["navigation"]["points"]
    }
    assert [scores["random", 0], scores["recurrent", 2000]] == pytest.approx([0, 1])
    assert scores["tabular", 5] < 0.9 < scores["tabular", 2000]
    assert (tmp_path / "two" / "report.html").read_text("utf-8").count("<img") == 2
    assert len(load_config("ippc").problems) == 6
