"""The report: one HTML file that needs nothing else."""

import base64
from pathlib import Path

import jinja2

from spmn_planning.experiment.plots import CURVE_PANELS, DATASET_PANELS, PANELS, panel_svg
from spmn_planning.experiment.results import CurveResult, DatasetResult, ProblemResult, Results

NEAR_OPTIMAL = 0.01


def render_report(results: Results) -> str:
    template = jinja2.Template(
        Path(__file__).with_name("report.html.j2").read_text("utf-8"), autoescape=True
    )
    sections = [
        _section(name, _verdict(result), result, PANELS)
        for name, result in results.problems.items()
    ] + [
        _section(name, f"{each.rows:,} rows of {each.variables:,} variables.", each, DATASET_PANELS)
        for name, each in results.datasets.items()
    ]
    for name, curve in results.curves.items():
        has_score = all(each.score is not None for each in curve.points)
        panels = {
            each: CURVE_PANELS[each] for each in ("score" if has_score else "value", "effort")
        }
        known = (
            f"Optimal is {curve.optimal:.4g}, and random {curve.random:.4g}." if has_score else ""
        )
        sections.append(_section(name, known, curve, panels))
    return template.render(results=results, config=results.config, sections=sections)


def _section(
    name: str,
    verdict: str,
    result: ProblemResult | DatasetResult | CurveResult,
    panels: dict[str, str],
) -> dict[str, object]:
    images = {
        title: base64.b64encode(panel_svg(result, figure)).decode()
        for figure, title in panels.items()
    }
    return {"name": name, "verdict": verdict, "panels": images}


def _verdict(result: ProblemResult) -> str:
    regrets = [result.regret(point) for point in result.iterations[: result.best + 1]]
    regret = regrets[-1]
    if regret is None:
        return f"Iteration {result.best} is returned. Its exact distance from optimal is not known."
    target = (
        "the fully observed optimum, an upper bound" if result.optimal_is_upper_bound else "optimal"
    )
    if regret > NEAR_OPTIMAL:
        return f"Iteration {result.best} is returned. It is {regret:.1%} short of {target}."
    since = max(
        (index + 1 for index, each in enumerate(regrets) if each is None or each > NEAR_OPTIMAL),
        default=0,
    )
    seconds = sum(point.seconds for point in result.iterations[: since + 1])
    standing = "is optimal" if regret < 1e-9 else f"is within {regret:.2%} of {target}"
    return (
        f"The returned policy {standing}. Policies are within {NEAR_OPTIMAL:.0%} from iteration "
        f"{since} on, after {seconds:.1f} s of learning."
    )
