"""Estimates from episodes, against exact values."""

import pickle

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp


@pytest.fixture(scope="module")
def elevators():
    return sp.problem("Elevators_MDP_ippc2011", horizon=15)


def test_intervals_hold_the_truth_and_the_meu_is_no_higher_on_average():
    problem = sp.problem("SkillTeaching_MDP_ippc2011", horizon=12)
    solution = sp.solve(problem)
    held, errors, own_errors, widths = [], [], [], []
    for seed in range(16):
        model = sp.RecurrentSPMN(random_state=seed).fit(sp.collect(problem, 60, seed)).model_
        found, truth = model.assessment, sp.exact_value(model, problem)
        assert found.low <= found.value == pytest.approx(model.meu())
        held.append(
            found.low <= truth <= found.high
            and found.gain_low <= truth - solution.random <= found.gain_high
        )
        errors.append(model.meu() - truth)
        own_errors.append(model.planned_value - truth)
        widths.append(found.high - found.low)
    assert sum(held) >= 14
    assert np.mean(errors) < min(np.mean(own_errors), np.std(errors) / 2)
    assert np.median(widths) < 10 * np.std(own_errors)


def test_any_policy_is_assessed(elevators, spmn, tmp_path):
    (log := sp.collect(elevators, 600)).save(data := tmp_path / "log.parquet")
    sp.plan(elevators).save(planned := tmp_path / "policy.spmn")
    cases = {
        ("--model", planned): sp.solve(elevators).value,
        ("--model", "random"): sp.solve(elevators).random,
        ("--always", "action=noop"): sp.exact_value("noop", elevators),
    }
    for arguments, truth in cases.items():
        found = spmn("assess", data, *arguments, "--json")["assessment"]
        assert found["low"] < truth < found["high"] < found["low"] + 5
        assert (found["logged"], found["rows"]) == (pytest.approx(log.returns.mean()), 600)
    assert "Did you mean" in spmn("assess", data, "--always", "action=nop", status=2)
    assert "either" in spmn("assess", data, status=2)


def test_what_the_log_cannot_support_has_no_estimate(elevators, spmn, tmp_path):
    sp.collect(elevators, 200, policy="noop").save(data := tmp_path / "idle.parquet")
    found = spmn("assess", data, "--model", "random", "--json")["assessment"]
    assert (found["value"], found["low"], found["gain_high"]) == (None, None, None)
    assert "never took" in found["reason"] and "no estimate" in spmn(
        "assess", data, "--model", "random"
    )
    assert (
        "at least 10" in sp.RecurrentSPMN().fit(sp.collect(elevators, 3)).model_.assessment.reason
    )


def test_an_assessment_is_kept_until_the_policy_changes(elevators, tmp_path):
    model = sp.RecurrentSPMN(random_state=0).fit(log := sp.collect(elevators, 100)).model_
    model.save(tmp_path / "model.spmn")
    for twin in (sp.load(tmp_path / "model.spmn"), pickle.loads(pickle.dumps(model))):
        assert (twin.assessment, twin.meu()) == (model.assessment, model.meu())
    assert model.replanned(7).assessment is sp.update(model, log).assessment is None


def test_a_network_from_few_episodes_is_not_judged_by_its_own_contexts(elevators):
    learner = sp.AnytimeSPMN(random_state=0, max_iterations=6).fit(sp.collect(elevators, 300))
    found = learner.model_.assessment
    assert found.low < sp.exact_value(learner, elevators) < found.high
    assert learner.iterations_[-1].held_out_value is None


def test_learn_picks_the_kind_by_the_evidence(elevators, navigation, spmn, tmp_path):
    def learned(log):
        log.save(data := tmp_path / "log.parquet")
        found = spmn("learn", data, "--out", tmp_path / "model.spmn", "--json")
        assert found["assessment"]["low"] <= found["assessment"]["high"]
        return found["method"]

    assert learned(sp.collect(navigation, 10_000)) == "anytime"
    assert learned(sp.collect(elevators, 1000)) == "recurrent"
    assert "95%" in spmn("show", tmp_path / "model.spmn")

    # The last action must tell whether the first two signs agreed, which no one register does.
    rng = np.random.default_rng(0)
    signs, actions = rng.integers(2, size=(2, 4000, 4))
    rewards = np.zeros((4000, 4))
    rewards[:, 3] = actions[:, 3] == signs[:, 1] ^ signs[:, 0]
    episode, step = np.indices(signs.shape)
    columns = {
        "episode": episode,
        "step": step,
        "sign": signs,
        "action": actions,
        "reward": rewards,
    }
    log = sp.from_table(pd.DataFrame({name: each.ravel() for name, each in columns.items()}))
    learned(log)
    assert sp.load(tmp_path / "model.spmn").meu() == pytest.approx(1, abs=0.05)
