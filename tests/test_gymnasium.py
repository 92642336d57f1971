import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import spmn_envs  # noqa: F401

FIVE = ["Elevators", "Navigation", "GameOfLife", "SkillTeaching", "CrossingTraffic"]
OTHERS = ["SysAdmin_POMDP_ippc2011", "TSP_or", "Knapsack_or", "Reservoir_Continuous"]
SETTINGS = [
    *(
        {"id": f"spmn/{name}-v0", "backend": backend}
        for name in FIVE
        for backend in ("compiled", "pyrddlgym")
    ),
    *({"id": "spmn/RDDL-v0", "problem": name} for name in OTHERS),
]


def ladder_settings(files):
    return {"id": "spmn/RDDL-v0", "problem": files[0], "instance": files[1]}


@pytest.mark.filterwarnings("ignore:.*Box")
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: "-".join(each.values()))
def test_the_contract(settings):
    env = gym.make(**settings)
    check_env(env.unwrapped, skip_render_check=True)

    env.reset(seed=1)
    env.action_space.seed(1)
    env.step(env.action_space.sample())
    twin, over = pickle.loads(pickle.dumps(env)), False
    while not over:
        action = env.action_space.sample()
        outcome = env.step(action)
        assert data_equivalence(outcome, twin.step(action))
        over = outcome[2] or outcome[3]


def test_the_contract_with_rendering():
    check_env(gym.make("spmn/Navigation-v0").unwrapped)


def test_the_horizon_truncates():
    env = gym.make("spmn_envs:spmn/Navigation-v0", horizon=2)
    env.reset(seed=0)
    assert [env.step(1)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(1)


@pytest.mark.parametrize("backend", ["compiled", "pyrddlgym"])
def test_an_illegal_action_becomes_the_noop(ladder_files, backend):
    env = gym.make(**ladder_settings(ladder_files), backend=backend)
    _, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == [1, 1, 0]
    _, reward, terminated, _, info = env.step(2)
    assert (reward, terminated, info["illegal_action"], info["action"]) == (0, False, True, 0)


def test_without_a_legal_noop_it_becomes_the_first_legal_action(ladder_files):
    env = gym.make(**ladder_settings(ladder_files), noop=False)
    env.reset(seed=0)
    _, reward, _, _, info = env.step(1)
    assert (reward, info["illegal_action"], info["action"]) == (-0.25, True, 0)


def test_the_slow_path_says_so(caplog):
    env = gym.make("spmn/RDDL-v0", problem="CartPole_Discrete_gym")
    assert "slow path" in caplog.text
    assert "real-valued" in caplog.text
    assert env.reset(seed=0)[1]["slow_path"]


def test_a_vector_env_behaves_as_separate_ones_would(rddl):
    files = rddl(
        "n : {state-fluent, int, default = 0}; up : {action-fluent, bool, default = false};"
        "jump : {action-fluent, bool, default = false};",
        "n' = n + up + 3 * jump;",
        "n + up",
        more="action-preconditions { jump => n > 0; }; termination { n == 2; };"
        "state-invariants { n < 4; };",
        horizon=4,
    )
    native = gym.make_vec(num_envs=70, **ladder_settings(files))
    separate = gym.make_vec(num_envs=70, vectorization_mode="sync", **ladder_settings(files))
    assert type(native).__name__ == "ProblemVectorEnv"
    assert native.metadata["autoreset_mode"] == gym.vector.AutoresetMode.NEXT_STEP
    assert np.array_equal(native.reset(seed=0)[0], separate.reset(seed=0)[0])
    native.action_space.seed(0)
    for step in range(30):
        actions = native.action_space.sample()
        (*ours, our_info), (*theirs, their_info) = native.step(actions), separate.step(actions)
        assert all(map(np.array_equal, ours, theirs))
        for key in their_info.keys() - {"action"}:
            assert np.array_equal(our_info[key], their_info[key]), key
        if step == 10:
            native = pickle.loads(pickle.dumps(native))
        if step == 20:
            found = [
                env.reset(options={"reset_mask": actions == 0})[0] for env in (native, separate)
            ]
            assert np.array_equal(*found)


def test_vector_seeds_repeat_and_do_not_overlap():
    env = gym.make_vec("spmn/RDDL-v0", 64, problem="SysAdmin_MDP_ippc2011", instance=10)

    def episodes(seed):
        env.reset(seed=seed)
        steps = [env.step(np.zeros(64, int))[0] for _ in range(5)]
        return {row.tobytes() for row in np.hstack(steps)}

    assert episodes(0) == episodes(0)
    assert len(episodes(0) | episodes(1)) == 128


def test_standard_wrappers():
    env = gym.wrappers.RecordEpisodeStatistics(
        gym.wrappers.FlattenObservation(gym.make("spmn/Elevators-v0"))
    )
    assert env.reset(seed=0)[0].shape == (11,)
    assert [env.step(2)[4] for _ in range(6)][-1]["episode"]["r"] == -6

    batch = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("spmn/Elevators-v0", 3))
    batch = gym.wrappers.vector.DictInfoToList(batch)
    batch.reset(seed=0)
    infos = [batch.step(np.full(3, 2))[4] for _ in range(13)]
    assert [info["episode"]["r"] for info in infos[5] + infos[12]] == [-6] * 6


@pytest.mark.parametrize("problem", ["elevators", "Wildfire_MDP_ippc2014", "CartPole_Discrete_gym"])
def test_rendering(problem):
    env = gym.make("spmn/RDDL-v0", problem=problem, render_mode="rgb_array")
    env.reset(seed=0)
    env.action_space.seed(0)
    first = env.render()
    assert (first.dtype, first.ndim, first.shape[2]) == (np.uint8, 3, 3)
    assert np.array_equal(first, env.render())
    for _ in range(5):
        env.step(env.action_space.sample())
    assert not np.array_equal(first, env.render())
    env.close()
