"""A process that clears up after one private cluster, however the program that wanted it ends.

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
            return process.environ().get("HOME") == home
        return False

    # A process shows no environment for a moment as it starts, so it takes two clear looks.
    clear_looks = 0
    while clear_looks < 2:
        found = [each for each in psutil.process_iter() if is_ours(each)]
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        clear_looks = 0 if found else clear_looks + 1
        time.sleep(0.05)
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read(1)  # Returns when the program says so, or dies.
    reap(sys.argv[1])
