import os
import subprocess
import sys

import pytest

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


@pytest.mark.parametrize(
    "statement",
    [
        "import spmn_own.deep.constants as c",
        "import os, spmn_own.deep.constants",
        "from spmn_own.deep import constants as c",
        "from spmn_own.deep import (  # (both)\n    other,\n    constants as c,\n)",
        "from spmn_own.between import STEP",
        "from spmn_own import STEP",
        "from .deep.constants import STEP",
        "from . import between",
        "if True:\n    from .deep.other import STEP",
    ],
)
def test_the_digest_follows_every_form_of_import(statement, tmp_path):
    files = {
        "__init__.py": "from .between import STEP",
        "between.py": "from spmn_own.deep.constants import STEP",
        "deep/__init__.py": "",
        "deep/other.py": "from ..between import STEP",
        "deep/constants.py": "STEP = 1",
        "unused.py": "",
        "kernels.py": f'"""\nimport spmn_own is how\n"""\n{statement}',
    }
    (tmp_path / "spmn_own" / "deep").mkdir(parents=True)

    def digest(changes):
        for name, content in (files | changes).items():
            (tmp_path / "spmn_own" / name).write_text(content)
        script = "import spmn_own.kernels, spmn_common.sources as s\n"
        script += "print(s.source_digest('spmn_own.kernels'))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path)

    assert digest({}) == digest({"unused.py": "1"}) != digest({"deep/constants.py": "STEP = 2"})
