"""The report: one HTML file that needs nothing else, and its plots as files of their own."""

import base64
from collections.abc import Callable
from pathlib import Path

import jinja2

from spmn_planning.experiment.plots import Result, panels_of, render_panel
from spmn_planning.experiment.results import DatasetResult, Results
from spmn_planning.experiment.summaries import closing_tables
from spmn_planning.experiment.verdicts import NEAR_OPTIMAL, verdict_on


def report_files(
    results: Results, path: Path, plots_folder: Callable[[str], Path]
) -> dict[Path, bytes]:
    plots = {}
    sections = []
    for title, result in (
        results.problems | results.datasets | results.curves | results.domains
    ).items():
        images = []
        for name, heading in panels_of(result).items():
            files = render_panel(result, name)
            for kind, content in files.items():
                plots[plots_folder(title) / f"{name}.{kind}"] = content
            images.append((heading, base64.b64encode(files["svg"]).decode()))
        sections.append({"name": title, "caption": _caption(result), "panels": images})
    template = jinja2.Template(
        Path(__file__).with_name("report.html.j2").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        results=results,
        tables=closing_tables(results),
        config=results.config,
        sections=sections,
        verdicts={title: verdict_on(result) for title, result in results.problems.items()},
        near=f"{NEAR_OPTIMAL:.0%}",
    )
    return plots | {path: page.encode()}


def _caption(result: Result) -> str:
    if isinstance(result, dict):
        return ""
    if isinstance(result, DatasetResult):
        return f"{result.rows:,} rows of {result.variables:,} variables."
    if result.planned is not None:
        planned = f"The planner earns {result.planned:.4g}, which is not proven optimal"
        return f"{planned}, and random {result.random:.4g}."
    if result.optimal is None:
        return ""
    optimal = "The fully observed optimum" if result.optimal_is_upper_bound else "Optimal"
    return f"{optimal} is {result.optimal:.4g}, and random {result.random:.4g}."
