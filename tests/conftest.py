import json
import os
import textwrap

import pytest

import spmn_planning as sp
from spmn_planning.cli import main

# Numba is not imported yet. With this, any read out of bounds in any test is an error.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
# Tests run side by side: idle threads would spin, and Ray's workers would wait behind the rest.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", RAY_worker_niceness="0")


@pytest.fixture
def rddl(tmp_path):
    """Write a small problem from its parts, and return the paths of its two files."""

    def write(
        pvariables,
        cpfs,
        reward="0",
        *,
        types="",
        more="",
        init="",
        horizon=3,
        actions=1,
        discount=1.0,
    ):
        domain, instance = tmp_path / "domain.rddl", tmp_path / "instance.rddl"
        domain.write_text(
            textwrap.dedent(f"""\
                domain small {{
                    types {{ {types} }};
                    pvariables {{ {pvariables} }};
                    cpfs {{ {cpfs} }};
                    reward = {reward};
                    {more}
                }}
            """)
        )
        instance.write_text(
            "non-fluents none { domain = small; }\n"
            "instance one { domain = small; non-fluents = none;\n"
            + (f"init-state {{ {init} }};\n" if init else "")
            + f"max-nondef-actions = {actions}; horizon = {horizon}; discount = {discount}; }}\n"
        )
        return domain, instance

    return write


@pytest.fixture
def ladder_files(rddl):
    """Climb for a reward of 1 a rung, or bank for 2 once off the ground, which ends the episode."""
    return rddl(
        """rung : {state-fluent, int, default = 0}; banked : {state-fluent, bool, default = false};
           climb : {action-fluent, bool, default = false};
           bank : {action-fluent, bool, default = false};""",
        "rung' = if (climb ^ Bernoulli(0.7)) then rung + 1 else rung; banked' = bank;",
        "2 * rung * bank - 0.25 * climb",
        more="action-preconditions { bank => rung > 0; climb => rung < 2; };"
        "termination { banked; };",
        horizon=4,
        discount=0.9,
    )


@pytest.fixture
def ladder(ladder_files):
    return sp.problem(*ladder_files)


@pytest.fixture(scope="session")
def navigation():
    return sp.problem("navigation")


@pytest.fixture(scope="session")
def navigation_model(navigation):
    return sp.LearnSPMN(random_state=0).fit(sp.collect(navigation, 30_000)).model_


@pytest.fixture
def spmn(capsys):
    """Run the command line in this process. Returns its output, parsed if it is JSON."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        if status == 2:
            assert not out
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
