"""Stop `spmn run` at random moments, check what it leaves, and resume it until it finishes.

Each finished folder must have the numbers of an uninterrupted run. The argument is the least
number of stops.
"""

import collections
import contextlib
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import psutil

import spmn_planning as sp
from common import SPMN, row, table

FAULTS = ("SIGKILL", "Ctrl-C", "no room to write")
MARK = "SPMN_FAULT_TRIAL"
"""Every process of a run inherits this variable, so orphans can be found."""

IS_WHOLE = {
    ".spmn": sp.load,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".toml": lambda path: tomllib.loads(path.read_text())["evaluation"],
    ".csv": lambda path: path.read_text().endswith("\n") and len(pd.read_csv(path)),
    ".html": lambda path: path.read_text().rstrip().endswith("</html>"),
    ".pdf": lambda path: path.read_bytes().rstrip().endswith(b"%%EOF"),
    ".svg": ElementTree.parse,
}


def broken_files(folder):
    def is_whole(path):
        with contextlib.suppress(Exception):
            return bool(IS_WHOLE[path.suffix](path))

    files = [each for each in folder.rglob("*") if each.is_file() and each.name != ".lock"]
    return [each for each in files if not is_whole(each)]


def survivors(mark, seconds=5):
    deadline = time.monotonic() + seconds
    while True:
        found = psutil.process_iter(["environ", "name"], ad_value={})
        left = [each for each in found if (each.info["environ"] or {}).get(MARK) == mark]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.1)


def numbers(folder):
    profile = pd.read_csv(folder / "profile.csv").drop(columns="seconds").to_csv()
    return profile, {each.relative_to(folder): each.read_bytes() for each in folder.rglob("*.spmn")}


def attempt(folder, engine, fault=None, moment=None):
    """Returns the exit status, and standard error."""
    line = [*SPMN, "run", "quick", "--out", folder, "--engine", engine]
    settings = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {MARK: str(folder)}
    with subprocess.Popen(line, env=environment, start_new_session=True, **settings) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(moment)
        with contextlib.suppress(ProcessLookupError):
            if fault == "SIGKILL":
                process.kill()
            elif fault == "Ctrl-C":
                os.killpg(process.pid, signal.SIGINT)
            elif fault:
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (700, 700))
        errors = process.communicate(timeout=120)[1]
    return process.returncode, errors


def main(least=60):
    # A background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng, counts = random.Random(0), collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as top:
        seconds = {}
        for engine in ("local", "ray"):
            started = time.monotonic()
            attempt(Path(top, engine), engine)
            seconds[engine] = time.monotonic() - started
        expected, stops, finished, same = numbers(Path(top, "local")), 0, 0, 0
        while stops < least:
            folder, status = Path(top, str(finished)), None
            while status != 0:
                engine, fault = rng.choice(list(seconds)), rng.choice(FAULTS)
                status, errors = attempt(folder, engine, fault, rng.uniform(0.3, seconds[engine]))
                found = {
                    "stops": status != 0,
                    "broken files": len(broken_files(folder)),
                    "processes left": len(survivors(str(folder))),
                    "tracebacks": "Traceback" in errors,
                }
                counts[engine, fault].update(found)
                stops += status != 0
                if any(list(found.values())[1:]):
                    print(engine, fault, status, found, errors[-1500:], file=sys.stderr)
            finished, same = finished + 1, same + (numbers(folder) == expected)
    table("engine", "fault", *found)
    for case, own in sorted(counts.items()):
        row(*case, *(own[name] for name in found))
    print(f"\n{same} of {finished} resumed runs have the uninterrupted run's numbers and models.")
    return same < finished or any(own.total() > own["stops"] for own in counts.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
