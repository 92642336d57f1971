import os
import subprocess
import sys

KERNEL = """
from spmn_common.kernels import kernel
from spmn_own_constants import STEP

@kernel
def stepped(number):
    return number + STEP

print(stepped(1), stepped(1.5))
"""


def test_kernels_are_reused_until_what_they_import_changes(tmp_path):
    (tmp_path / "own.py").write_text(KERNEL)

    def run(step, cache=tmp_path / "cache"):
        (tmp_path / "spmn_own_constants.py").write_text(f"STEP = {step}")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        line = [sys.executable, "-B", tmp_path / "own.py"]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.strip(), "Compiling" in done.stderr

    assert [run(1), run(1), run(2)] == [("2 2.5", True), ("2 2.5", False), ("3 3.5", True)]
    assert run(2, cache=tmp_path / "own.py" / "not a folder") == ("3 3.5", True)
