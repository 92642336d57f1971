"""Acting in environments as they really come."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.vector import AutoresetMode

import spmn_planning as sp
from spmn_envs.parsing import parse
from spmn_envs.upstream import RDDLEnv


class Grid(gym.Env):
    """A 2 x 2 picture shows the action that pays. Action 3 is never legal, nor is 4 at first."""

    action_space = gym.spaces.Discrete(4, start=1)
    observation_space = gym.spaces.MultiBinary((2, 2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        assert self.mask[action - 1]
        self.steps += 1
        reward = np.array([1.0 * (action == self.paying)])
        picture, info = self.show()
        return picture, reward, False, self.steps == 3, info

    def show(self):
        self.paying = self.np_random.integers(1, 3)
        self.mask = np.array([1, 1, 0, self.steps > 0], np.int8)
        return (np.arange(4) == self.paying).reshape(2, 2).astype(np.int8), {
            "action_mask": self.mask
        }


@pytest.mark.parametrize("learner", [sp.LearnSPMN, sp.RecurrentSPMN])
def test_masks_pictures_and_a_reward_in_an_array(learner):
    episodes = sp.collect(Grid(), 300)
    assert episodes.action_chances[:, 0].tolist() == [1 / 2, 1 / 3, 1 / 3]
    assert not episodes.legal[:, 2].any()
    model = learner(random_state=0).fit(episodes).model_
    assert sp.evaluate(model, Grid(), batches=1).mean == 3
    env, agent = Grid(), sp.Agent(model)
    picture, info = env.reset(seed=0)
    assert agent.act(picture, info["action_mask"]) == env.paying
    assert sp.evaluate(lambda picture: picture.argmax(), Grid(), batches=1).mean == 3
    assert sp.compare(model, "random", Grid(), batches=2).difference.mean > 1


def test_a_wrapped_environment_of_ours_logs_the_actions_that_were_taken():
    taken = []

    class Watching(gym.Wrapper):
        def step(self, action):
            found = super().step(action)
            taken.append(found[-1]["action"])
            return found

    env = Watching(gym.make("spmn_envs:spmn/RDDL-v0", problem="AcademicAdvising_ippc2018"))
    for policy in (None, lambda _: 5):
        taken.clear()
        episodes = sp.collect(env, 5, policy=policy)
        assert episodes.actions.T[episodes.is_taken.T].tolist() == taken


def test_an_unwrapped_one_gives_the_same_kind_of_episodes(ladder):
    env = gym.make("spmn_envs:spmn/RDDL-v0", problem=ladder)
    quick, stepped = (sp.collect(each, 2000) for each in (env, gym.Wrapper(env)))
    assert (quick.observation_labels, quick.action_names) == (stepped.observation_labels, (0, 1, 2))
    assert quick.returns.mean() == pytest.approx(stepped.returns.mean(), abs=0.15)


def test_ids_with_a_module_and_a_clock_in_the_observation():
    assert sp.collect("spmn_envs:spmn/Navigation-v0", 3).lengths.tolist() == [5, 5, 5]
    with pytest.raises(sp.InputError, match="Cannot make"):
        sp.collect("no_such_module:Thing-v0", 3)
    for flatten in (True, False):
        env = gym.wrappers.TimeAwareObservation(gym.make("FrozenLake-v1"), flatten=flatten)
        model = sp.RecurrentSPMN(random_state=0, budget=20).fit(sp.collect(env, 50)).model_
        assert sp.Agent(model).act(env.reset(seed=0)[0]) in range(4)


def test_real_valued_rddl_with_listed_actions(tmp_path, spmn):
    data, model, name = tmp_path / "d.parquet", tmp_path / "m.spmn", "CartPole_Discrete_gym"
    spmn("collect", name, "--episodes", 20, "--horizon", 4, "--out", data)
    assert [*sp.read_data(data).observation_labels] == ["pos", "ang-pos", "vel", "ang-vel"]
    spmn("learn", data, "--method", "batch", "--out", model)
    found = spmn("evaluate", model, name, "--horizon", 4, "--batches", 1, "--runs", 3, "--json")
    assert found["mean"] == 4


def test_collect_by_command_with_a_policy(navigation_model, tmp_path, spmn):
    navigation_model.save(model := tmp_path / "m.spmn")
    common = "collect", "navigation", "--episodes", 2000, "--out", tmp_path / "d.parquet", "--json"
    means = [spmn(*common, "--policy", model, "--epsilon", each)["mean_return"] for each in (0, 1)]
    assert means == pytest.approx([-4.049, -4.973], abs=0.03)


@pytest.mark.parametrize("told", ["nothing", "the environment", "the mode"])
@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
@pytest.mark.parametrize("learner", [sp.LearnSPMN, sp.RecurrentSPMN])
def test_every_autoreset_mode(learner, mode, told, rddl):
    problem = sp.problem(
        *rddl(
            "n : {state-fluent, int, default = 0}; cash : {action-fluent, bool, default = false};",
            "n' = if (cash) then 1 else min[n + 1, 3];",
            "cash * n * n",
        )
    )
    model = learner(random_state=0).fit(sp.collect(problem, 300)).model_
    maker = [lambda: gym.make("spmn_envs:spmn/RDDL-v0", problem=problem)]
    env = gym.vector.SyncVectorEnv(maker, autoreset_mode=mode)
    agent = sp.Agent(
        model,
        env if told == "the environment" else None,
        autoreset=mode if told == "the mode" else None,
    )
    observations, done, total, episodes = env.reset(seed=0)[0], None, 0, 0
    while episodes < 4:
        observations, rewards, terminated, truncated, _ = env.step(
            agent.act(observations, done=done)
        )
        done = terminated | truncated
        total, episodes = total + rewards[0], episodes + done[0]
        if mode == AutoresetMode.DISABLED and done.any():
            observations = env.reset(options={"reset_mask": done})[0]
    assert total == 4 * sp.solve(problem).value == 16


@pytest.mark.parametrize("with_problem", [False, True])
@pytest.mark.parametrize("learner", [sp.LearnSPMN, sp.RecurrentSPMN])
def test_a_pyrddlgym_agent_obeys_preconditions(learner, with_problem, rddl, tmp_path):
    problem = sp.problem(
        *rddl(
            """shut : {state-fluent, bool, default = false};
               take : {action-fluent, bool, default = false};""",
            "shut' = Bernoulli(0.001);",
            "take",
            more="action-preconditions { take => ~shut; };",
        )
    )
    learner(random_state=0).fit(sp.collect(problem, 100)).model_.save(tmp_path / "m.spmn")
    agent = sp.Agent(sp.load(tmp_path / "m.spmn"), problem if with_problem else None)
    assert [agent.sample_action({"shut": each}) for each in (False, True)] == [{"take": True}, {}]
    assert agent.evaluate(RDDLEnv(parse(problem.text), None), episodes=2)["mean"] == 3


@pytest.mark.parametrize("values", [[10, 20, 30], np.linspace(10, 30, 200)], ids=["few", "many"])
def test_the_agent_and_decide_agree_on_numbers_never_seen(values):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.choice(values, 900), "action": rng.integers(2, size=900)})
    log["reward"] = 1.0 * (log.action == (log.x > 25))
    steps = log.assign(episode=log.index, step=0, terminated=True)
    models = sp.LearnSPMN("x < action", "action", "reward").fit(log), sp.RecurrentSPMN().fit(steps)
    for model in (each.model_ for each in models):
        for number in (-1e6, 12, 22.5, 28.1, 98.6):
            assert (
                sp.Agent(model).act(number) == model.decide({"x": number}).choice == (number > 25)
            )


def test_a_solution_is_not_exact_by_giving_up_early(rddl):
    """Saving pays only with more than 1,500 steps to go."""
    problem = sp.problem(
        *rddl(
            """rich : {state-fluent, bool, default = false};
               go : {action-fluent, bool, default = false};""",
            "rich' = rich | go;",
            "rich - 1500 * go",
            horizon=5,
        )
    )
    model = sp.RecurrentSPMN(random_state=0).fit(sp.collect(problem, 200)).model_.replanned(2000)
    assert [model.decide({"rich": 0, "step": step}).choice for step in (0, 600)] == ["go", "noop"]
    assert model.meu() == pytest.approx(499)
