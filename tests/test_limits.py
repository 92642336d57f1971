"""Small inputs that ask for a great deal are refused, under a cap on memory and processor time."""

import contextlib
import gzip
import json
import resource
import signal
import zipfile
from pathlib import Path

import openpyxl
import psutil
import pyarrow.parquet as pq
import pytest

import spmn_planning as sp
from spmn_planning.circuit import passes
from spmn_planning.data import text_files

STORED = Path(__file__).parent / "stored"
STATE = "x : {state-fluent, bool, default = false}; a : {action-fluent, bool, default = false};"
THINGS = "thing : {" + ", ".join(f"@t{number}" for number in range(300)) + "};"


@contextlib.contextmanager
def refused(message):
    def too_slow(*_):
        pytest.fail("The refusal took more than 20 s of processor time.")

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**31, before[1]))
    signal.signal(signal.SIGPROF, too_slow)
    signal.setitimer(signal.ITIMER_PROF, 20)
    try:
        with pytest.raises(sp.InputError, match=message):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("more", "reward", "message"),
    [
        ("w(thing, thing, thing, thing) : {non-fluent, real, default = 0};", "0", "ground fluents"),
        ("", "sum_{?a : thing, ?b : thing, ?c : thing, ?d : thing} x", "terms"),
        ("", "abs[" * 5000 + "x" + "]" * 5000, "nested too deeply"),
        ("", "0 //" + " " * 17_000_000 + "\n", "16 MB"),
    ],
    ids=["fluents", "terms", "nesting", "bytes"],
)
def test_rddl(rddl, more, reward, message):
    files = rddl(STATE + more, "x' = a;", reward, types=THINGS)
    with refused(message):
        sp.problem(*files)


@pytest.mark.parametrize(
    "level", ["(x + {})", "abs[{}]", "(if (x) then 1 else {})", "(2 * {} / 2)"]
)
def test_rddl_nested_as_deeply_as_promised(rddl, level):
    reward = "a"
    for _ in range(250 // (1 + ("/" in level))):
        reward = level.format(reward)
    assert sp.solve(sp.problem(*rddl(STATE, "x' = x;", reward))).value == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("#" * 2**21, "1 MB"),
        ("learning.folds = 100_000_000", "folds"),
        ("evaluation.batches = 1_000_000_000_000", "batches"),
        ("episodes = 9_000_000_000_000_000_000", "GB of memory"),
    ],
    ids=["nesting", "bytes", "folds", "batches", "episodes"],
)
def test_configs(tmp_path, content, message):
    (config := tmp_path / "large.toml").write_text(f'problems = ["tiger"]\n{content}')
    with refused(message):
        sp.run(config, tmp_path / "out", engine="local")


def test_settings():
    with refused("horizon may be at most"):
        sp.problem("navigation", horizon=10**12)
    with refused("runs may be at most"):
        sp.evaluate("random", "navigation", runs=10**15)
    with refused("workers may be at most"):
        sp.evaluate("random", "navigation", engine="ray", workers=10**6)


@pytest.mark.parametrize(
    ("content", "message"),
    [("1," * 200_000 + "\n1", "columns"), ("1," * 5_000 + "\n" + "1\n" * 500_000, "cells")],
    ids=["wide", "ragged"],
)
def test_tables(tmp_path, content, message):
    (path := tmp_path / "large.csv").write_text(content)
    with refused(message):
        sp.read_data(path)


def test_a_workbook_with_a_stray_cell_in_the_far_corner(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(path := tmp_path / "stray.xlsx")
    with refused("Cell limit"):
        sp.read_data(path)


def test_text_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 2**25)
    (path := tmp_path / "large.csv.gz").write_bytes(gzip.compress(b"0\n" * 2**23) * 500)
    with refused("GB of text"):
        sp.read_data(path)


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [("{}", 2**29, "header of over"), ("{}", 2**33, "unpacks to"), ("[" * 10**5, 10**5, "damaged")],
    ids=["header", "bytes", "nesting"],
)
def test_models(tmp_path, header, size, message):
    with zipfile.ZipFile(path := tmp_path / "large.spmn", "w") as archive:
        archive.writestr("header.json", header)
        archive.filelist[0].file_size = size
    with refused(message):
        sp.load(path)


def test_a_network_too_large_to_check(monkeypatch):
    monkeypatch.setattr(passes, "MAX_SET_BITS", 1000)
    with refused("nodes times its variables"):
        sp.load(STORED / "model-v1.spmn")


@pytest.mark.parametrize(("horizon", "message"), [(9_000_000, "GB of memory"), (10**15, "horizon")])
def test_trajectories(tmp_path, horizon, message):
    table = pq.read_table(STORED / "trajectories-v1.parquet")
    header = json.loads(table.schema.metadata[b"spmn"]) | {"horizon": horizon}
    table = table.replace_schema_metadata({"spmn": json.dumps(header)})
    pq.write_table(table, path := tmp_path / "long.parquet")
    with refused(message):
        sp.read_data(path)
