"""Every example of the manual runs, in the order of its page."""

import importlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import spmn_planning as sp
from spmn_planning.cli import app
from spmn_planning.experiment import report, running
from spmn_planning.experiment.config import load_config
from spmn_planning.learning.methods import METHODS, grown
from spmn_planning.planners.racing import PLANNERS
from spmn_rollouts.engines import ENGINES

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXTENDING = ROOT / "docs" / "extending.md"


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def shrunken(*arguments):
    """Whole experiments run on one problem or data set, with little data."""
    config = load_config(*arguments)
    smaller = {
        "problems": config.problems[:1],
        "datasets": config.datasets[:1],
        "episodes": 500,
        "learning": config.learning.model_copy(update={"max_iterations": 2}),
        "evaluation": config.evaluation.model_copy(update={"runs": 20}),
    }
    return config.model_copy(update=smaller)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The examples, and stand-ins for the published data that is not shipped."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    bits = np.random.default_rng(0).integers(2, size=(100, 3))
    Path("density").mkdir()
    for part in ("train", "test"):
        np.savetxt(f"density/nltcs.{part}.data", bits, "%d", ",")
    columns = ["Export_Decision", "Economical_State", "Profit"]
    pd.DataFrame(bits, columns=columns).to_csv("Export_Textiles.tsv", sep="\t", index=False)
    monkeypatch.setattr(running, "load_config", shrunken)
    monkeypatch.setattr(report, "panels_of", lambda _: {})
    monkeypatch.setitem(ENGINES, "ray", ENGINES["local"])


@pytest.mark.usefixtures("clone")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page != EXTENDING], ids=lambda p: p.name
)
def test_the_examples_run(page, spmn):
    names, printed = {}, ""
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("example.toml").write_text(code)
            sp.run("example.toml") if "[curves]" not in code else load_config("example.toml")
        elif language == "text":
            assert all(line in printed for line in code.splitlines())
        else:
            assert language == "sh"
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "spmn":
                    printed += str(spmn(*arguments))
                elif program == "make":
                    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
                else:  # test_wheel.py does the like.
                    assert line.startswith(("python3 -m venv", ". .venv/", "pip install ."))


def test_one_file_and_one_line_extend_it(tmp_path, monkeypatch, navigation):
    names = {"grown": grown}
    registries = {"METHODS": METHODS, "ENGINES": ENGINES, "PLANNERS": PLANNERS}
    for _, code in blocks(EXTENDING):
        place, _, body = code.removeprefix("# ").partition("\n")
        if place.startswith("in "):
            ((name, value),) = eval(f"{{{body}}}", names).items()
            monkeypatch.setitem(registries[place.removeprefix("in ")], name, value)
        else:
            exec(body, names)
            (tmp_path / Path(place).name).write_text(body)
            package = importlib.import_module(
                ".".join(Path(place).parent.parts).removeprefix("rollouts.")
            )
            monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
    importlib.invalidate_caches()

    def learned(method, data, **settings):
        return (
            sp.AnytimeSPMN(method=method, random_state=0, **settings).fit(data, valid=data).model_
        )

    jeffreys = learned("jeffreys", pd.DataFrame({"coin": [0] * 9 + [1]}), max_iterations=1)
    assert jeffreys.probability({"coin": 1}) == pytest.approx(1.5 / 11)
    copies = pd.DataFrame({name: [0, 1, 2] * 200 for name in "ab"})
    split = learned("first-value", copies, max_iterations=4)
    assert split.probability({"a": 1}, {"b": 1}) > 0.98
    for method in ("jeffreys", "first-value"):
        policy = learned(method, sp.collect(navigation, 3000), max_iterations=3)
        assert policy.is_valid()
    found = sp.evaluate(policy, navigation, runs=500, engine="threads")
    assert found == sp.evaluate(policy, navigation, runs=500)
    assert found.exact == pytest.approx(-4.049, abs=1e-3)
    for name in ("exact", "fitted"):
        monkeypatch.setitem(PLANNERS, name, lambda _: ())
    myopic = sp.RecurrentSPMN().fit(sp.collect(navigation, 100)).model_
    assert type(myopic.plan).__name__ == "MyopicPlan"
    assert myopic.planned_value == pytest.approx(
        sp.exact_value(myopic, myopic.as_problem()), abs=0.15
    )


def test_the_reference_has_every_command_and_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"`spmn {name}" not in reference] == []
    assert [name for name in sp.__all__ if not re.search(rf"`{name}[`(]", reference)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in slugs, (page.name, anchor)
