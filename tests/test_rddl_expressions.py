"""Expressions mean what the language says, on every simulator, or give an error that names them."""

import math
import re

import pytest

import spmn_planning as sp
from rddl_paths import PATHS, domain, instance, rewards, write
from spmn_envs import check_conformance

MORE = """
    c : {state-fluent, colour, default = @red}; s : {state-fluent, size, default = @small};
    SHARE(colour) : {non-fluent, int, default = 0}; ratio(colour) : {interm-fluent, real};
"""
DEFINED = "n' = n + 1; c' = @blue; s' = s; ratio(?c) = 6 / (n + SHARE(?c));"


def with_reward(folder, reward, more=""):
    """`n` is 0, 1, 2. `c` is red and then blue. `ratio(@red)` is undefined at first."""
    text = domain(reward, MORE, DEFINED, more)
    return write(folder, text, instance("non-fluents { SHARE(@blue) = 1; };"))


VALUES = {
    "(n > 0) * (6 / n)": [0, 6, 3],
    "(6 / n) * n": [0, 6, 6],
    "(6 / n) * (n > 0) * 2": [0, 12, 6],
    "n * ln[n]": [0, 0, 2 * math.log(2)],
    "if (n > 0) then 6 / n else -1": [-1, 6, 3],
    "(n > 0) ^ (6 / n > 4)": [0, 1, 0],
    "(6 / n > 4) ^ (n > 0)": [0, 1, 0],
    "(6 / n < 4) ^ (n > 0)": [0, 0, 1],
    "(6 / n < 4) | (n == 0)": [1, 0, 1],
    "(n > 0) => (div[6, n] == 3)": [1, 0, 1],
    "switch (c) { case @red : 0, default : 6 / n }": [0, 6, 3],
    "ratio(@blue)": [6, 3, 2],
    "if (n == 0) then ratio(@blue) else ratio(c)": [6, 3, 2],
    "sum_{?c : colour} [SHARE(?c) * (4 / SHARE(?c))]": [4, 4, 4],
    "sum_{?c : colour} [if (n + SHARE(?c) > 0) then ratio(?c) else 0]": [6, 9, 5],
    "exists_{?c : colour} [ratio(?c) > 5]": [1, 1, 0],
    "prod_{?c : colour} [(1 - SHARE(?c)) * ratio(?c)]": [0, 0, 0],
    "(n > 5) * (1 / 0)": [0, 0, 0],
    "1 / (1 + exp[1000 * n])": [0.5, 0, 0],
    "min[2, exp[1000 * n]]": [1, 2, 2],
    "pow[2, -n]": [1, 0.5, 0.25],
    "pow[10, 10 * n]": [1, 1e10, 1e20],
    "(n * 3000000000) * (n * 3000000000)": [0, 9e18, 3.6e19],
    "prod_{?c : colour} [n * 3000000000]": [0, 9e18, 3.6e19],
    "div[n - 7, 2]": [-4, -3, -3],
    "mod[n - 7, 3] + 10 * mod[7, -3]": [-18, -20, -19],
    "round[n + 0.5] + 10 * round[-n - 0.5]": [0, -18, -18],
}


@pytest.mark.parametrize("reward", VALUES)
def test_values(tmp_path, reward):
    file = with_reward(tmp_path, reward)
    for make in PATHS.values():
        assert rewards(make(file)) == pytest.approx(VALUES[reward])
    assert sp.solve(sp.problem(file)).value == pytest.approx(sum(VALUES[reward]))


