"""The built wheel, installed read-only and used from somewhere else."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

import spmn_planning as sp
from addresses import is_loopback
from spmn_common.files import cache_folder
from spmn_planning.experiment import report

ROOT = Path(__file__).parents[1]
HAS_STRACE = bool(shutil.which("strace"))


def files_in(folder):
    return {each: each.lstat().st_mtime_ns for each in folder.rglob("*")}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the wheel alone. It borrows the dependencies of this one."""
    tmp_path = tmp_path_factory.mktemp("install")
    venv.create(folder := tmp_path / "Léa's tools", symlinks=True)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--quiet"]
    subprocess.run([*pip, "--no-deps", "--no-index", *tmp_path.glob("*.whl")], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert len(list(packages.glob("spmn_*/py.typed"))) == 4
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.fixture(scope="module")
def quick_run(installed, tmp_path_factory):
    """`spmn run quick` on Ray, traced if strace is there, as an ordinary user."""
    tmp_path = tmp_path_factory.mktemp("use")
    work, home, scratch = (tmp_path / name for name in ("étude un", "my home", "tmp é"))
    for folder in (work, home, scratch):
        folder.mkdir()
    for name in ("envs", "rollouts", "common", "configs"):
        (work / f"{name}.py").write_text("raise SystemExit('This file is the user\\'s own.')")
    before = files_in(installed), set(work.iterdir())
    environment = {"PATH": os.defpath, "HOME": home, "TMPDIR": scratch, "PYTHONPATH": work}
    environment |= {
        "XDG_CACHE_HOME": cache_folder().parent,
        **{k: v for k, v in os.environ.items() if k.startswith(("NUMBA", "RAY_worker"))},
    }
    # Without its capabilities, root is bound by permissions as anyone is.
    is_root = os.geteuid() == 0 and shutil.which("setpriv")
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if is_root else []
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    traced = ["strace", "-f", "--seccomp-bpf", "-e", calls, "-o", tmp_path / "trace"] * HAS_STRACE
    done = subprocess.run(
        [*traced, *as_user, installed / "bin" / "spmn", "run", "quick", "--json"],
        cwd=work,
        env=environment,
        stdout=subprocess.PIPE,
        check=True,
        timeout=200,
    )
    return SimpleNamespace(
        results=json.loads(done.stdout),
        work=work,
        before=before,
        strays=[*home.iterdir(), *scratch.iterdir()],
        trace=tmp_path / "trace",
    )


def test_the_quick_run_writes_only_where_it_should(installed, quick_run):
    work = quick_run.work
    assert (work / quick_run.results["folder"] / "report.html").exists()
    assert (files_in(installed), set(work.iterdir()) - {work / "runs"}) == quick_run.before
    assert quick_run.strays == []


def test_it_gives_the_numbers_of_the_checkout_without_ray(quick_run, tmp_path, monkeypatch):
    def numbers(results):
        found = results["problems"].values()
        return [
            p | {"seconds": None} for each in found for p in (*each["iterations"], each["baseline"])
        ]

    monkeypatch.setattr(report, "panels_of", lambda _: {})
    assert numbers(quick_run.results) == numbers(
        sp.run("quick", tmp_path, engine="local").to_json()
    )


@pytest.mark.skipif(not HAS_STRACE, reason="strace is not installed")
def test_it_names_no_outside_address(quick_run):
    calls = quick_run.trace.read_text()
    addresses = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', calls)
    assert addresses
    assert all(map(is_loopback, addresses))
    assert "htons(53)" not in calls
