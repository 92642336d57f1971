"""One contract for every model, one for every policy, and one for both kinds of network."""

import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_envs.models import Outcomes, Starts, Step
from spmn_envs.variables import Fluent
from spmn_planning.acting.baselines import FittedQPolicy, TabularPolicy
from spmn_planning.models.protocol import LearnedModel
from spmn_planning.planners.racing import PLANNERS


class Ruin:
    """A model in plain NumPy: stake one coin or two at odds of 0.4, until none or five are left."""

    name, horizon, discount, action_count = "ruin", 6, 1.0, 2
    state_fluents = (Fluent("coins", tuple(range(6))),)
    starts = Starts(np.array([[2], [3]]), np.array([0.25, 0.75]))

    def legal(self, states):
        return np.minimum(states, 5 - states).clip(1) > np.arange(2)

    def is_final(self, states):
        return states[:, 0] % 5 == 0

    def step(self, states, actions, seed):
        luck = np.where(np.random.default_rng(seed).random(len(states)) < 0.4, 1, -1)
        moves = luck * (actions + 1) * ~self.is_final(states)
        after = states + moves[:, None]
        rewards = 1.0 * ((after[:, 0] == 5) & (moves != 0))
        return Step(after, after, rewards, self.is_final(after), np.zeros(len(states), bool))

    def outcomes(self, states, actions):
        none, zeros = np.zeros(0, int), np.zeros(len(states))
        for luck, chance in ((1, 0.4), (-1, 0.6)):
            after = states + luck * (actions[:, None] + 1)
            rewards = 1.0 * (after[:, 0] == 5)
            pairs, chances = np.arange(len(states)), np.zeros((len(states), 0))
            yield Outcomes(pairs, zeros + chance, rewards, zeros, after, none, chances)


def learned(problem, episodes):
    return sp.RecurrentSPMN(random_state=0).fit(sp.collect(problem, episodes)).model_


MODELS = {
    "NumPy": Ruin,
    "booleans": lambda: sp.problem("game-of-life"),
    "masks and endings": lambda: sp.problem("TSP_or", horizon=4),
    "enums": lambda: sp.problem("PushYourLuck_ippc2018", horizon=5),
    "hidden state": lambda: sp.problem("tiger"),
    "learned flags": lambda: learned("game-of-life", 2000).as_problem(),
    "learned registers": lambda: learned("tiger", 5000).as_problem(),
    "learned integers": lambda: learned("FrozenLake8x8-v1", 300).replanned(12).as_problem(),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model(name):
    model, count, rng = MODELS[name](), 20_000, np.random.default_rng(0)
    solution = sp.solve(model)
    assert model.starts.chances.sum() == pytest.approx(1)
    for policy in ("random", "optimal"):
        states = model.starts.states[model.starts.pick(rng.integers(2**32, size=count))]
        returns = np.zeros(count)
        for step in range(model.horizon):
            legal, is_final, before = model.legal(states), model.is_final(states), states.copy()
            assert legal.shape == (count, model.action_count) and legal.any(axis=1).all()
            actions = (rng.random(legal.shape) + legal).argmax(axis=1)
            if policy == "optimal":
                actions[~is_final] = solution.actions(states[~is_final], step)
                assert legal[np.arange(count), actions].all()
            found = model.step(states, actions, step)
            assert np.array_equal(states, before)
            assert all(map(np.array_equal, found, model.step(states, actions, step)))
            assert np.array_equal(found.states[is_final], states[is_final])
            assert not found.rewards[is_final].any()
            assert np.array_equal(found.terminated | found.truncated, model.is_final(found.states))
            returns += model.discount**step * found.rewards
            states = found.states
        exact = solution.value if policy == "optimal" else solution.random
        assert returns.mean() == pytest.approx(exact, abs=4.5 * returns.std() / count**0.5 + 1e-9)
    assert sp.solve(pickle.loads(pickle.dumps(model))).value == solution.value


class Histories:
    """Its memory is a matrix for each episode, and depends on the actions that were taken."""

    uses_memory = True

    def act(self, turn):
        if turn.step == 0:
            turn.memory = np.zeros((len(turn), 2, 3))
        turn.remember = self.count
        return np.where(turn.memory[:, 1, 1] < 2, 1, 2)

    def probabilities(self, turn):
        return np.eye(3)[self.act(turn)]

    def count(self, memory, actions):
        return memory + np.eye(3)[actions][:, None]


class Wrapping:
    """It hands its turns to another policy, and knows nothing else of it."""

    def __init__(self, policy):
        self.act, self.probabilities, self.uses_memory = policy.act, policy.probabilities, True


def fitted(episodes):
    model = sp.RecurrentSPMN(random_state=0, budget=100).fit(episodes).model_
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PLANNERS, "exact", lambda _: ())
        assert not model.plan.is_exact
    return model


