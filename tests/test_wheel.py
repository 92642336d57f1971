"""The built wheel, installed read-only and used from somewhere else."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from spmn_common.files import cache_folder

ROOT = Path(__file__).parents[1]


def files_in(folder):
    return {each: each.lstat().st_mtime_ns for each in folder.rglob("*")}


@pytest.fixture
def installed(tmp_path):
    """An environment with the wheel alone. It borrows the dependencies of this one."""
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


def test_the_quick_run_writes_only_where_it_should(installed, tmp_path):
    work, home, scratch = (tmp_path / name for name in ("étude un", "my home", "tmp é"))
    for folder in (work, home, scratch):
        folder.mkdir()
    for name in ("envs", "rollouts", "common", "configs"):
        (work / f"{name}.py").write_text("raise SystemExit('This file is the user\\'s own.')")
    before = files_in(installed), set(work.iterdir())
    environment = {"PATH": os.defpath, "HOME": home, "TMPDIR": scratch, "PYTHONPATH": work}
    environment |= {"XDG_CACHE_HOME": cache_folder().parent, "NUMBA_BOUNDSCHECK": "1"}
    # Without its capabilities, root is bound by permissions as anyone is.
    is_root = os.geteuid() == 0 and shutil.which("setpriv")
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if is_root else []
    done = subprocess.run(
        [*as_user, installed / "bin" / "spmn", "run", "quick", "--json"],
        cwd=work,
        env=environment,
        stdout=subprocess.PIPE,
        check=True,
        timeout=200,
    )
    results = json.loads(done.stdout)
    for found in results["problems"].values():
        assert found["iterations"][found["best"]]["exact"] == pytest.approx(found["optimal"])
    assert (work / results["folder"] / "report.html").exists()
    assert (files_in(installed), set(work.iterdir()) - {work / "runs"}) == before
    assert [*home.iterdir(), *scratch.iterdir()] == []
