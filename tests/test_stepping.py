"""`Simulator`, and starting an environment where one likes."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import spmn_planning as sp


def test_from_any_states_in_any_form(ladder):
    simulator = sp.Simulator(ladder)
    states = [[0, 0], [2, 0], [1, 0], [2, 1]]
    assert simulator.legal(states)[:3].tolist() == [[1, 1, 0], [1, 0, 1], [1, 1, 1]]
    for form in (states, np.array(states, float), np.asfortranarray(states, np.int8)):
        step = simulator.step(form, 2, seed=0)
        assert step.rewards.tolist() == [0, 4, 2, 0]
        assert (
            step.states.tolist() == step.observations.tolist() == [[0, 0], [2, 1], [1, 1], [2, 1]]
        )
        assert step.terminated.tolist() == [False, True, True, True]
    assert simulator.step({"rung": 2}, 2).rewards.tolist() == [4]


@pytest.mark.parametrize("count", [1, 63, 64, 200, 5000])
def test_a_rows_luck_depends_on_the_seed_and_its_position(count):
    simulator = sp.Simulator("Manufacturer_ippc2018")
    states = simulator.initial(5000)
    for seed in range(3):
        states = simulator.step(states, np.arange(5000) % 3, seed).states
    whole, part = (simulator.step(each, 0, seed=7) for each in (states, states[:count].copy("C")))
    assert np.array_equal(whole.states[:count], part.states)
    assert not np.array_equal(whole.states, simulator.step(states, 0, seed=8).states)


def test_actions_share_their_luck_and_unseeded_calls_do_not():
    simulator = sp.Simulator(sp.problem("SysAdmin_MDP_ippc2011"), seed=0)
    states = simulator.initial(1000)
    idle, rebooted = (simulator.step(states, action, seed=1).states for action in (0, 1))
    assert np.array_equal(idle[:, 1:], rebooted[:, 1:]) and not idle[:, 0].all()
    first, second = (simulator.step(states, 0).states for _ in range(2))
    assert not np.array_equal(first, second)
    again = sp.Simulator(simulator.problem, seed=0)
    assert np.array_equal(again.step(again.initial(1000), 0).states, first)


def test_a_pomdp_gives_its_state_and_its_observation_apart():
    simulator = sp.Simulator("tiger")
    step = simulator.step(simulator.initial(10), 0, seed=0)
    assert step.states.shape == (10, len(simulator.problem.state_fluents))
    assert step.observations.shape == (10, 1)


@pytest.mark.parametrize(
    ("states", "action", "seed", "message"),
    [
        ([[0, 2]], 0, 0, "banked must be from 0 to 1"),
        ([[0, -1]] * 70, 0, 0, "banked must be from 0 to 1"),
        ([[0.5, 0]], 0, 0, "whole numbers"),
        ([[2**40, 0]], 0, 0, "32 bits"),
        ([[0, 0, 0]], 0, 0, "each of 2 state fluents"),
        ({"rang": 1}, 0, 0, "Did you mean 'rung'"),
        ([[0, 0]], 3, 0, "from 0 to 2"),
        ([[0, 0]], [0, 0], 0, "each of 1 episodes"),
        ([[0, 0]], 0, -1, "A seed"),
    ],
)
def test_bad_arguments(ladder, states, action, seed, message):
    with pytest.raises(sp.InputError, match=message):
        sp.Simulator(ladder).step(states, action, seed)


@pytest.mark.parametrize("backend", ["compiled", "pyrddlgym"])
def test_reset_to_a_state(ladder, backend):
    env = gym.make("spmn_envs:spmn/RDDL-v0", problem=ladder, backend=backend)
    observation, info = env.reset(options={"state": {"rung": 2}})
    assert (observation.tolist(), info["action_mask"].tolist()) == ([2, 0], [1, 0, 1])
    assert env.step(2)[1] == 4
    assert env.reset()[0].tolist() == [0, 0]
    for options, message in ({"stat": 1}, "Unknown option"), ({"state": [1, 1]}, "ends it"):
        with pytest.raises(sp.InputError, match=message):
            env.reset(options=options)


def test_a_batch_resets_to_states_and_takes_seeds_with_gaps(ladder):
    env = gym.make_vec("spmn_envs:spmn/RDDL-v0", 2, problem=ladder)
    env.reset(seed=[1, None], options={"state": [[1, 0], [2, 0]]})
    assert env.step(np.array([2, 2]))[1].tolist() == [2, 4]


@pytest.mark.parametrize("is_vector", [False, True])
def test_copies_with_their_own_generators_have_their_own_futures(is_vector):
    env = (
        gym.make_vec("spmn_envs:spmn/RDDL-v0", 1)
        if is_vector
        else gym.make("spmn_envs:spmn/RDDL-v0")
    )
    env.reset(seed=0)

    def future(seed):
        twin = copy.deepcopy(env)
        if seed is not None:
            twin.np_random = np.random.default_rng(seed)
        return np.array([twin.step([0] if is_vector else 0)[0] for _ in range(20)]).tobytes()

    assert len({future(seed) for seed in (1, 2, 3, None)}) == 4
    assert (future(None), future(1)) == (future(None), future(1))
