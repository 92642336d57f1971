"""Commands that roll policies out."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import spmn_planning as sp
from spmn_common.errors import InputError
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import print_figures, print_json, print_table

INTERRUPTED = 130


def run(
    config: Annotated[
        str,
        Argument(
            help="A TOML file, or a shipped config: paper, quick, figure3, ippc, competition.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None,
        Option(help="The run folder.  [default: an unfinished or a new one under runs/]"),
    ] = None,
    data: Annotated[Path | None, Option(help="The folder of the config's data sets.")] = None,
    seed: Annotated[int | None, Option(help="In place of the config's.")] = None,
    exact: o.Exact = True,
    engine: Annotated[str, Option(help="ray or local.")] = "ray",
    address: o.Address = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Run a whole experiment, or resume one, and write its models, plots and report."""
    from spmn_planning.experiment.summaries import closing_tables

    results = sp.run(
        config,
        out,
        seed=seed,
        exact=exact,
        data=data,
        engine=engine,
        address=address,
        workers=workers,
    )
    if as_json:
        print_json(results.to_json())
    else:
        for rows in closing_tables(results).values():
            print()
            print_table(rows)
    print(f"\nReport: {results.folder / 'report.html'}", file=sys.stderr)
    raise Exit(INTERRUPTED if results.interrupted else 0)


def evaluate(
    policy: Annotated[
        str, Argument(help="A model or policy file, random, noop or optimal.", show_default=False)
    ],
    problem: o.ProblemName,
    instance: o.Instance = None,
    horizon: o.Horizon = None,
    noop: o.Noop = None,
    batches: Annotated[int, Option(help="How many batches of rollouts.")] = 25,
    runs: Annotated[
        int | None,
        Option(help="Rollouts in each batch.  [default: 20000, or 40 for a Gymnasium id]"),
    ] = None,
    against: Annotated[
        str | None, Option(help="A second policy, to compare on common random numbers.")
    ] = None,
    gif: Annotated[Path | None, Option(help="Save the first episode as a GIF.")] = None,
    epsilon: o.Epsilon = 0.0,
    seed: o.Seed = 0,
    exact: o.Exact = True,
    engine: o.LocalEngine = None,
    address: o.Address = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Estimate a policy's value from rollouts, beside its true value."""
    from spmn_planning.acting.choices import as_policy

    if gif:
        check_output(gif, Kind.ANIMATION)
    loaded = o.source(problem, instance, horizon, noop)
    if not isinstance(loaded, sp.Problem) and (
        gif or o.engine_for(engine, address, workers) != "local"
    ):
        raise InputError(f"--gif and Ray need a compiled problem, and {problem} is none.")
    first = as_policy(o.policy(policy), loaded, epsilon)
    rival = None if against is None else as_policy(o.policy(against), loaded, epsilon)
    settings: dict[str, Any] = {"batches": batches, "runs": runs, "seed": seed, "exact": exact}
    with sp.open_engine(o.engine_for(engine, address, workers), address, workers) as running:
        settings["engine"] = running
        found = (
            sp.evaluate(first, loaded, **settings)
            if rival is None
            else sp.compare(first, rival, loaded, **settings)
        )
    if isinstance(found, sp.Evaluation):
        figures = _figures(found)
        if policy == "optimal" and loaded.is_pomdp:
            figures["optimal_is_upper_bound"] = True
        print_figures(figures, as_json)
    else:
        others = {
            "against": _figures(found.second),
            "difference": _figures(found.difference) | {"fallback_rate": None},
        }
        if as_json:
            print_json(_figures(found.first) | others)
        else:
            rows = zip(
                (policy, against, "difference"),
                (_figures(found.first), *others.values()),
                strict=True,
            )
            print_table([{"policy": name} | figures for name, figures in rows])
    if gif:
        sp.save_gif(first, loaded, gif, seed)


def _figures(found: "sp.Evaluation") -> dict[str, Any]:
    return {name: getattr(found, name) for name in ("mean", "stderr", "exact", "fallback_rate")}
