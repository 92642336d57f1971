import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import spmn_planning as sp
from addresses import is_loopback

TINY = """
problems = ["skill-teaching"]
episodes = 3000
learning = {max_iterations = 2, folds = 2}
evaluation = {batches = 5, runs = 999}
"""


def numbers(results):
    """A run's figures, less its timings."""
    found = results["problems"]["skill-teaching"]
    return [point | {"seconds": None} for point in (*found["iterations"], found["baseline"])]


@pytest.fixture
def local_numbers(tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    return numbers(sp.run(tmp_path / "tiny.toml", tmp_path / "local", engine="local").to_json())


def test_a_private_cluster_listens_on_loopback_gives_the_same_numbers_and_ends(
    navigation, navigation_model
):
    class Broken:
        def act(self, turn):
            return np.full(len(turn), 9)

    before = set(psutil.Process().children(recursive=True))
    with sp.open_engine("ray", workers=3) as engine:
        assert sp.evaluate(navigation_model, navigation, engine=engine) == sp.evaluate(
            navigation_model, navigation
        )
        # A Ray that is initialised already is used, and left running.
        assert sp.evaluate("random", navigation, engine="ray", workers=1) == sp.evaluate(
            "random", navigation
        )
        with pytest.raises(sp.InputError, match="Actions must be from 0 to 3"):
            sp.evaluate(Broken(), navigation, engine=engine)
        started = set(psutil.Process().children(recursive=True)) - before
        addresses = [
            each.laddr.ip
            for process in (psutil.Process(), *started)
            for each in process.net_connections()
        ]
    assert addresses
    assert all(map(is_loopback, addresses))
    _, left = psutil.wait_procs(started, timeout=10)
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []


def test_a_cluster_that_loses_a_worker_and_a_node_gives_the_same_numbers(tmp_path, local_numbers):
    subprocess.run(
        [sys.executable, Path(__file__).with_name("cluster_driver.py"), tmp_path],
        check=True,
        timeout=240,
    )
    found = json.loads((tmp_path / "found.json").read_text())
    assert numbers(found.pop("run")) == local_numbers
    assert found == {"same episodes": True, "same evaluation": True, "drivers": 2}


def test_nothing_outlives_a_killed_driver():
    script = (
        "import spmn_planning as sp, os\n"
        "with sp.open_engine('ray', workers=1) as engine:\n"
        "    print(engine.submit(os.getenv, 'HOME').result(), flush=True), input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", script], **pipes) as driver:
        home, started = Path(driver.stdout.readline().strip()), driver.children(recursive=True)
        assert home.name.startswith("spmn-ray-")
        driver.kill()
    _, left = psutil.wait_procs(started, timeout=5)
    assert len(started) > 4
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
    assert not home.exists()