def network(episodes):
    return sp.LearnSPMN(random_state=0).fit(episodes).model_


POLICIES = {
    "random": lambda *_: "random",
    "noop": lambda *_: "noop",
    "optimal": lambda *_: "optimal",
    "solution": lambda problem, _: sp.solve(problem),
    "network": lambda _, episodes: network(episodes),
    "learner": lambda _, episodes: sp.RecurrentSPMN(random_state=0).fit(episodes),
    "fitted plan": lambda _, episodes: fitted(episodes),
    "planned": lambda problem, _: sp.plan(problem),
    "agent": lambda _, episodes: sp.Agent(network(episodes)),
    "optimal agent": lambda problem, _: sp.OptimalAgent(sp.solve(problem)),
    "tabular": lambda _, episodes: TabularPolicy(episodes),
    "fitted Q": lambda _, episodes: FittedQPolicy(episodes),
    "any memory": lambda *_: Histories(),
    "wrapped": lambda problem, episodes: Wrapping(sp.NetworkPolicy(network(episodes), problem)),
    "function": lambda *_: lambda observation: 1 + (observation[0] > 0),
}


@pytest.mark.parametrize("epsilon", [0, 0.3])
@pytest.mark.parametrize("name", POLICIES)
def test_every_policy(name, epsilon, ladder):
    policy = POLICIES[name](ladder, sp.collect(ladder, 3000))
    exact = sp.exact_value(policy, ladder, epsilon=epsilon)
    found = sp.evaluate(policy, ladder, batches=2, runs=2000, epsilon=epsilon)
    assert found.mean == pytest.approx(exact, abs=4.5 * found.stderr + 1e-9)
    whole = sp.evaluate(policy, ladder, batches=1, runs=4000, epsilon=epsilon, exact=False)
    assert whole.mean == pytest.approx(found.mean)

    log = sp.collect(ladder, 4000, policy=policy, epsilon=epsilon)
    assert log.returns.mean() == pytest.approx(exact, abs=4.5 * found.stderr + 1e-9)
    assert np.take_along_axis(log.legal, log.actions[:, None], 1)[:, 0][log.is_taken].all()
    if name != "function":
        first, shares = log.actions[0], np.bincount(log.actions[0]) / len(log)
        assert log.action_chances[0] == pytest.approx(shares[first], abs=0.04)
    if epsilon:
        return
    env, agent = (
        gym.make_vec("spmn_envs:spmn/RDDL-v0", 4000, problem=ladder),
        sp.Agent(policy, ladder),
    )
    (observations, info), done, returns, is_first = env.reset(seed=0), None, 0, True
    for step in range(ladder.horizon):
        actions = agent.act(observations, info["action_mask"], done)
        observations, rewards, terminated, truncated, info = env.step(actions)
        assert not info["illegal_action"].any()
        returns += ladder.discount**step * rewards * is_first
        done = terminated | truncated
        is_first &= ~done
    assert returns.mean() == pytest.approx(exact, abs=4.5 * found.stderr + 1e-9)


@pytest.mark.parametrize("learner", [sp.AnytimeSPMN, sp.RecurrentSPMN])
def test_both_kinds_of_network(learner, navigation, tmp_path):
    episodes = sp.collect(navigation, 5000)
    model = learner(random_state=0, max_iterations=3).fit(episodes).model_
    assert isinstance(model, LearnedModel) and model.decides
    assert model.is_valid() and model.violations() == [] and 0 < model.nodes <= model.edges + 1
    decision = model.decide()
    assert decision.choice == "move-west"
    assert decision.values["move-west"] == pytest.approx(model.meu())
    assert model.meu() == pytest.approx(sp.exact_value(model, navigation), abs=0.1)
    assert isinstance(decision.to_frame(), pd.DataFrame)
    model.save(tmp_path / "model.spmn")
    for twin in (sp.load(tmp_path / "model.spmn"), pickle.loads(pickle.dumps(model))):
        assert dataclasses.asdict(twin.decide()) == dataclasses.asdict(decision)
        assert np.array_equal(twin.log_likelihood(episodes), model.log_likelihood(episodes))
    assert sp.update(model, episodes).decide().choice == "move-west"
