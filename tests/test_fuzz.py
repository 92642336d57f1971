"""Damaged input is refused with a message, or else is safe to use.

Kernels check their bounds under pytest. FUZZ_ROUNDS multiplies the number of cases.
"""

import contextlib
import io
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mutations
import spmn_planning as sp
from spmn_envs.catalog import BUILT_IN
from spmn_planning.cli.options import evidence
from spmn_planning.data.encoding import to_table
from spmn_planning.experiment.config import load_config
from spmn_planning.explaining.outline import outline

pytestmark = pytest.mark.filterwarnings("ignore")

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored"
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
LOG = "age,fever,treat,gain\n" + '61,"38,5",yes,2\n7,,no,-1.5\n30,"37,1",no,0\n' * 4
ODD_CELLS = [
    '"',
    ",",
    ";",
    "\n",
    "\r",
    "\0",
    "\t",
    "NaN",
    "inf",
    "1e999",
    "9" * 400,
    "é",
    "\ufeff",
    "=",
]


def fuzz(cases, mutate, read, *uses, path):
    """Both outcomes must occur, and nothing but an InputError may be raised."""
    outcomes = set()

    def attempt(function, argument):
        started = time.process_time()
        try:
            return function(argument)
        except sp.InputError as error:
            assert "index is out of bounds" not in str(error)
        finally:
            assert time.process_time() - started < 60

    for seed in range(cases * ROUNDS):
        content = mutate(np.random.default_rng(seed))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with note(f"seed {seed}"):
            outcomes.add((found := attempt(read, path)) is None)
            for use in uses if found is not None else ():
                attempt(use, found)
    assert outcomes == {True, False}


@contextlib.contextmanager
def note(text):
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def test_kernels_check_their_bounds_here():
    from spmn_rollouts.policies import pick_marked

    with pytest.raises(IndexError):
        pick_marked(np.zeros(3, np.uint32), np.ones((1, 2), bool))


def at_the_top(model):
    """The last value of each variable, and numbers past every range."""
    return pd.DataFrame({v.name: [1e9 if v.cuts else v.labels[-1]] for v in model.schema.variables})


def act(model):
    agent = sp.Agent(model)
    for value in (0, 1, 99):
        agent.act(np.full(agent._policy.binding(agent._driver.step).width, value))


@pytest.mark.parametrize("name", ["model-v1", "mixture-v2", "policy-v2", "measured-v2"])
def test_networks(name, tmp_path):
    content = (STORED / f"{name}.spmn").read_bytes()
    fuzz(
        100,
        lambda rng: mutations.of_model(rng, content),
        sp.load,
        lambda model: (model.meu(), list(outline(model, 10).lines()), model.decide()),
        lambda model: model.log_likelihood(at_the_top(model)),
        lambda model: model.distribution(model.schema.names[-1], model.sample(2, seed=0)),
        lambda model: model.most_probable(),
        lambda model: sp.update(
            model, at_the_top(model).assign(**{each.name: 0 for each in model.schema.utilities})
        ),
        act,
        path=tmp_path / "model.spmn",
    )


@pytest.mark.parametrize("name", ["recurrent-v2", "approximate-v2"])
def test_recurrent_networks(name, tmp_path):
    content = (STORED / f"{name}.spmn").read_bytes()
    uses = (lambda model: (model.dependencies(), model.decide()), act)
    fuzz(150, lambda rng: mutations.of_model(rng, content), sp.load, *uses, path=tmp_path / "m")


@pytest.mark.parametrize("method", ["exact", "fitted"])
def test_policies(method, tmp_path):
    problem = sp.problem("SysAdmin_MDP_ippc2011", 1 if method == "exact" else 3, horizon=3)
    policy = sp.plan(problem, None, max_iterations=1, workers=1)
    assert policy.method == method
    policy.save(path := tmp_path / "policy.spmn")
    content = path.read_bytes()
    fuzz(
        100,
        lambda rng: mutations.of_model(rng, content),
        sp.load,
        lambda found: sp.evaluate(found, problem, batches=1, runs=3, exact=False),
        path=path,
    )


