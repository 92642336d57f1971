"""Runs and writes that are cut short. benchmarks/faults.py does the same at random moments."""

import ctypes
import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import spmn_planning as sp
from spmn_common.files import write_bytes
from spmn_planning.experiment import profiles, report
from spmn_planning.experiment.config import load_config
from spmn_planning.experiment.folder import open_folder
from spmn_planning.learning import series

SIZES = "episodes = 300\nevaluation = {batches = 2, runs = 50}\n"
CONFIGS = {
    "profile": 'problems = [{name = "game-of-life", horizon = 1}]\n'
    "learning = {max_iterations = 3, folds = 2}",
    "recurrent": 'problems = ["tiger"]\nlearning = {method = "recurrent", max_iterations = 2}',
    "curves": 'problems = ["tiger"]\nlearning = {method = "recurrent", max_iterations = 1}\n'
    'curves = {episodes = [30], seeds = 2, baselines = ["random"]}',
    "data set": 'datasets = ["bits.csv"]\n'
    "learning = {max_iterations = 2, folds = 2, baseline = false}",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a small experiment, without the plots that would take most of its time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "panels_of", lambda _: {})
    np.savetxt("bits.csv", np.random.default_rng(0).integers(2, size=(200, 4)), "%d", ",")

    def start(out=None, config=CONFIGS["profile"], **options):
        Path("small.toml").write_text(SIZES + config)
        return sp.run("small.toml", out, engine="local", **options)

    return start


def models(folder):
    return {each.relative_to(folder): each.read_bytes() for each in folder.rglob("*.spmn")}


def outcome(results):
    return results.to_frame().drop(columns="seconds").to_csv(), models(results.folder)


