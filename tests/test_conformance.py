import dataclasses
import re

import pytest

import spmn_planning as sp
from random_rddl import write_random_problem
from spmn_envs import check_conformance
from spmn_envs.catalog import BUILT_IN
from spmn_envs.parsing import RDDLText

# Between them: enums, integers, concurrency, constraints, termination, observations, Poisson draws.
SUBSET = [
    "SysAdmin_POMDP_ippc2011",
    "Tamarisk_MDP_ippc2014",
    "EarthObservation_ippc2018",
    "RedFinnedBlueEye_ippc2018",
    "Blackjack_arcade",
    "TSP_or",
    "Elevators",
]


@pytest.mark.parametrize("name", [*BUILT_IN, *SUBSET])
def test_steps_match_pyrddlgym(name):
    found = check_conformance(sp.problem(name), steps=100)
    assert found.disagreements == []
    assert found.steps == 100
    assert found.exact_values


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_match_pyrddlgym(tmp_path, seed):
    problem = sp.problem(write_random_problem(tmp_path, seed))
    found = check_conformance(problem, steps=40, seed=seed)
    assert (found.disagreements, found.refused_steps) == ([], 0)


def test_ill_typed_programs_match_pyrddlgym_or_name_the_fluent(tmp_path):
    refused = 0
    for seed in range(40):
        try:
            problem = sp.problem(write_random_problem(tmp_path, seed, "types"))
        except sp.InputError as error:
            assert re.search(
                r"rddl: in (shared|flag'|shade'|height'|lit'|the reward): ", str(error)
            )
            refused += 1
        else:
            assert check_conformance(problem, steps=8, seed=seed).disagreements == []
    assert 10 < refused < 35


def test_both_simulators_refuse_the_same_undefined_steps(tmp_path):
    files = [write_random_problem(tmp_path, seed, "arithmetic") for seed in range(15)]
    found = [check_conformance(sp.problem(file), steps=15) for file in files]
    assert [each.disagreements for each in found] == [[]] * 15
    assert 20 < sum(each.refused_steps for each in found) < 200


@pytest.mark.parametrize("seed", range(25, 36))
def test_random_programs_have_the_exact_values_that_rollouts_show(tmp_path, seed):
    problem = sp.problem(write_random_problem(tmp_path, seed), horizon=3)
    solution = sp.solve(problem)
    for policy, value in (
        (sp.RandomPolicy(), solution.random),
        (sp.OptimalPolicy(solution), solution.value),
    ):
        found = sp.evaluate(policy, problem, batches=1, runs=20_000, exact=False)
        assert found.mean == pytest.approx(value, abs=5 * found.stderr + 1e-9)
        assert sp.exact_value(policy, problem) == pytest.approx(value)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("Bernoulli(0.7)", "Bernoulli(0.4)", "distribution"),
        ("rung + 1", "rung + 2", "rung"),
        ("0.25 * climb", "0.26 * climb", "the reward"),
        ("rung > 0", "rung > 1", "legality of bank"),
        ("{ banked; }", "{ banked ^ (rung > 1); }", "termination"),
    ],
)
def test_a_planted_fault_is_caught(ladder_files, right, wrong, complaint):
    domain, instance = ladder_files
    true_text = RDDLText.read(domain, instance)
    domain.write_text(domain.read_text().replace(right, wrong))
    faulty = dataclasses.replace(sp.problem(domain, instance), source=true_text)
    assert complaint in " ".join(check_conformance(faulty, steps=800).disagreements)


def test_a_fault_planted_in_the_compiler_is_caught(tmp_path, monkeypatch):
    from spmn_envs.compiler.assembly import Assembler

    monkeypatch.setattr(Assembler, "xor", Assembler.or_)
    source = BUILT_IN["game-of-life"]
    copy = tmp_path / "domain.rddl"
    copy.write_bytes(source.domain.read_bytes())
    assert check_conformance(sp.problem(copy, source.instance), steps=50).disagreements
