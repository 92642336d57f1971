"""What a command or a call may write over."""

import os
import shutil
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import spmn_planning as sp
from spmn_common.file_kinds import EXPORT_MARK, Kind
from spmn_common.files import check_output, write_bytes
from spmn_common.locks import sole_writer
from spmn_planning.cli import models

STORED = Path(__file__).parent / "stored"
TABLE = pd.DataFrame({"a": ["x", "y"] * 10, "b": ["p", "q", "q", "q"] * 5})


@pytest.fixture(scope="module")
def model():
    return sp.LearnSPN().fit(TABLE).model_


@pytest.fixture(autouse=True)
def users_files(tmp_path, monkeypatch, ladder_files, model):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name in ("log.csv", "other.csv", "table.spmn"):
        TABLE.to_csv(name, index=False)
    TABLE.to_parquet("own.parquet")
    TABLE.to_excel("book.xlsx")
    for name in ("m.spmn", "model.svg", "model.csv"):
        model.save(name)
    shutil.copy(STORED / "language-v2.spmn", "words.spmn")
    shutil.copy(STORED / "trajectories-v1.parquet", "episodes.parquet")
    for name in ("photo.png", "paper.pdf"):
        Image.new("RGB", (2, 2)).save(name)
    Path("logo.svg").write_text('<?xml version="1.0"?><svg/>')
    Path("link.csv").symlink_to("log.csv")
    os.link("log.csv", "twin.csv")


def contents():
    return {each: each.read_bytes() for each in Path().rglob("*") if each.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("collect domain.rddl --instance instance.rddl --out domain.rddl", "not trajectories"),
        ("collect domain.rddl --instance instance.rddl --out instance.rddl", "not trajectories"),
        ("collect navigation --out own.parquet", "not trajectories"),
        ("evaluate m.spmn navigation --gif m.spmn", "holds a model"),
        ("evaluate random navigation --against m.spmn --gif m.spmn", "holds a model"),
        ("learn log.csv --out other.csv", "not a model"),
        ("learn log.csv --out table.spmn", "not a model"),
        ("learn log.csv --out book.xlsx", "not a model"),
        ("learn log.csv --out words.spmn", "holds a language model"),
        ("learn log.csv --out link.csv", "holds the data"),
        ("learn log.csv --out twin.csv", "holds the data"),
        ("learn other.csv --valid link.csv --out log.csv", "holds the data"),
        ("learn log.csv --out new.svg --drawing parts/../new.svg", "Two outputs"),
        ("learn log.csv --out new.spmn --drawing model.svg", "holds a model"),
        ("update m.spmn log.csv --out episodes.parquet", "holds trajectories"),
        ("show model.svg --out model.svg", "holds a model"),
        ("show m.spmn --out photo.png", "not a drawing"),
        ("show m.spmn --out paper.pdf", "not a drawing"),
        ("show m.spmn --out logo.svg", "not a drawing"),
        ("sample m.spmn --rows 5 --out log.csv", "not known to be an earlier result"),
        ("sample m.spmn --rows 5 --out model.csv", "holds a model"),
        ("sample m.spmn --rows 5 --out episodes.parquet", "holds trajectories"),
        ("impute m.spmn log.csv --out own.parquet", "not known to be an earlier result"),
        ("lm train log.csv --out m.spmn", "not a language model"),
    ],
)
def test_a_command_is_refused_and_nothing_changes(spmn, line, message):
    before = contents()
    episodes = ["--episodes", 5] * line.startswith("collect")
    assert message in spmn(*line.split(), *episodes, status=2)
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "learn log.csv --method batch --out m.spmn",
        "collect navigation --episodes 5 --out episodes.parquet",
        *(f"show m.spmn --nodes 2 --out new.{kind}" for kind in ("svg", "png", "pdf")),
        "sample m.spmn --rows 5 --out new.csv",
        "impute m.spmn log.csv --out new.parquet",
    ],
)
def test_a_command_replaces_its_earlier_result(spmn, line):
    spmn(*line.split())
    out = Path(line.split()[-1])
    first = out.stat().st_ino
    spmn(*line.split())
    assert out.stat().st_ino != first


def test_a_written_table_is_the_users_once_it_is_edited_or_read(spmn):
    sample = ["sample", "m.spmn", "--out", "parts/drawn.csv", "--rows"]
    spmn(*sample, 5)
    spmn(*sample, 7)
    assert len(pd.read_csv("parts/drawn.csv")) == 7
    for data in ("parts/drawn.csv", "parts"):
        refusal = spmn("impute", "m.spmn", data, "--out", "parts/drawn.csv", status=2)
        assert "holds the data" in refusal
    with Path("parts/drawn.csv").open("a") as file:
        file.write("x,q\n")
    assert "edited since" in spmn(*sample, 5, status=2)
    assert len(pd.read_csv("parts/drawn.csv")) == 8


def test_calls_are_held_to_the_same_rule(model):
    before = contents()
    for write in (
        lambda: model.save("log.csv"),
        lambda: sp.read_data("episodes.parquet").save("own.parquet"),
        lambda: sp.load_language_model("words.spmn").save("m.spmn"),
        lambda: sp.draw(model, "model.svg"),
        lambda: write_bytes("m.spmn", b"GIF89a"),
        lambda: write_bytes("domain.rddl", EXPORT_MARK.encode()),
    ):
        with pytest.raises(sp.InputError, match="Choose another file"):
            write()
    assert contents() == before


@pytest.mark.parametrize("start", [b"GIF89a", EXPORT_MARK.encode()])
def test_an_animation_or_an_export_replaces_its_like(start):
    Path("old").write_bytes(start + b" one")
    write_bytes("old", start + b" two")
    assert Path("old").read_bytes() == start + b" two"


def test_a_read_only_model_stays(monkeypatch):
    # Permissions do not bind root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "m.spmn")
    with pytest.raises(sp.InputError, match="it is read-only"):
        check_output("m.spmn", Kind.MODEL)


def test_updates_of_one_model_at_once_all_count(caplog):
    threads = [
        threading.Thread(target=models.update, args=(Path(name), Path("log.csv")))
        for name in ("m.spmn", "m.spmn", "alias.spmn")
    ]
    Path("alias.spmn").symlink_to("m.spmn")
    before = contents().keys()
    with sole_writer(Path("m.spmn")):
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + 30
        while caplog.text.count("Waiting for another") < len(threads):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    for thread in threads:
        thread.join()
    assert sp.load("m.spmn").rows == 4 * len(TABLE)
    assert contents().keys() == before


def test_a_model_that_another_program_replaces_during_an_update_stays(model):
    with sole_writer(Path("m.spmn")):
        Path(shutil.copy(STORED / "policy-v2.spmn", "copy")).replace("m.spmn")
        with pytest.raises(sp.InputError, match="changed meanwhile"):
            model.save("m.spmn")
    assert sp.load("m.spmn").decides