@pytest.mark.parametrize("kind", CONFIGS)
def test_whatever_a_kill_leaves_resumes_to_the_same_numbers(run, kind, monkeypatch):
    """A folder changes only when a file is put in place, so these are all of its states."""
    states, replace = [], Path.replace

    def keep_a_copy(scratch, target):
        if "whole" in target.parts:
            states.append(shutil.copytree("whole", f"state {len(states)}"))
        return replace(scratch, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", keep_a_copy)
        expected = outcome(run("whole", CONFIGS[kind]))
    assert len(states) >= 9
    for state in states:
        assert outcome(run(state, CONFIGS[kind])) == expected, state
        assert not list(Path(state).rglob("*.tmp"))


def test_finished_work_is_not_done_again(run, monkeypatch):
    first = run("out")
    for name in ("collect", "Rollouts"):
        monkeypatch.setattr(profiles, name, None)
    assert run("out").to_json() == first.to_json()


def test_an_unfinished_run_learns_a_deleted_model_again(run):
    expected = outcome(run("out"))
    Path("out/results.json").unlink()
    shutil.rmtree("out/models")
    assert outcome(run("out")) == expected


def files_of(folder):
    files = [each for each in Path(folder).rglob("*") if each.is_file() and each.name != ".lock"]
    return {each: (each.read_bytes(), each.stat().st_mtime_ns) for each in files}


def update_best(folder):
    (path,) = folder.rglob("best.spmn")
    episodes = sp.collect(sp.problem("game-of-life", horizon=1), 50, seed=1)
    sp.update(sp.load(path), episodes).save(path)
    return path


def as_if_by_another_release(folder):
    record = json.loads((folder / "progress.json").read_text())
    (folder / "progress.json").write_text(json.dumps(record | {"release": "0.3.0"}))


def test_repeating_a_finished_run_writes_only_the_report(run):
    first = run("out")
    update_best(first.folder)
    Path("out/models/game-of-life-h1/iteration-00.spmn").unlink()
    before = files_of("out")
    assert run("out").to_json() == first.to_json()
    changed = {path for path, state in files_of("out").items() if before.get(path) != state}
    assert changed == {Path("out/report.html")}


def test_resuming_keeps_an_updated_model(run):
    best = update_best(run("out").folder)
    updated = best.read_bytes()
    Path("out/results.json").unlink()
    assert not run("out").interrupted
    assert best.read_bytes() == updated


@pytest.mark.parametrize("kind", CONFIGS)
def test_another_releases_figures_stand(run, kind):
    first = run("out", CONFIGS[kind])
    as_if_by_another_release(first.folder)
    before = files_of("out")
    assert run("out", CONFIGS[kind]) == first
    assert files_of("out") == before


@pytest.mark.parametrize("has_record", [True, False])
def test_another_releases_unfinished_run_is_left_as_it_is(run, has_record):
    folder = run().folder
    (folder / "results.json").unlink()
    as_if_by_another_release(folder) if has_record else (folder / "progress.json").unlink()
    before = files_of(folder)
    with pytest.raises(sp.InputError, match="unfinished run of another release"):
        run(folder)
    assert run().folder != folder
    assert files_of(folder) == before


def test_without_out_only_an_unfinished_run_of_the_same_experiment_is_taken_up(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(profiles, "fold_log_likelihood", interrupt)
        stopped = run()
    other, resumed, again = run(seed=1), run(), run()
    assert (stopped.interrupted, resumed.interrupted) == (True, False)
    assert other.folder != stopped.folder == resumed.folder != again.folder != other.folder
    assert outcome(resumed) == outcome(again)


def test_two_runs_cannot_write_one_folder(run):
    expected = run("out").to_json()
    inputs = json.loads(Path("out/progress.json").read_text())["inputs"]
    with (
        open_folder("out", "small", load_config("small.toml"), inputs),
        pytest.raises(sp.InputError, match="Another run is writing to out"),
    ):
        run("out")
    assert run("out").to_json() == expected


def test_a_changed_problem_file_is_another_experiment(run, ladder_files):
    config = 'problems = [{name = "domain.rddl", instance = "instance.rddl"}]\n'
    config += "learning = {max_iterations = 1, baseline = false}"
    before = models(run("out", config).folder)
    ladder_files[0].write_text(ladder_files[0].read_text().replace("0.7", "0.6"))
    with pytest.raises(sp.InputError, match="other problem or data files"):
        run("out", config)
    assert models(Path("out")) == before


def test_someone_elses_folder_is_left_alone(run, tmp_path):
    with pytest.raises(sp.InputError, match="something other than this experiment"):
        run(tmp_path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["bits.csv", "small.toml"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("progress.json", '"nodes": ', '"nodes": 1', "is damaged"),
        ("progress.json", "}", "", "is damaged"),
        ("progress.json", '"version": 1', '"version": 9', "Upgrade"),
        ("results.json", '"nodes": ', '"knots": ', "is damaged"),
        ("config.toml", "version 1", "version 9", "Upgrade"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(run, name, old, new, message):
    path = run("out", CONFIGS["recurrent"]).folder / name
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(sp.InputError, match=message):
        run("out", CONFIGS["recurrent"])


def test_a_full_disk_is_named_and_the_run_resumes(run):
    expected, before = outcome(run("whole")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        with pytest.raises(OSError, match=r"iteration-00\.spmn") as failure:
            run("out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert failure.value.errno == errno.EFBIG
    assert models(Path("out")) == {}
    assert outcome(run("out")) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_kill_in_mid_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "model.spmn").write_text("old")
    script = (
        "import os, sys; from spmn_common.files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as f: f.write(b'new'); f.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    write_bytes(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(sp.InputError, match="not a regular file"):
        write_bytes(pipe, b"new")


def test_ctrl_c_inside_a_kernel_keeps_the_best_network(navigation, monkeypatch):
    """Numba notices the signal while it wraps a tuple of arrays, and raises SystemError."""

    @numba.njit(nogil=True)
    def interrupted(send, number):
        send(number)
        return np.zeros(1), np.zeros(1)

    def grow_once(table, limits, *rest):
        return grow(table, limits, *rest) if limits.max_depth == 1 else interrupted(send, 2)

    send, grow = ctypes.CDLL(None)["raise"], series.grow
    send.argtypes = [ctypes.c_int]
    interrupted(send, 0)  # Compiles it, and sends nothing.
    monkeypatch.setattr(series, "grow", grow_once)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert len(sp.AnytimeSPMN().fit(sp.collect(navigation, 100)).iterations_) == 1
    finally:
        signal.signal(signal.SIGINT, before)
