"""A process that clears up after one private cluster, however its driver ends.

Ray's agents would outlive a killed driver by a minute or more, and its folder for good.
"""

import contextlib
import shutil
import sys
import time


def reap(home: str) -> None:
    import psutil

    def is_ours(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            line = " ".join(process.cmdline())
            is_ray = line.startswith("ray::") or f"{home}/session_" in line
            return is_ray and process.environ().get("HOME") == home
        return False

    while found := [each for each in psutil.process_iter() if is_ours(each)]:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read(1)  # Returns when the driver says so, or dies.
    reap(sys.argv[1])
