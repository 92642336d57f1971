"""Commands that learn and query networks."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

import spmn_planning as sp
from spmn_common.errors import InputError, unknown_name
from spmn_common.files import check_destination
from spmn_planning.cli import options as o
from spmn_planning.cli.output import print_figures, print_json, print_table


def learn(
    data: o.DataFile,
    out: Annotated[Path, Option(help="The model file to write.")],
    order: Annotated[
        str | None, Option(help='A table\'s partial order, such as "a, b < D < c".')
    ] = None,
    decisions: Annotated[
        str | None, Option(help="Its decision columns, with commas between.")
    ] = None,
    utility: Annotated[str | None, Option(help="Its utility columns, which add up.")] = None,
    valid: Annotated[
        Path | None, Option(help="Rows on which to choose the best iteration.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(help="Stop after this many seconds of learning.")
    ] = None,
    method: Annotated[str, Option(help="anytime, or batch for LearnSPMN.")] = "anytime",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Learn a network. Ctrl-C keeps the best one so far."""
    from spmn_planning.learning.learners import METHODS

    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    check_destination(out)
    if out.exists() and any(each.exists() and out.samefile(each) for each in (data, valid or data)):
        raise InputError(f"--out names {out}, which holds the data. Choose another file.")
    learner = METHODS[method](order, decisions, utility, random_state=seed)
    if time_limit is not None:
        if "time_limit" not in learner.get_params():
            raise InputError(
                f"The method '{method}' learns one network, so it takes no time limit."
            )
        learner.set_params(time_limit=time_limit)
    learner.fit(sp.read_data(data), valid=sp.read_data(valid) if valid else None)
    learner.model_.save(out)
    best = learner.iterations_[learner.best_index_]
    iterations = [each.figures() for each in learner.iterations_]
    figures = {"meu": best.meu, "log_likelihood": best.log_likelihood, "nodes": best.nodes}
    print_figures(
        figures | {"iterations": iterations if as_json else len(iterations), "best": best.index},
        as_json,
    )


def decide(
    model: o.ModelFile,
    given: Annotated[
        list[str] | None, Option(help="Observations and earlier decisions: a=1,b=low.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Choose the next decision, and show each choice's expected utility."""
    found = sp.load(model).decide(_evidence(given or []), seed)
    if as_json:
        print_json(vars(found))
        return
    print(f"{found.decision} = {found.choice}\n")
    print_table(
        [
            {"choice": choice, "expected utility": "never tried here" if value is None else value}
            for choice, value in found.values.items()
        ]
    )


def score(model: o.ModelFile, data: o.DataFile, as_json: o.Json = False) -> None:
    """Give the mean log-likelihood per row of the observations, given the decisions."""
    rows = sp.load(model).log_likelihood(sp.read_data(data))
    print_figures({"log_likelihood": float(rows.mean()), "rows": len(rows)}, as_json)


def _evidence(settings: list[str]) -> dict[str, str]:
    evidence: dict[str, str] = {}
    # A comma starts a new item only if a name and "=" follow, so a value may hold commas.
    for item in (
        item
        for setting in settings
        if setting.strip()
        for item in re.split(r",(?=[^,=]+=)", setting)
    ):
        name, equals, value = map(str.strip, item.partition("="))
        if not equals:
            raise InputError(f"--given takes name=value, and '{item}' has no '='.")
        if evidence.setdefault(name, value) != value:
            raise InputError(f"--given has two values for {name}.")
    return evidence
