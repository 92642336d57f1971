import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_envs.parsing import parse
from spmn_envs.upstream import BaseAgent, RDDLEnv


@pytest.mark.parametrize("backend", ["compiled", "pyrddlgym"])
def test_one_environment(navigation_model, backend):
    env, agent = (
        gym.make("spmn_envs:spmn/Navigation-v0", backend=backend),
        sp.Agent(navigation_model),
    )
    total = 0
    for seed in range(100):
        observation, _ = env.reset(seed=seed)
        agent.reset()
        for _ in range(5):
            observation, reward, *_ = env.step(agent.act(observation))
            total += reward
    assert total / 100 == pytest.approx(-4.049, abs=0.08)
    with pytest.raises(sp.InputError, match="Call reset"):
        agent.act(observation)


def test_a_batch_whose_episodes_end_at_different_times(ladder):
    agent = sp.Agent(sp.LearnSPMN(random_state=0).fit(sp.collect(ladder, 20_000)).model_)
    env = gym.make_vec("spmn/RDDL-v0", 2000, problem=ladder)
    observations, info = env.reset(seed=0)
    done, (steps, earned), returns, lengths = np.zeros(2000, bool), np.zeros((2, 2000)), [], set()
    for _ in range(40):
        observations, rewards, terminated, truncated, info = env.step(
            agent.act(observations, info["action_mask"], done)
        )
        assert not info["illegal_action"].any()
        earned, steps = (
            np.where(done, 0, earned + 0.9**steps * rewards),
            np.where(done, 0, steps + 1),
        )
        done = terminated | truncated
        returns += earned[done].tolist()
        lengths.update(steps[done])
    assert lengths == {3, 4}
    assert np.mean(returns) == pytest.approx(sp.solve(ladder).value, abs=0.05)


@pytest.mark.parametrize("with_problem", [False, True])
def test_as_a_pyrddlgym_agent(with_problem):
    problem = sp.problem("elevators")
    model = sp.LearnSPMN(random_state=0).fit(sp.collect(problem, 40_000)).model_
    agent = sp.Agent(model, problem if with_problem else None)
    assert isinstance(agent, BaseAgent)
    assert agent.evaluate(RDDLEnv(parse(problem.text), None), episodes=3)["mean"] == 0.5


def test_a_mask_overrides_the_best_action_and_a_strange_value_is_a_fallback(
    navigation, navigation_model
):
    agent = sp.Agent(navigation_model)
    start = gym.make("spmn/Navigation-v0").reset(seed=0)[0]
    west = navigation.actions.index("move-west")
    assert agent.act(start) == west
    agent.reset()
    assert agent.act(start, np.arange(4) != west) != west
    assert agent.fallback_rate == 0
    agent.reset()
    assert agent.act(start + 5) in range(4)
    assert agent.fallback_rate == pytest.approx(1 / 3)


def test_a_model_of_a_table_answers_in_the_tables_numbers():
    frame = pd.DataFrame(
        {"x": [10, 10, 30, 30] * 20, "d": [2, 5, 2, 5] * 20, "u": [1, 0, 0, 1] * 20}
    )
    agent = sp.Agent(sp.LearnSPMN("x < d", "d", "u", random_state=0).fit(frame).model_)
    assert agent.act([[10], [30]]).tolist() == [2, 5]


def test_the_optimal_agent():
    problem = sp.problem("crossing-traffic")
    agent, env = sp.OptimalAgent(sp.solve(problem)), gym.make_vec("spmn/CrossingTraffic-v0", 50)
    observations, total, done = env.reset(seed=0)[0], 0, False
    for _ in range(11):
        observations, rewards, _, done, _ = env.step(agent.act(observations, done=done))
        total += rewards
    assert total.tolist() == [-8] * 50
    assert agent.evaluate(RDDLEnv(parse(problem.text), None), episodes=3)["mean"] == -4


def test_a_wrong_observation_is_refused(navigation_model):
    with pytest.raises(sp.InputError, match="must have 6 values, not 9"):
        sp.Agent(navigation_model).act(np.zeros(9))
