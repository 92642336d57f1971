"""Value iteration on one core, once a problem is loaded, and how soon a large one is refused."""

import tempfile
import time
from pathlib import Path

import spmn_planning as sp
from common import row, table, use_one_core
from spmn_envs.catalog import find_source

ORIGINALS = [
    "Navigation",
    "CrossingTraffic",
    "SkillTeaching",
    "Elevators",
    "GameOfLife",
    "SysAdmin",
]


def sixteen_computers(folder):
    """SysAdmin with 16 machines, each fed by three others: every transition is dense."""
    names = [f"c{index}" for index in range(16)]
    links = " ".join(f"CONNECTED(c{(i + hop) % 16}, c{i});" for i in range(16) for hop in (1, 4, 9))
    path = Path(folder, "sixteen.rddl")
    path.write_text(f"""
        non-fluents net {{
            domain = sysadmin_mdp;
            objects {{ computer : {{{", ".join(names)}}}; }};
            non-fluents {{ {links} }};
        }}
        instance sixteen {{
            domain = sysadmin_mdp;
            non-fluents = net;
            init-state {{ {" ".join(f"running({name});" for name in names)} }};
            max-nondef-actions = 1; horizon = 40; discount = 1.0;
        }}
    """)
    return sp.problem(find_source("SysAdmin_MDP_ippc2011").domain, path)


def main():
    sp.solve(sp.problem("game-of-life"))
    sp.solve(sp.problem("navigation"))
    cases = {name: sp.problem(f"{name}_MDP_ippc2011") for name in ORIGINALS}
    cases |= {
        name: sp.problem(f"{name}_MDP_ippc2014") for name in ("Wildfire", "Tamarisk", "Traffic")
    }
    with tempfile.TemporaryDirectory() as folder:
        cases["SysAdmin, 16 machines"] = sixteen_computers(folder)
    cases |= {"SysAdmin, instance 10": sp.problem("SysAdmin_MDP_ippc2011", 10)}
    cases |= {name: sp.problem(f"{name}_rddlsim") for name in ("Logistics", "Pizza")}
    table("problem", "states", "optimal", "random", "seconds")
    for name, problem in cases.items():
        started = time.perf_counter()
        try:
            found = sp.solve(problem)
            cells = [f"{found.states:,}", f"{found.value:.6f}", f"{found.random:.6f}"]
        except sp.TooLargeError:
            cells = ["refused", "", ""]
        row(name, *cells, f"{time.perf_counter() - started:.2f}")


if __name__ == "__main__":
    use_one_core()
    main()
