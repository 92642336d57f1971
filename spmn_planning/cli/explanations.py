"""Commands that say what a policy does, and why."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import spmn_planning as sp
from spmn_common.errors import TooLargeError, listing
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import (
    assessment_lines,
    policy_figures,
    print_figures,
    print_json,
    print_lines,
    print_table,
)

_PRINTED_NODES = 30
_MOST_STEPS_AS_RULES = 10
"""A recurrent model has rules for each step, which nobody would read through for more."""


def decide(
    model: o.ModelFile,
    given: o.Given = None,
    observe: Annotated[
        str | None,
        Option(help="Also give the value of observing each of these variables first: a,b."),
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Choose the next decision, and show the case for each choice."""
    network, evidence = o.network(model) if observe else o.model(model), o.evidence(given)
    found = network.decide(evidence, seed)
    names = [name.strip() for name in observe.split(",")] if observe else []
    worth = {name: network.value_of_information(name, evidence) for name in names}
    if as_json:
        print_json(vars(found) | ({"value_of_information": worth} if worth else {}))
        return
    print_lines(f"{found.decision} = {found.choice}\n")
    print_table(
        [
            {
                "choice": str(choice),
                "expected utility": "never tried here" if value is None else value,
                "standard error": (error := found.stderr[choice]) and float(f"{error:.3g}"),
                "rows": f"{found.rows[choice]:,}",
            }
            for choice, value in found.values.items()
        ]
    )
    for name, value in worth.items():
        print_lines(f"\nObserving {name} first is worth {value:,.6g}.")


def show(
    model: o.ModelFile,
    out: Annotated[
        Path | None,
        Option(
            help="Draw the network to an SVG, PNG or PDF file, or write an HTML page on its policy."
        ),
    ] = None,
    rules: Annotated[int, Option(min=1, help="The most rules for each decision.")] = 12,
    nodes: Annotated[
        int | None, Option(min=1, help="The most nodes to draw.  [default: 30 as text, or 80]")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Summarise a network, give its policy as rules, and draw it."""
    from spmn_planning.explaining.outline import outline

    network = o.model(model) if out else sp.load(model)
    if hasattr(network, "bound_to"):
        print_figures({"problem": network.problem.name} | policy_figures(network, as_json), as_json)
        return
    if out and out.suffix.lower() in (".html", ".htm"):
        from spmn_planning.explaining.page import write_page

        check_output(out, Kind.PAGE, [model])
        write_page(network, out, rules)
    elif out:
        sp.draw(network, out, **({"most_nodes": nodes} if nodes else {}))
    if isinstance(network, sp.Network):
        _show_network(network, rules, as_json)
    else:
        _show_recurrent(network, rules, as_json)
    if not (out or as_json):
        root = outline(network, nodes or _PRINTED_NODES)
        print_lines("", root.caption.replace("\n", ": "), *root.lines())


def _show_recurrent(model: "sp.RecurrentNetwork", rules: int, as_json: bool) -> None:
    figures = {
        "nodes": model.nodes,
        "edges": model.edges,
        "horizon": model.horizon,
        "discount": model.discount,
        "planning": "exact" if model.plan.is_exact else "approximate",
        "meu": model.meu(),
    }
    memory = [register.variable.name for register in model.template.scope.registers]
    policy = []
    if model.steps <= _MOST_STEPS_AS_RULES:
        with suppress(TooLargeError):
            policy = sp.rules(model, rules)
    if as_json:
        more = {"memory": memory, "dependencies": model.dependencies(), "rules": policy}
        print_json(figures | more | {"assessment": model.assessment})
        return
    print_figures(figures | {"memory": ", ".join(memory) or "none"}, False)
    print_lines("\nWhat each variable depends on:")
    for name, parents in model.dependencies().items():
        print_lines(f"  {name}: {', '.join(parents) or 'nothing'}")
    _print_policy(policy, {}, model.assessment)


def _show_network(network: "sp.Network", rules: int, as_json: bool) -> None:
    from spmn_planning.explaining.rules import drivers

    schema = network.schema
    policy = sp.rules(network, rules) if schema.decisions else []
    names = {
        "observations": [each.name for each in schema.plain.variables if not each.is_decision],
        "decisions": [schema.names[index] for index in schema.decisions],
        "utilities": [each.name for each in schema.utilities if not each.is_cost],
        "costs": [each.name for each in schema.utilities if each.is_cost],
    }
    figures: dict[str, object] = {"nodes": network.nodes, "edges": network.edges}
    figures |= {"meu": network.meu()} if schema.decisions else {}
    if as_json:
        print_json(
            names
            | figures
            | {"rules": policy, "drivers": drivers(network), "assessment": network.assessment}
        )
        return
    print_figures({role: listing(each) for role, each in names.items() if each} | figures, False)
    _print_policy(policy, drivers(network), network.assessment)


def _print_policy(
    policy: list["sp.Rule"], drivers: dict[str, tuple[str, ...]], assessment: "sp.Assessment | None"
) -> None:
    for decision, group in itertools.groupby(policy, lambda rule: rule.decision):
        own = list(group)
        print_lines(f"\nRules for {decision}, with the share of cases that each covers:")
        print_lines(*(f"  {rule.share:6.1%}  {rule}" for rule in own))
        if (rest := 1 - sum(rule.share for rule in own)) > 1e-9:
            print_lines(f"  {rest:6.1%}  other cases; raise --rules to see them")
        if drivers.get(decision):
            print_lines("What drives the score:", *(f"  {each}" for each in drivers[decision]))
    if assessment:
        print_lines("", *assessment_lines(assessment))