UNDEFINED = {
    "6 / n": "'6 / n' has no finite value",
    "n / n > 2": "'n / n' has no finite value",
    "if (6 / n > 2) then 1 else 0": "'6 / n'",
    "min[1, 6 / n]": "'6 / n'",
    "(6 / n > 1) ^ (5 / n < 1)": "/ n'",
    "(n + 1) * ratio(c)": "'6 / ( n + SHARE(?c) )'",
    "max_{?c : colour} [-ratio(?c)]": "'6 / ( n + SHARE(?c) )'",
    "(argmax_{?c : colour} ratio(?c)) == c": "'6 / ( n + SHARE(?c) )'",
    "div[6, n]": "'div[6, n]'",
    "mod[6, n]": "'mod[6, n]'",
    "sqrt[1 - n] > 0": "'sqrt[1 - n]'",
    "floor[ln[n]]": "'ln[n]'",
    "pow[n - 1, 0.5]": "'pow[n - 1, 0.5]'",
    "1 / 0 > n": "'1 / 0'",
    "exp[1000 * n] > 5": "compares a number that is not finite",
    "exp[1000] - exp[1000] > n": "compares a number that is not finite",
    "max[0, exp[1000 * n] - exp[999 * n]]": "compares a number that is not finite",
    "exp[1000 * n]": "is not a finite number",
}


@pytest.mark.parametrize("reward", UNDEFINED)
def test_an_undefined_value_never_reaches_a_result(tmp_path, reward):
    file = with_reward(tmp_path, reward)
    message = f"problem.rddl: the reward .*{re.escape(UNDEFINED[reward])}"
    for make in PATHS.values():
        with pytest.raises(sp.InputError, match=message):
            rewards(make(file))
    with pytest.raises(sp.InputError, match=message):
        sp.solve(sp.problem(file))


@pytest.mark.parametrize(
    ("rule", "place"),
    [
        ("termination { 1 / (n - 1) > 5; };", "a termination"),
        ("state-invariants { (n - 1) / (n - 1) > 0; };", "an invariant"),
        ("action-preconditions { go => (n / n > 0); };", "a constraint"),
    ],
)
def test_nor_does_it_decide_a_rule(tmp_path, rule, place):
    file = with_reward(tmp_path, "go", rule)
    for make in PATHS.values():
        with pytest.raises(sp.InputError, match=f"{place} is undefined"):
            rewards(make(file), action=1)
    found = check_conformance(sp.problem(file), steps=10)
    assert found.refused_steps
    assert not found.disagreements


@pytest.mark.parametrize("path", PATHS)
def test_nor_the_next_state(tmp_path, path):
    file = write(tmp_path, domain(cpfs="n' = floor[6 / n];"), instance())
    with pytest.raises(sp.InputError, match="n is undefined, because '6 / n'"):
        rewards(PATHS[path](file))


@pytest.mark.parametrize("path", PATHS)
def test_a_bad_parameter_names_its_fluent(tmp_path, path):
    file = write(tmp_path, domain(cpfs="n' = Poisson(1 / n);"), instance())
    with pytest.raises(sp.InputError, match=r"problem.rddl: (in )?n\b"):
        rewards(PATHS[path](file))


def test_a_deep_expression_is_quoted_in_short(tmp_path):
    file = with_reward(tmp_path, "(" * 250 + "1" + " / (n + 1))" * 249 + " / n)")
    with pytest.raises(sp.InputError, match=r"because '.{20,100} / n' has no finite value"):
        sp.solve(sp.problem(file))


def test_a_precondition_guards_a_division(tmp_path):
    file = with_reward(tmp_path, "6 / (n + 1 - go)", "action-preconditions { go => n > 0; };")
    assert sp.solve(sp.problem(file)).value == 6 + 6 + 3
    assert rewards(PATHS["compiled"](file), action=1) == [6, 6, 3]


def test_a_draw_guards_a_division(tmp_path):
    text = domain("k * (6 / k)", "k : {interm-fluent, int};", "n' = n; k = Binomial(2, 0.5);")
    problem = sp.problem(write(tmp_path, text, instance()))
    assert sp.solve(problem).value == pytest.approx(3 * 6 * 0.75)
    assert set(sp.collect(problem, 200).returns) == {0, 6, 12, 18}


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("n' = pow[2, n - 1];", "n' is an int, and is given a fraction"),
        ("n' = mod[(n + 2000000011) * 2000000011, 97];", "past 2\\^53"),
    ],
)
def test_an_integer_loses_no_digit(tmp_path, definition, message):
    with pytest.raises(sp.InputError, match=message):
        rewards(PATHS["compiled"](write(tmp_path, domain(cpfs=definition), instance())))


