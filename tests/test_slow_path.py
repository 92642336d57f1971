import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import spmn_planning as sp
from rddl_paths import domain, instance, rewards, write
from spmn_envs.compiler.actions import exactly, joint_actions, refusing_dead_ends
from spmn_envs.compiler.grounding import ground
from spmn_envs.compiler.intervals import bounds
from spmn_envs.gym.making import make_discrete_env, make_env
from spmn_envs.parsing import RDDLText, parse

WATER = (
    "water : {state-fluent, real, default = 0.5}; tint : {state-fluent, colour, default = @red};"
)


@pytest.fixture
def tank(tmp_path):
    """Pouring 1 or 2 is legal only while there is room."""
    text = domain(
        "water",
        WATER + "pour : {action-fluent, int, default = 0};",
        "n' = n + 1; water' = water + pour; tint' = @blue;",
        "action-preconditions { pour >= 0; pour <= 2; water + pour <= 3; go => sqrt[water] > 1; };",
    )
    return write(tmp_path, text, instance("max-nondef-actions = 1;"))


@pytest.fixture
def noisy(tmp_path):
    text = domain("water'", WATER, "n' = n; water' = Normal(0, 1); tint' = tint;")
    return write(tmp_path, text, instance())


def test_real_states_with_listed_actions(tank):
    env = make_discrete_env(tank, horizon=2)
    assert env.action_names == ("noop", "go", "pour=1", "pour=2")
    assert env.observation_labels == {"n": None, "water": None, "tint": ("red", "blue")}
    assert (env.name, env.horizon, env.discount) == ("problem", 2, 1)
    observation, info = env.reset(seed=0)
    assert (observation.tolist(), info["action_mask"].tolist()) == ([0, 0.5, 0], [1, 0, 1, 1])
    observation, reward, _, truncated, info = env.step(3)
    assert (observation.tolist(), reward, truncated) == ([1, 2.5, 1], 0.5, False)
    assert (info["action"], info["action_mask"].tolist()) == (3, [1, 1, 0, 0])
    observation, _, _, truncated, info = env.step(2)
    assert (observation[1], truncated, info["action"], info["illegal_action"]) == (
        2.5,
        True,
        0,
        True,
    )
    assert make_discrete_env(tank, noop=False).action_names == env.action_names[1:]


@pytest.mark.parametrize("name", ["AcademicAdvising_ippc2018", "EarthObservation_ippc2018"])
def test_they_are_those_of_the_compiled_problem(name):
    slow, compiled = make_discrete_env(name), make_env(name)
    assert slow.action_names == compiled.problem.actions
    (ours, our_info), (theirs, their_info) = slow.reset(seed=0), compiled.reset(seed=0)
    assert np.array_equal(ours, theirs)
    assert np.array_equal(our_info["action_mask"], their_info["action_mask"])


@pytest.mark.filterwarnings("ignore:.*Box")
def test_the_contract():
    env = make_discrete_env("CartPole_Discrete_gym")
    check_env(env, skip_render_check=True)
    assert (env.action_space.n, len(env.observation_labels)) == (2, 4)


@pytest.mark.parametrize("name", ["CartPole_Continuous_gym", "SupplyChain_or"])
def test_actions_that_are_not_finite_are_refused(name):
    with pytest.raises(sp.InputError, match="its actions cannot be listed"):
        make_discrete_env(name)


def test_a_state_with_no_legal_action_is_an_error(tmp_path):
    rules = "action-preconditions { go => n < 1; ~go => n < 1; };"
    file = write(tmp_path, domain("1", more=rules), instance())
    for env in (make_discrete_env(file), make_env(file, backend="pyrddlgym")):
        with pytest.raises(sp.InputError, match="no legal action"):
            rewards(env)

    dynamics = ground(parse(RDDLText.read(file)))
    table = joint_actions(dynamics, noop=True)
    fault = refusing_dead_ends(dynamics, table).faults[-1]
    assert "no legal action" in fault.message
    met = [bounds(dynamics, fault.condition, exactly(table), np.array([n]))[0] for n in (0.0, 1.0)]
    assert np.array(met).tolist() == [[0, 0], [1, 0]]


def test_an_action_that_is_always_legal_spares_that_check(ladder):
    dynamics = ladder.programs.dynamics
    assert refusing_dead_ends(dynamics, ladder.programs.actions) is dynamics


@pytest.mark.parametrize(("make", "action"), [(make_env, {}), (make_discrete_env, 0)])
def test_copies_with_new_generators_have_their_own_futures(noisy, make, action):
    env = make(noisy)
    env.reset(seed=0)
    env.step(action)

    def future(seed):
        twin = copy.deepcopy(env)
        if seed is not None:
            twin.np_random = np.random.default_rng(seed)
        return twin.step(action)[1]

    assert future(1) == future(1)
    assert len({future(1), future(2), future(None)}) == 3
    assert future(None) == env.step(action)[1]


def test_settings_that_it_cannot_honour_are_refused(noisy):
    with pytest.raises(sp.InputError, match="no options, but got state"):
        make_env(noisy).reset(options={"state": {"water": 3}})
    for settings in ({"noop": False}, {"horizon": 0}, {"backend": "jax"}):
        with pytest.raises(sp.InputError, match=next(iter(settings))):
            make_env(noisy, **settings)
    assert len(rewards(make_env(noisy, horizon=5), {})) == 5


def test_an_integer_does_not_wrap_around(tmp_path):
    text = domain("0", WATER, "n' = n + 2000000000; water' = water; tint' = tint;")
    env = make_env(write(tmp_path, text, instance()))
    env.reset(seed=0)
    env.step({})
    observation = env.step({})[0]
    assert observation["n"] == 4_000_000_000
    assert observation in env.observation_space


def test_settings_apply_to_a_compiled_problem_or_are_refused(navigation):
    env = gym.make("spmn/RDDL-v0", problem=navigation, horizon=2, noop=False)
    assert len(rewards(env)) == 2
    for settings in ({"noop": True}, {"instance": 2}, {"horizon": 0}):
        with pytest.raises(sp.InputError, match=next(iter(settings))):
            gym.make("spmn/RDDL-v0", problem=navigation, **settings)


@pytest.mark.parametrize("backend", ["compiled", "pyrddlgym"])
@pytest.mark.parametrize(("limit", "steps"), [(2, 2), (50, 6)])
def test_a_batch_takes_a_limit_on_steps(backend, limit, steps):
    env = gym.make_vec("spmn/Elevators-v0", 2, max_episode_steps=limit, backend=backend)
    env.reset(seed=0)
    truncated = [env.step(np.zeros(2, int))[3].all() for _ in range(steps)]
    assert truncated == [False] * (steps - 1) + [True]


def test_loading_pyrddlgym_leaves_the_users_backend_alone():
    script = (
        "import matplotlib; matplotlib.use('svg'); from spmn_envs.upstream import RDDLEnv;"
        "print(matplotlib.get_backend()); matplotlib.use('pdf'); print(matplotlib.get_backend())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["svg", "pdf"], done.stderr
