import pickle

import pytest

import spmn_planning as sp
from spmn_envs.catalog import BUILT_IN

FLAG = "on : {state-fluent, bool, default = false}; go : {action-fluent, bool, default = false};"


@pytest.mark.parametrize(
    ("name", "steps", "actions", "variables"),
    [
        ("elevators", 6, 4, 5),
        ("navigation", 5, 4, 6),
        ("game-of-life", 3, 9, 9),
        ("skill-teaching", 5, 4, 12),
        ("crossing-traffic", 5, 4, 12),
    ],
)
def test_the_five_have_the_papers_sizes(name, steps, actions, variables):
    problem = sp.problem(name)
    assert (problem.horizon, len(problem.actions)) == (steps, actions)
    assert len(problem.observation_fluents) == variables
    assert "noop" not in problem.actions


def test_settings_change_a_problem():
    original = sp.problem("Navigation_MDP_ippc2011")
    changed = sp.problem("Navigation_MDP_ippc2011", 2, horizon=7, noop=False)
    assert (original.horizon, original.actions[0]) == (40, "noop")
    assert (changed.horizon, changed.actions) == (7, original.actions[1:])
    assert len(changed.fluents) > len(original.fluents)


def test_constraints_that_hold_in_any_state_shorten_the_list_of_actions():
    two_cars = sp.problem("Elevators_MDP_ippc2011", 2)
    assert len(two_cars.actions) == (1 + 4) ** 2
    assert not two_cars.programs.has_masks


def test_a_huge_action_space_is_refused_with_its_size(rddl):
    switches = " ".join(f"s{i} : {{action-fluent, bool, default = false}};" for i in range(40))
    with pytest.raises(sp.TooLargeError, match=f"{2**40:,} joint actions"):
        sp.problem(*rddl(FLAG.split(";")[0] + ";" + switches, "on' = s0;", actions=40))


def test_a_problem_pickles_without_its_files(ladder_files):
    stored = pickle.dumps(sp.problem(*ladder_files))
    expected = sp.solve(sp.problem(*ladder_files)).value
    for path in ladder_files:
        path.unlink()
    assert sp.solve(pickle.loads(stored)).value == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    source = BUILT_IN["elevators"]
    text = "// Ascenseur à trois étages\n" + source.domain.read_text() + "// no newline at the end"
    saved = tmp_path / "domain.rddl"
    saved.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert sp.solve(sp.problem(saved, source.instance, noop=False)).value == 0.5


@pytest.mark.parametrize(
    ("cpfs", "message"),
    [
        ("on' = go ^ ^ on;", r"domain.rddl, line 4: syntax error at '\^'"),
        ("on' = !go;", "domain.rddl, line 4: syntax error at '!'"),
        ("on' = goo;", r"domain.rddl: in on': Unknown name 'goo'. Did you mean 'go'\?"),
        ("on' = go + 1;", "in on': the expression gives int where bool is needed"),
        ("on' = ~on';", "depends on itself"),
        ("on' = go(?x);", r"\?x is not bound"),
        ("", "on'"),
    ],
)
def test_errors_name_the_place_and_the_cause(rddl, cpfs, message):
    with pytest.raises(sp.InputError, match=message):
        sp.problem(*rddl(FLAG, cpfs))


def test_an_error_in_the_instance_names_that_file(rddl):
    with pytest.raises(sp.InputError, match=r"instance.rddl, line 3: syntax error at '='"):
        sp.problem(*rddl(FLAG, "on' = go;", init="= on;"))
    with pytest.raises(sp.InputError, match="Name the instance file too"):
        sp.problem(rddl(FLAG, "on' = go;")[0])


@pytest.mark.parametrize("chance", ["0.6 + 0.6 * on", "0.6 + 0.3 * n"])
def test_a_bad_probability_is_reported_when_it_is_met(rddl, chance):
    files = rddl(
        FLAG + "n : {state-fluent, int, default = 0};", f"on' = Bernoulli({chance}); n' = n + 2;"
    )
    assert len(sp.collect(sp.problem(*files, horizon=1), 100)) == 100
    for use in (sp.solve, lambda problem: sp.collect(problem, 100)):
        with pytest.raises(
            sp.InputError, match=r"domain.rddl: on' is drawn with a probability outside \[0, 1\]"
        ):
            use(sp.problem(*files))


def test_a_bad_probability_in_a_branch_not_taken_is_no_error(rddl):
    problem = sp.problem(*rddl(FLAG, "on' = if (on) then true else Bernoulli(0.5 + on);", "on"))
    assert sp.evaluate("random", problem, batches=1).exact == 1.25
