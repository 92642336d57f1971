import json
import os
import site
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import spmn_planning as sp
from addresses import is_loopback
from spmn_rollouts.engines.loopback import loopback_environment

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


def survivors(processes):
    _, left = psutil.wait_procs(processes, timeout=5)
    return [each for each in left if each.status() != psutil.STATUS_ZOMBIE]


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
        large = sp.problem("SysAdmin_MDP_ippc2011", 5, horizon=4)
        planned = sp.plan(large, None, max_iterations=1)
        assert sp.evaluate(planned, large, runs=50, engine=engine) == sp.evaluate(
            planned, large, runs=50
        )
        # The name stands for the engine that is open, which is left running.
        assert sp.evaluate("random", navigation, engine="ray", workers=1) == sp.evaluate(
            "random", navigation
        )
        with pytest.raises(sp.InputError, match="Actions must be from 0 to 3"):
            sp.evaluate(Broken(), navigation, engine=engine)
        with pytest.raises(ZeroDivisionError):
            engine.submit(divmod, engine.share(1), 0).result()
        with pytest.raises(TypeError, match="pickle"):
            engine.submit(id, threading.Lock()).result()
        assert engine.submit(os.getenv, "RAY_AUTH_MODE").result() == "token"
        started = set(psutil.Process().children(recursive=True)) - before
        assert [each.name() for each in started].count("raylet") == 1
        addresses = [
            each.laddr.ip
            for process in (psutil.Process(), *started)
            for each in process.net_connections()
        ]
    assert addresses
    assert all(map(is_loopback, addresses))
    assert survivors(started) == []


def test_a_cluster_that_loses_a_worker_and_a_node_gives_the_same_numbers(tmp_path, local_numbers):
    line = [sys.executable, Path(__file__).with_name("cluster_driver.py"), tmp_path]
    with loopback_environment() as environment:
        subprocess.run(line, env=environment, check=True, timeout=240)
    found = json.loads((tmp_path / "found.json").read_text())
    assert numbers(found.pop("run")) == local_numbers
    assert found == {
        "same episodes": True,
        "same evaluation": True,
        "left running": True,
        "drivers": 2,
    }


USERS_SCRIPT = """
import json, os, sys
from pathlib import Path
import spmn_planning as sp
import numpy  # It sets a variable while it loads.
from beside import home

changes = []
sys.addaudithook(lambda event, what: event in ("os.putenv", "os.unsetenv") and changes.append(what))
with sp.open_engine("ray", workers=1) as engine:
    Path("~/early").expanduser().touch()
    found = [engine.submit(home).result(), repr(changes), "ray" in sys.modules]
    print(json.dumps(found), flush=True)
    input()
"""


def test_a_program_keeps_its_environment_and_nothing_outlives_its_killing(tmp_path):
    (tmp_path / "script.py").write_text(USERS_SCRIPT)
    (tmp_path / "beside.py").write_text("import os\ndef home(): return os.environ['HOME']")
    (own_home := tmp_path / "home").mkdir()
    environment = os.environ | {"HOME": str(own_home), "PYTHONUSERBASE": site.getuserbase()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    line = [sys.executable, tmp_path / "script.py"]
    with psutil.Popen(line, env=environment, **pipes) as program:
        home, changes, has_ray = json.loads(program.stdout.readline())
        started = program.children(recursive=True)
        program.kill()
    assert (changes, has_ray) == ("[]", False)
    assert [each.name for each in own_home.iterdir()] == ["early"]
    assert Path(home).name.startswith("spmn-ray-")
    assert len(started) > 4
    assert survivors(started) == []
    assert not Path(home).exists()


def test_an_engine_closes_while_ray_starts_and_reports_a_driver_that_dies():
    before = set(psutil.Process().children())
    with sp.open_engine("ray", workers=1) as engine:
        task = engine.submit(abs, -1)
        started = set(psutil.Process().children()) - before
        (driver,) = [each for each in started if "-m" in each.cmdline()]
        driver.kill()
        for each in (task, engine.submit(abs, -1)):
            with pytest.raises(ConnectionError, match="has ended"):
                each.result(timeout=10)
    with sp.open_engine("ray", workers=1) as engine:
        engine.submit(len, bytes(1 << 20))
        started |= set(psutil.Process().children(recursive=True)) - before
    assert survivors(started) == []