ILL_TYPED = {
    "n' = n / 2;": "gives real where int is needed",
    "n' = 2.7;": "gives real where int is needed",
    "n' = if (go) then 1 else 0.5;": "gives real where int is needed",
    "n' = avg_{?c : colour} n;": "gives real where int is needed",
    "n' = div[n, 2.5];": "argument of div gives real",
    "n' = Binomial(2.5, 0.5);": "argument of Binomial gives real",
    "n' = @red == @small;": "different types: colour and size",
    "n' = @red == 0;": "different types: colour and int",
    "n' = @red < @blue;": "argument of < gives colour",
    "n' = @blue + 1;": r"argument of \+ gives colour",
    "n' = if (go) then @blue else 0;": "different types",
    "n' = if (n) then 1 else 0;": "condition of an if gives int",
    "n' = ~n;": "argument of ~ gives int",
    "n' = sum_{?c : colour} ?c;": "body of sum gives colour",
    "n' = sum_{?c : colour, ?c : size} 1;": r"variable \?c is repeated",
    "n' = total_{?c : colour} 1;": "no aggregate total_",
    "n' = flor[n];": "Did you mean 'floor'",
    "n' = max[1, 2, 3];": "max takes 2",
    "n' = Bernoulli(@red);": "argument of Bernoulli gives colour",
    "n' = switch (@red) { case @red : 1, case @small : 2 };": "different types",
    "n' = switch (@red) { case @red : 1, case @red : 2 };": "case red is repeated",
    "n' = switch (@red) { case @red : 1 };": "misses a case",
    "n' = Discrete(colour, @red : 0.5, @red : 0.2, @blue : 0.8) == @red;": "one probability for",
    "n' = (argmax_{?c : colour, ?s : size} 1) == @red;": "ranges over one variable",
}


@pytest.mark.parametrize("definition", ILL_TYPED)
def test_an_ill_typed_definition_names_its_fluent(tmp_path, definition):
    file = write(tmp_path, domain(cpfs=definition), instance())
    for make in PATHS.values():
        with pytest.raises(sp.InputError, match=f"problem.rddl: in n': .*{ILL_TYPED[definition]}"):
            make(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (domain(cpfs="n' = n; n = 5;"), "state-fluent n cannot have a definition"),
        (domain(cpfs="n' = n; go = true;"), "action-fluent go cannot have a definition"),
        (domain("0", "u : {interm-fluent, int};", "n' = n; u = 0.5;"), "in u: "),
        (domain("0", "u : {interm-fluent, integer};", "n' = n; u = 1;"), "Unknown type 'integer'"),
        (domain("red", "red : {non-fluent, real, default = 5.0};"), "both a fluent and an object"),
        (domain(more="termination { n' > 1; };"), "next-state-fluent n' cannot be read here"),
        (domain("o", "o : {observ-fluent, bool};", "n' = n; o = go;"), "observ-fluent o cannot"),
    ],
    ids=range(7),
)
def test_other_broken_rules(tmp_path, text, message):
    with pytest.raises(sp.InputError, match=message):
        sp.problem(write(tmp_path, text, instance()))


def test_check_explains_what_only_pyrddlgym_cannot_run(tmp_path, spmn):
    file = with_reward(tmp_path, "switch (if (go) then @red else c) { case @red : 1, default : 0 }")
    assert sp.solve(sp.problem(file)).value == 3
    assert "pyRDDLGym cannot run this" in spmn("check", file, status=2)
    file = with_reward(tmp_path, "sum_{?c : colour} [+n]")
    assert "Only pyRDDLGym refuses" in spmn("check", file, status=1)
