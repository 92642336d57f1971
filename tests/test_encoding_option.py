"""Every command that reads text takes its encoding."""

from pathlib import Path

import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.experiment import report

# Their bytes are letters in Western Europe's code page too, so no guess could tell.
WORDS = ["zēns", "māja"]
NAMED = ["--encoding", "cp1257"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"word": WORDS * 20, "side": ["left", "right"] * 20})
    frame.to_csv("words.csv", index=False, encoding="cp1257")


def test_tables(spmn, caplog):
    spmn("learn", "words.csv", "--valid", "words.csv", "--out", "m.spmn", *NAMED)
    spmn("update", "m.spmn", "words.csv", *NAMED)
    assert sorted(spmn("query", "m.spmn", "word", "--json")["probabilities"]) == sorted(WORDS)
    score = spmn("score", "m.spmn", "words.csv", *NAMED, "--json")["log_likelihood"]
    assert score == pytest.approx(-0.7, abs=0.1)
    spmn("impute", "m.spmn", "words.csv", "--out", "filled.csv", *NAMED)
    assert pd.read_csv("filled.csv").word.tolist() == WORDS * 20
    assert "--encoding" not in caplog.text


def test_a_runs_data_set(monkeypatch):
    monkeypatch.setattr(report, "panels_of", lambda _: {})
    Path("c.toml").write_text(
        'datasets = [{name = "words.csv", encoding = "cp1257"}]\n'
        "learning = {max_iterations = 1, folds = 2, baseline = false}"
    )
    sp.run("c.toml", "out", engine="local")
    assert sorted(sp.load("out/models/words/best.spmn").schema.variables[0].labels) == sorted(WORDS)


def test_a_language_model(spmn):
    Path("text.txt").write_text(f"{' '.join(WORDS)}\n" * 30, encoding="cp1257")
    spmn("lm", "train", "text.txt", "--valid", "text.txt", "--out", "m.spmn", *NAMED)
    assert set(WORDS) < set(sp.load_language_model("m.spmn").vocabulary.words)
    assert spmn("lm", "eval", "m.spmn", "text.txt", *NAMED, "--json")["unknown"] == 0
    Path("padded.txt").write_text(f"{' '.join(WORDS)}\0\0\n" * 30, encoding="cp1257")
    assert spmn("lm", "eval", "m.spmn", "padded.txt", *NAMED, "--json")["unknown"] == 0
