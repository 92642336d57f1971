"""Commands about problems."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import spmn_planning as sp
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import policy_figures, print_figures, print_json, print_table


def solve(
    problem: o.ProblemName,
    instance: o.Instance = None,
    horizon: o.Horizon = None,
    noop: o.Noop = None,
    discount: o.Discount = None,
    infinite: Annotated[
        bool, Option("--infinite", help="Solve for unending, discounted time.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Find the exact optimal and random values by value iteration."""
    solution = sp.solve(
        sp.problem(problem, instance, horizon=horizon, discount=discount, noop=noop),
        infinite=infinite,
    )
    figures = {"optimal": solution.value, "random": solution.random, "states": solution.states}
    if as_json or solution.is_upper_bound:
        figures["optimal_is_upper_bound"] = solution.is_upper_bound
    print_figures(figures, as_json)


def plan(
    problem: o.ProblemName,
    out: Annotated[Path, Option(help="The policy file to write.")],
    time_limit: Annotated[
        float | None,
        Option(help="Seconds to plan for.  [default: 60, or no limit with --max-iterations]"),
    ] = None,
    max_iterations: Annotated[
        int | None, Option(help="Without a time limit, this gives the same policy in every run.")
    ] = None,
    instance: o.Instance = None,
    horizon: o.Horizon = None,
    noop: o.Noop = None,
    discount: o.Discount = None,
    workers: Annotated[int | None, Option(help="How many cores to use.  [default: all]")] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Find the best policy that the time allows. Ctrl-C keeps the best one so far."""
    check_output(out, Kind.POLICY)
    loaded = sp.problem(problem, instance, horizon=horizon, discount=discount, noop=noop)
    limits: Any = (
        {} if time_limit is None and max_iterations is None else {"time_limit": time_limit}
    )
    policy = sp.plan(loaded, **limits, max_iterations=max_iterations, workers=workers, seed=seed)
    policy.save(out)
    print_figures(policy_figures(policy, as_json), as_json)


def collect(
    problem: o.ProblemName,
    episodes: Annotated[int, Option(help="How many episodes.")],
    out: Annotated[Path, Option(help="The Parquet file to write.")],
    policy: Annotated[
        str, Option(help="A model or policy file, random, noop or optimal.")
    ] = "random",
    epsilon: o.Epsilon = 0.0,
    instance: o.Instance = None,
    horizon: o.Horizon = None,
    noop: o.Noop = None,
    seed: o.Seed = 0,
    engine: o.LocalEngine = None,
    address: o.Address = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Record the episodes of a policy, by default the uniformly random one."""
    check_output(out, Kind.TRAJECTORIES)
    loaded = o.source(problem, instance, horizon, noop)
    with sp.open_engine(o.engine_for(engine, address, workers), address, workers) as running:
        trajectories = sp.collect(
            loaded, episodes, seed, policy=o.policy(policy), epsilon=epsilon, engine=running
        )
    trajectories.save(out)
    print_figures(
        {"episodes": len(trajectories), "mean_return": float(trajectories.returns.mean())}, as_json
    )


def problems(as_json: o.Json = False) -> None:
    """List the built-in problems and those of rddlrepository."""
    from spmn_envs.listing import list_problems

    rows = [entry._asdict() for entry in list_problems()]
    if as_json:
        print_json({"problems": rows})
    else:
        brief = [
            row
            | {"instances": "-".join(dict.fromkeys(row["instances"][:1] + row["instances"][-1:]))}
            for row in rows
        ]
        print_table(
            [
                {
                    name.replace("_", " "): value
                    for name, value in row.items()
                    if name != "description"
                }
                for row in brief
            ],
            "left",
        )


def check(
    problem: o.ProblemName,
    instance: o.Instance = None,
    steps: Annotated[int, Option(min=1, help="How many steps to compare.")] = 500,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Compare the compiled simulator with pyRDDLGym's. Exits with 1 if they differ."""
    from spmn_envs.conformance import check_conformance

    found = check_conformance(sp.problem(problem, instance), steps, seed)
    print_figures(
        vars(found)
        if as_json
        else vars(found) | {"disagreements": " ".join(found.disagreements) or "none"},
        as_json,
    )
    raise Exit(int(bool(found.disagreements)))
