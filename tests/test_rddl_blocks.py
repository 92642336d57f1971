"""Every part of a file counts, or the file is refused."""

import pytest

import spmn_planning as sp
from rddl_paths import PATHS, domain, instance, rewards, write
from spmn_envs.catalog import find_source, repository
from spmn_envs.gym.making import make_env
from spmn_envs.parsing import RDDLText, parse
from spmn_envs.variables import action_assignment

PAID = domain("PAY", "PAY : {non-fluent, real, default = 0.5};")
SHOP = domain(
    "sum_{?t : thing} PRICE(?t)",
    "PRICE(thing) : {non-fluent, int, default = 1};",
    more="types { thing : object; };",
)
NAMING = instance("non-fluents = nf;")


def constants(sections, name="nf", of="d"):
    return f"non-fluents {name} {{ domain = {of}; {sections} }}\n"


def pay(amount, name="nf"):
    return constants(f"non-fluents {{ PAY = {amount}; }};", name)


READ = {
    "no non-fluents block": ([PAID, instance()], [0.5] * 3),
    "the block that is named": ([PAID, pay(1), pay(100, "other"), NAMING], [1] * 3),
    "blocks in any order": ([NAMING, pay(2), PAID], [2] * 3),
    "the domain that is named": ([domain("7"), domain("9", name="e"), instance()], [7] * 3),
    "non-fluents in the instance": ([PAID, instance("non-fluents { PAY = 4; };")], [4] * 3),
    "objects in the instance": ([SHOP, instance("objects { thing : {a, b}; };")], [2] * 3),
    "objects and values in both": (
        [
            SHOP,
            constants("objects { thing : {a, b}; }; non-fluents { PRICE(a) = 10; };"),
            instance(
                "non-fluents = nf; objects { thing : {b, c}; }; non-fluents { PRICE(c) = 100; };"
            ),
        ],
        [111] * 3,
    ),
    "repeated sections of non-fluents": (
        [
            SHOP,
            constants(
                "objects { thing : {a}; thing : {b}; }; objects { thing : {c}; };"
                "non-fluents { PRICE(a) = 10; }; non-fluents { PRICE(b) = 100; };"
            ),
            NAMING,
        ],
        [111] * 3,
    ),
    "repeated fluents, definitions and initial states": (
        [
            domain(
                "n + m",
                more="pvariables { m : {state-fluent, int, default = 0}; }; cpfs { m' = m; };",
            ),
            instance("init-state { n = 1; }; init-state { m = 10; };"),
        ],
        [11, 12, 13],
    ),
    "repeated terminations": (
        [domain("1", more="termination { n == 1; }; termination { n == 9; };"), instance()],
        [1],
    ),
    "repeated invariants": (
        [domain("1", more="state-invariants { n < 2; }; state-invariants { n < 9; };"), instance()],
        [1, 1],
    ),
    "a terminal initial state": ([domain("1", more="termination { n == 0; };"), instance()], [0]),
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("case", READ)
def test_what_is_read(tmp_path, case, path):
    blocks, expected = READ[case]
    assert rewards(PATHS[path](write(tmp_path, *blocks))) == expected


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("section", ["action-preconditions", "state-action-constraints"])
def test_repeated_constraints_all_hold(tmp_path, section, path):
    rules = f"{section} {{ go => n > 0; }}; {section} {{ go => n < 2; }};"
    file = write(tmp_path, domain("10 * go", more=rules), instance())
    assert rewards(PATHS[path](file), action=1) == [0, 10, 0]


REFUSED = {
    "Name the instance file too": [PAID],
    "several instances: i, j": [PAID, instance(), instance(name="j")],
    "several domain blocks": [PAID, PAID, instance()],
    "several non-fluents blocks": [PAID, pay(1), pay(2), NAMING],
    "Unknown non-fluents 'nf'": [PAID, pay(1, "other"), NAMING],
    "no non-fluents block called 'nf'": [PAID, NAMING],
    "Add 'non-fluents = nf;'": [PAID, pay(1), instance()],
    "line 8: in instance 'i': Unknown domain 'e'": [PAID, instance(of="e")],
    "it is for domain 'e', not 'd'": [PAID, constants("", of="e"), NAMING],
    "'reward' is set twice": [domain("1", more="reward = 2;"), instance()],
    "'horizon' is set twice": [PAID, instance("horizon = 9;")],
    "'discount' section is missing": [PAID, "instance i { domain = d; horizon = 3; }"],
    "horizon must be a number": [PAID, "instance i { horizon = pos-inf; discount = 0.9; }"],
    "objects of colour": [PAID, instance("objects { colour : {green}; };")],
    "distinct initial values.*PAY": [
        PAID,
        pay(1),
        instance("non-fluents = nf; non-fluents { PAY = 2; };"),
    ],
    "<m> referenced in init-state": [PAID, instance("init-state { m = 1; };")],
    "<PAID> referenced in non-fluents": [PAID, instance("non-fluents { PAID = 1; };")],
    "n is of type int, and cannot be 2.7": [PAID, instance("init-state { n = 2.7; };")],
    "n outgrows a 32-bit": [PAID, instance("init-state { n = 3000000000; };")],
    "PRICE is of type int, and cannot be 0.5": [
        SHOP,
        instance("objects { thing : {a}; }; non-fluents { PRICE(a) = 0.5; };"),
    ],
    "TINT is of type colour, and cannot be 1": [
        domain(pvariables="TINT : {non-fluent, colour, default = @red};"),
        instance("non-fluents { TINT = 1; };"),
    ],
    "initial state breaks the invariant 'n > 0'": [
        domain(more="state-invariants { n > 0; };"),
        instance(),
    ],
    "the constraint 'PAY > 1' does not hold": [
        PAID.replace("reward", "state-action-constraints { PAY > 1; }; reward"),
        instance(),
    ],
}


@pytest.mark.parametrize("path", ["compiled", "slow"])
@pytest.mark.parametrize("message", REFUSED)
def test_what_is_refused(tmp_path, message, path):
    with pytest.raises(sp.InputError, match=f"problem.rddl.*{message}"):
        PATHS[path](write(tmp_path, *REFUSED[message]))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("section", ["action-preconditions", "state-action-constraints"])
def test_a_constraint_on_the_state_alone_is_not_ignored(tmp_path, section, path):
    file = write(tmp_path, domain("1", more=f"{section} {{ n < 2; }};"), instance())
    with pytest.raises(sp.InputError, match=r"no action is legal.*'n < 2'"):
        rewards(PATHS[path](file))
    assert sp.solve(sp.problem(file, horizon=2)).value == 2


def test_an_instance_file_overrides_the_sample_in_the_domains_file(tmp_path):
    whole = write(tmp_path, PAID, pay(1), NAMING)
    own = write(tmp_path, pay(5), NAMING, name="own.rddl")
    assert [sp.solve(sp.problem(whole, each)).value for each in (None, own)] == [3, 15]
    with pytest.raises(sp.InputError, match=r"values.rddl: there is no instance block"):
        sp.problem(whole, write(tmp_path, pay(5), name="values.rddl"))


def test_an_action_fluent_may_be_called_noop(tmp_path):
    text = domain("3 * noop", "noop : {action-fluent, bool, default = false};")
    file = write(tmp_path, text, instance("max-nondef-actions = 1;"))
    problem = sp.problem(file)
    assert problem.actions == ("noop", "go", "noop=True")
    assert [rewards(make(file), action=2) for make in PATHS.values()] == [[3] * 3] * 3
    assert [action_assignment(name) for name in problem.actions[::2]] == [{}, {"noop": True}]


def test_large_sums_of_costs_are_compared_exactly(tmp_path):
    text = domain(
        "go + buy",
        "buy : {action-fluent, bool, default = false};",
        more="action-preconditions { 100000000 * buy + go <= 100000000; };",
    )
    assert sp.problem(write(tmp_path, text, instance())).actions == ("noop", "go", "buy")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_text_as_editors_save_it(tmp_path, encoding):
    text = "// Zähler\n" + domain("n\xa0+ 1") + "\f" + instance()
    (tmp_path / "saved.rddl").write_text(text, encoding, newline="\r\n")
    assert sp.solve(sp.problem(tmp_path / "saved.rddl")).value == 6


def test_every_domain_of_the_repository_keeps_the_rules():
    for name in repository():
        source = find_source(name)
        assert parse(RDDLText.read(source.domain, source.instance)).horizon > 0


def test_a_domain_with_a_file_for_each_instance():
    assert repository()["WildlifePreserve_ippc2018"].instances == [str(n) for n in range(1, 21)]
    assert find_source("WildlifePreserve_ippc2018", 12).domain.parent.name == "p12"
    assert make_env("WildlifePreserve_ippc2018").action_space.n == 4