def test_language_models(tmp_path):
    content = (STORED / "language-v2.spmn").read_bytes()
    fuzz(
        40,
        lambda rng: mutations.of_model(rng, content),
        sp.load_language_model,
        lambda model: (model.evaluate("a b a c\nb", True, True), model.sample(2, seed=0)),
        path=tmp_path / "model.spmn",
    )


def test_trajectories(ladder, tmp_path):
    sp.collect(ladder, 12).save(path := tmp_path / "episodes.parquet")
    content = path.read_bytes()
    fuzz(
        80,
        lambda rng: mutations.of_trajectories(rng, content),
        sp.read_data,
        lambda data: data.horizon < 200 and sp.LearnSPMN().fit(data),
        lambda data: sp.RecurrentSPMN(max_iterations=1, horizon=3).fit(data),
        path=path,
    )


def test_tables(tmp_path):
    fuzz(
        120,
        lambda rng: mutations.of_text(rng, LOG, ODD_CELLS),
        sp.read_data,
        lambda frame: to_table(frame, "age, fever < treat", "treat", "gain"),
        to_table,
        path=tmp_path / "log.csv",
    )


@pytest.mark.parametrize("write", [pd.DataFrame.to_excel, pd.DataFrame.to_parquet])
def test_workbooks_and_parquet_tables(write, tmp_path):
    write(pd.read_csv(io.StringIO(LOG)), stream := io.BytesIO(), index=False)
    content = stream.getvalue()
    fuzz(
        60,
        lambda rng: mutations.of_bytes(rng, content),
        sp.read_data,
        to_table,
        path=tmp_path / "t",
    )


def test_tables_of_steps(ladder, tmp_path):
    text = sp.collect(ladder, 4).to_frame().drop(columns="action_mask").to_csv(index=False)
    fuzz(
        50,
        lambda rng: mutations.of_text(rng, text, ODD_CELLS),
        lambda path: sp.from_table(sp.read_data(path)),
        to_table,
        path=tmp_path / "steps.csv",
    )


@pytest.mark.parametrize("name", ["tiger", "elevators"])
def test_rddl(name, tmp_path):
    text = BUILT_IN[name].domain.read_text() + BUILT_IN[name].instance.read_text()
    text = "".join(line.partition("//")[0] + "\n" for line in text.splitlines())
    extra = ["0", "-1", "9" * 400, "1.5", "?x", "@a", "'", "~", "int", "real", "pos-inf", "Poisson"]
    fuzz(
        150,
        lambda rng: mutations.of_text(rng, text, extra),
        lambda path: sp.problem(path, horizon=3),
        lambda problem: (sp.collect(problem, 3), sp.solve(problem)),
        path=tmp_path / "domain.rddl",
    )


def test_configs(tmp_path):
    text = (ROOT / "configs" / "ippc.toml").read_text()
    extra = ["0", "-1", "9" * 5000, "nan", "[", "{", '"', "x" * 300, "\\u0000", "1979-05-27"]
    fuzz(
        300, lambda rng: mutations.of_text(rng, text, extra), load_config, path=tmp_path / "c.toml"
    )


def test_orders_and_evidence(tmp_path):
    frame, model = pd.read_csv(io.StringIO(LOG)), sp.load(STORED / "policy-v2.spmn")
    fuzz(
        100,
        lambda rng: mutations.of_text(rng, "age, fever < treat", ["gain", *ODD_CELLS]),
        lambda path: to_table(frame, path.read_text("utf-8"), "treat", "gain"),
        path=tmp_path / "order",
    )
    fuzz(
        100,
        lambda rng: mutations.of_text(rng, "b=1", ["a", "x", *ODD_CELLS]),
        lambda path: model.decide(evidence([path.read_text("utf-8")])),
        path=tmp_path / "given",
    )
