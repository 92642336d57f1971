"""Commands that learn networks and score tables."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import spmn_planning as sp
from spmn_common.errors import InputError
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_common.locks import sole_writer
from spmn_planning.cli import options as o
from spmn_planning.cli.output import assessment_lines, print_figures, print_lines

logger = logging.getLogger("spmn")


def learn(
    data: o.DataFile,
    out: Annotated[Path, Option(help="The model file to write.")],
    order: o.Order = None,
    decisions: o.Decisions = None,
    utility: o.Utility = None,
    cost: o.Cost = None,
    propensity: o.Propensity = None,
    max_rules: Annotated[
        int | None, Option(help="Find the best policy of at most so many plain rules.")
    ] = None,
    valid: Annotated[
        Path | None, Option(help="Rows on which to choose the best iteration.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(help="Stop after this many seconds of learning.")
    ] = None,
    max_nodes: Annotated[int | None, Option(help="Keep the network within this size.")] = None,
    method: Annotated[
        str | None,
        Option(
            help="anytime; paper, for AnytimeSPN as published; batch, for LearnSPN and LearnSPMN; "
            "unbounded, for the paper's Upper Limit; svd, for SPN-SVD; "
            "or recurrent, for episodes of any length.  [default: anytime or, for episodes, "
            "whichever of that and recurrent suits them]"
        ),
    ] = None,
    episode: o.Episode = None,
    step: o.Step = None,
    horizon: o.PlannedHorizon = None,
    discount: o.PlannedDiscount = None,
    drawing: Annotated[
        Path | None, Option(help="Draw the first, a middle and the returned network to this file.")
    ] = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Learn a network. Ctrl-C keeps the best one so far."""
    from spmn_planning.offline.methods import RECURRENT, make_learner

    check_output(out, Kind.MODEL, [data, valid], [drawing])
    if drawing:
        from spmn_planning.explaining.drawing import check_drawing

        check_drawing(drawing, [data, valid])
    if method not in (None, RECURRENT) and (episode or step):
        raise InputError("--episode and --step are for --method recurrent.")
    if method is None and (episode or step or horizon is not None or discount is not None):
        method = RECURRENT

    def read(path: Path, sheet: str | None) -> Any:
        found = sp.read_data(path, header=header, sheet=sheet, encoding=encoding)
        return (
            o.episodes(found, order, decisions, utility, episode, step)
            if method == RECURRENT
            else found
        )

    def learner_of(method: str) -> Any:
        roles = (
            {}
            if method == RECURRENT
            else {"order": order, "decisions": decisions, "utility": utility}
        )
        settings = {
            "cost": cost,
            "propensity": propensity,
            "max_rules": max_rules,
            "horizon": horizon,
            "discount": discount,
            "max_nodes": max_nodes,
        }
        return make_learner(method, **roles, **settings, time_limit=time_limit, random_state=seed)

    learner = learner_of(method or "anytime")
    found = read(data, sheet)
    if (
        method is None
        and isinstance(found, sp.Trajectories)
        and not (order or decisions or utility or cost or propensity or max_rules)
    ):
        learner = learner_of(method := _method_for(found, seed))
    learner.fit(found, valid=valid and read(valid, None))
    best = learner.iterations_[learner.best_index_]
    best.model.save(out)
    if drawing:
        sp.draw(learner.milestones(), drawing)
    iterations = [each.figures(may_plan=False) for each in learner.iterations_]
    figures = {
        "method": method or "anytime",
        "meu": best.meu,
        "log_likelihood": best.log_likelihood,
        "nodes": best.nodes,
        "iterations": iterations if as_json else len(iterations),
        "best": best.index,
    }
    assessment = best.model.assessment
    print_figures(figures | ({"assessment": assessment} if as_json else {}), as_json)
    if assessment and not as_json:
        print_lines("", *assessment_lines(assessment))


def _method_for(episodes: "sp.Trajectories", seed: int) -> str:
    from spmn_planning.offline.choosing import suited_to

    is_recurrent, reason = suited_to(episodes, seed)
    kind = "one template for all steps" if is_recurrent else "a network with a stage for each step"
    logger.info("Learning %s, since %s.", kind, reason)
    return "recurrent" if is_recurrent else "anytime"


def update(
    model: o.ModelFile,
    data: o.DataFile,
    out: Annotated[Path | None, Option(help="The model file to write.  [default: MODEL]")] = None,
    forgetting: Annotated[
        float, Option(help="The share of its confidence that the model loses with each row.")
    ] = 0.0,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Learn from further rows or episodes, in one pass over a file of any size."""
    check_output(out := out or model, Kind.MODEL, [data])
    with sole_writer(out):
        loaded = o.model(model)
        updated = sp.update(loaded, data, forgetting, header=header, sheet=sheet, encoding=encoding)
        figures = {"meu": updated.meu() if updated.decides else None, "nodes": updated.nodes}
        updated.save(out)
    print_figures(figures, as_json)


def score(
    model: o.ModelFile,
    data: o.DataFile,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Give the mean log-likelihood per row of the observations, given the decisions."""
    rows = o.model(model).log_likelihood(
        sp.read_data(data, header=header, sheet=sheet, encoding=encoding)
    )
    print_figures({"log_likelihood": float(rows.mean()), "rows": len(rows)}, as_json)


def export(
    model: o.ModelFile,
    out: Annotated[Path, Option(help="The RDDL file to write.")],
    as_json: o.Json = False,
) -> None:
    """Write a recurrent model as RDDL, for pyRDDLGym or any other planner."""
    check_output(out, Kind.EXPORTED_RDDL, [model])
    exported = sp.export(o.model(model), out)
    print_figures({"fluents": exported.fluents, "actions": exported.actions}, as_json)
