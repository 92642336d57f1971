"""The command that learns by acting."""

from pathlib import Path
from typing import Annotated

from typer import Option

import spmn_planning as sp
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import assessment_lines, print_figures, print_lines


def explore(
    problem: o.ProblemName,
    episodes: Annotated[int, Option(help="How many episodes to play.")],
    out: Annotated[Path, Option(help="The model file to write.")],
    time_limit: Annotated[
        float | None, Option(help="Seconds for everything, at the cost of fewer episodes.")
    ] = None,
    start: Annotated[Path | None, Option(help="Episodes to begin with.")] = None,
    save_episodes: Annotated[
        Path | None, Option(help="Write all the episodes to this Parquet file.")
    ] = None,
    curve: Annotated[
        Path | None, Option(help="Draw the learning curve to this SVG, PNG or PDF file.")
    ] = None,
    instance: o.Instance = None,
    horizon: o.Horizon = None,
    noop: o.Noop = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Learn by acting, and going where the model is unsure. Ctrl-C keeps what is learned."""
    check_output(out, Kind.MODEL, [start], [save_episodes, curve])
    if save_episodes:
        check_output(save_episodes, Kind.TRAJECTORIES, [start], [curve])
    if curve:
        from spmn_planning.explaining.drawing import check_drawing, save_figure
        from spmn_planning.exploring.curve import learning_curve

        check_drawing(curve, [start])
    world = o.source(problem, instance, horizon, noop)
    log = start and sp.read_data(start)
    model = sp.explore(world, episodes, start=log, time_limit=time_limit, seed=seed)
    if save_episodes:
        model.exploration.episodes.save(save_episodes)
    model.save(out)
    if curve:
        save_figure(learning_curve(model), curve)
    rounds = model.exploration.rounds
    figures = {
        "meu": model.meu(),
        "episodes": rounds[-1].episodes,
        "steps": rounds[-1].steps,
        "iterations": rounds if as_json else len(rounds),
    }
    print_figures(figures | ({"assessment": model.assessment} if as_json else {}), as_json)
    if model.assessment and not as_json:
        print_lines("", *assessment_lines(model.assessment))
