"""Commands that put a policy to use, and that judge one from a log."""

from typing import Annotated, Any

from typer import Option

import spmn_planning as sp
from spmn_common.errors import InputError
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import assessment_lines, print_figures, print_json, print_lines
from spmn_planning.cli.queries import TableOut


def apply(
    model: o.ModelFile,
    data: o.DataFile,
    out: TableOut,
    budget: Annotated[
        list[str] | None, Option(help="Give a choice to at most a share of the rows: treat=0.2.")
    ] = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Write every row with its next decision, and the expected utility of each choice."""
    from spmn_planning.data.writers import check_table_destination, write_table

    check_table_destination(out)
    check_output(out, Kind.UNMARKED, [model, data])
    limits = {choice: _share(text) for choice, text in o.evidence(budget, "--budget").items()}
    advised = o.network(model).apply(
        sp.read_data(data, header=header, sheet=sheet, encoding=encoding), limits
    )
    write_table(advised, out)
    shares = advised.attrs["shares"]
    print_figures({"rows": len(advised)} | ({"shares": shares} if as_json else {}), as_json)
    if not as_json:
        print_lines(*(f"{share:6.1%}  {choice}" for choice, share in shares.items()))


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"A budget is a share such as 0.2, not '{text}'.") from None


def assess(
    data: o.DataFile,
    model: Annotated[
        str | None, Option(help="A model or policy file, random or noop.", metavar="FILE")
    ] = None,
    always: Annotated[
        list[str] | None, Option(help="The one choice to make in every case: d=CHOICE.")
    ] = None,
    column: Annotated[
        str | None, Option(help="A table's column with your own choice for each row.")
    ] = None,
    order: o.Order = None,
    decisions: o.Decisions = None,
    utility: o.Utility = None,
    cost: o.Cost = None,
    propensity: o.Propensity = None,
    episode: o.Episode = None,
    step: o.Step = None,
    horizon: o.PlannedHorizon = None,
    discount: o.PlannedDiscount = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Estimate what a policy would have earned, from a log that another one made."""
    if sum(each is not None for each in (model, always or None, column)) != 1:
        raise InputError("Give either --model, --always or --column.")
    policy = model and o.policy(model)
    log: Any = sp.read_data(data, header=header, sheet=sheet, encoding=encoding)
    roles: Any = {"order": order, "decisions": decisions, "utility": utility}
    if episode or step or not (policy is None or isinstance(policy, sp.Network)):
        log, roles = o.episodes(log, order, decisions, utility, episode, step), {}
    assessment = sp.assess(
        policy,
        log,
        always=o.evidence(always, "--always") or None,
        column=column,
        **roles,
        cost=cost,
        propensity=propensity,
        horizon=horizon,
        discount=discount,
        seed=seed,
    )
    if as_json:
        print_json({"assessment": assessment})
    else:
        print_lines(*assessment_lines(assessment))
