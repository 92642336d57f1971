"""Run by test_ray.py: start three nodes on loopback, join them, and lose a worker and a node.

It is given `loopback_environment`, which its drivers inherit as they would on a cluster's machine.
"""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import spmn_planning as sp
from spmn_rollouts.engines.loopback import NODE_SETTINGS


class Watched(sp.RandomPolicy):
    """Says where it runs, and waits there until the damage is done."""

    def __init__(self, folder):
        self.folder = folder

    def act(self, turn):
        import ray

        (self.folder / f"{ray.get_runtime_context().get_node_id()}.{os.getpid()}").touch()
        wait_for(lambda: (self.folder / "go").exists())
        return super().act(turn)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def main(folder):
    assert Path.home().name.startswith("spmn-ray-"), "Ray would reach outside this machine."
    import ray
    from ray.cluster_utils import Cluster

    problem, sizes = sp.problem("game-of-life"), {"batches": 6, "runs": 3000, "exact": False}
    node = NODE_SETTINGS | {"num_cpus": 1, "object_store_memory": 80 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0})
    try:
        kept, doomed = cluster.add_node(**node), cluster.add_node(**node)
        with sp.open_engine("ray", cluster.address) as engine, ThreadPoolExecutor(1) as thread:
            collected = sp.collect(problem, 999, engine=engine)
            running = thread.submit(sp.evaluate, Watched(folder), problem, engine=engine, **sizes)
            victim = wait_for(lambda: next(folder.glob(f"{kept.node_id}.*"), None))
            wait_for(lambda: any(folder.glob(f"{doomed.node_id}.*")))
            os.kill(int(victim.suffix[1:]), signal.SIGKILL)
            wait_for(lambda: len(list(folder.glob(f"{kept.node_id}.*"))) > 1)
            cluster.remove_node(doomed, allow_graceful=False)
            (folder / "go").touch()
            survived = running.result()
        job = subprocess.run(
            [
                sys.executable,
                "-m",
                "spmn_planning",
                "run",
                folder / "tiny.toml",
                "--out",
                folder / "run",
                "--json",
            ],
            env=os.environ | {"RAY_ADDRESS": cluster.address},
            stdout=subprocess.PIPE,
            check=True,
            timeout=120,
        )
        jobs = len(list(Path(cluster.head_node.get_logs_dir_path()).glob("python-core-driver-*")))
        ray.init(cluster.address)
        on_own_ray = sp.evaluate("random", problem, engine="ray", workers=1, **sizes)
        is_left_running = ray.is_initialized()
    finally:
        ray.shutdown()
        cluster.shutdown()
    found = {
        "same episodes": bool(
            (collected.observations == sp.collect(problem, 999).observations).all()
        ),
        "same evaluation": survived == on_own_ray == sp.evaluate("random", problem, **sizes),
        "left running": is_left_running,
        "drivers": jobs,
        "run": json.loads(job.stdout),
    }
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
