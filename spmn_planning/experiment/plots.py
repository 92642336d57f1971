"""The paper's panels: those of its Figure 4 for a problem, and of its Figure 3 for a data set."""

import io
import itertools
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from spmn_planning.experiment.results import (
    METHOD_NAMES,
    CurveResult,
    DatasetResult,
    DomainResult,
    ProblemResult,
    yardstick,
)

_ANYTIME, _BATCH, _OPTIMAL, _RANDOM = "#0b63ad", "#d55e00", "#a9e0c8", "#777777"
_HEADINGS = {
    "reward": "Average reward",
    "log_likelihood": "Log-likelihood (held out)",
    "nodes": "Nodes",
    "seconds": "Seconds per iteration",
    "progress": "Log-likelihood (held out)",
    "score": "Score (95% interval)",
    "value": "Value (95% interval)",
    "effort": "Seconds to learn",
    "planning": "Score",
}
_METHOD_STYLES = {
    "anytime": (_ANYTIME, "-"),
    "paper": ("#009e73", "-"),
    "batch": (_BATCH, "--"),
    "unbounded": (_RANDOM, ":"),
}


_BASELINE_COLOURS = {"random": _RANDOM, "noop": "#cc79a7", "tabular": "#009e73", "fitted-q": _BATCH}
_INSTANCE_COLOURS = (_ANYTIME, _BATCH, "#009e73", "#cc79a7", "#333333", "#e69f00", "#56b4e9")
_LEAST_SECONDS = 0.1
"""Quicker plans are drawn here, so that they do not stretch the axis."""

_COLUMN_INCHES = 3.3
_FOR_PRINT: Any = {"pdf.fonttype": 42, "font.family": "STIXGeneral", "svg.hashsalt": "spmn"}
"""Publishers refuse the Type 3 fonts that are Matplotlib's default."""
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}

Result = ProblemResult | DatasetResult | CurveResult | DomainResult


def panels_of(result: Result) -> dict[str, str]:
    """Each panel's name and heading."""
    if isinstance(result, ProblemResult):
        names = ["reward", "log_likelihood", "nodes", "seconds"]
    elif isinstance(result, DatasetResult):
        names = ["log_likelihood", "nodes", "seconds", "progress"]
    elif isinstance(result, dict):
        names = ["planning"]
    else:
        has_score = all(each.score is not None for each in result.points)
        names = ["score" if has_score else "value", "effort"]
    return {name: _HEADINGS[name] for name in names}


def render_panel(result: Result, name: str) -> dict[str, bytes]:
    """One panel as SVG and PDF, as wide as a column of a paper, with a legend of its own."""
    with rc_context(_FOR_PRINT):
        figure, files = _panel(result, name), {}
        for kind, metadata in _UNDATED.items():
            figure.savefig(stream := io.BytesIO(), format=kind, metadata=metadata)
            files[kind] = stream.getvalue()
    return files


def _panel(result: Result, name: str) -> Figure:
    figure = Figure(figsize=(_COLUMN_INCHES, 2.8))
    axes = figure.add_axes((0.21, 0.15, 0.76, 0.7))
    axes.set_ylabel(_HEADINGS[name])
    axes.set_xlabel("Iteration")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.tick_params(which="both", labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    if isinstance(result, ProblemResult):
        _draw_problem(axes, result, name)
    elif isinstance(result, CurveResult):
        _draw_curves(axes, result, name)
    elif isinstance(result, dict):
        _draw_domain(axes, result)
    else:
        _draw_dataset(axes, result, name)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter(EngFormatter(sep="") if name == "nodes" else "{x:,g}")
            axis.set_minor_formatter(NullFormatter())
    # Above the axes, it can hide no data.
    columns = 2 if isinstance(result, DatasetResult) else 3
    spacing: Any = {"columnspacing": 1.2, "handlelength": 1.6, "borderaxespad": 0.1}
    figure.legend(fontsize=8.5, loc="upper right", ncols=columns, frameon=False, **spacing)
    return figure


def _draw_curves(axes: Axes, result: CurveResult, name: str) -> None:
    span = yardstick(result) - result.random if name == "score" else 1  # type: ignore[operator]
    if name == "score":
        _draw_optimum(axes, 1, result)
    for method in dict.fromkeys(each.method for each in result.points):
        points = sorted(
            (each for each in result.points if each.method == method),
            key=lambda each: each.episodes,
        )
        heights = [getattr(each, "seconds" if name == "effort" else name) for each in points]
        look: dict[str, Any] = {"color": _BASELINE_COLOURS.get(method, _ANYTIME), "label": method}
        if points[0].episodes:
            margins = None if name == "effort" else [(each.margin or 0) / span for each in points]
            sizes = [each.episodes for each in points]
            layer = 3 + (method not in _BASELINE_COLOURS)
            axes.errorbar(
                sizes, heights, margins, marker="o", markersize=3.5, capsize=2, zorder=layer, **look
            )
        elif name != "effort":
            axes.axhline(heights[0], linestyle=":", **look)
    axes.set(xscale="log", yscale="log" if name == "effort" else "linear")
    axes.set_xlabel("Episodes")
    if name == "score":
        axes.set_ylim(-0.55, 1.1)


def _draw_domain(axes: Axes, plans: DomainResult) -> None:
    """Each iteration's score in its race. With no ceiling, the returned policy's value is 1."""
    axes.axhline(1, color=_OPTIMAL, linewidth=7, label="ceiling", zorder=1)
    for (title, plan), colour in zip(plans.items(), itertools.cycle(_INSTANCE_COLOURS)):
        values, errors, times = np.transpose(
            [(i.value, i.stderr, i.seconds) for i in plan.iterations]
        )
        span = plan.span or max(plan.value - plan.floor, 0) or 1
        is_open = plan.score is None
        label = (
            title.removeprefix(f"{plan.domain}-")
            + " (own best)" * is_open
            + " (exact)" * plan.is_optimal
        )
        axes.errorbar(
            np.maximum(times, _LEAST_SECONDS),
            1 if plan.is_optimal else (values - plan.floor) / span,
            errors / span,
            color=colour,
            linestyle=":" if is_open else "-",
            linewidth=1.2,
            marker="D" if plan.is_optimal else "o",
            markersize=4 if plan.is_optimal else 2.5,
            label=label.replace("$", r"\$"),
        )
    low, high = axes.get_ylim()
    axes.set(
        xscale="log", xlabel="Seconds of planning", ylim=(max(min(low, 0.8), -0.1), max(high, 1.05))
    )


def _draw_dataset(axes: Axes, result: DatasetResult, name: str) -> None:
    figure_name = "log_likelihood" if name == "progress" else name
    for method, profile in result.methods.items():
        colour, style = _METHOD_STYLES[method]
        look: dict[str, Any] = {"color": colour, "label": METHOD_NAMES[method], "linewidth": 1.4}
        values = [getattr(each, figure_name) for each in profile.iterations]
        times = np.cumsum([each.seconds for each in profile.iterations])
        if style == "-":
            steps = times if name == "progress" else range(len(values))
            axes.plot(steps, values, marker="o", markersize=2, **look)
        elif name == "progress":
            axes.plot(times, values, "D", markersize=4, **look)
        else:
            axes.axhline(values[0], linestyle=style, **look)
    if name == "progress":
        axes.set_xscale("log")
        axes.set_xlabel("Seconds of learning")
    if name in ("nodes", "seconds"):
        axes.set_yscale("log")
    if figure_name == "log_likelihood":
        # The default's first network is fully factorised, and would flatten all the rest.
        others = [
            each.log_likelihood
            for method, profile in result.methods.items()
            for each in profile.iterations[method == "anytime" :]
        ]
        if others and (span := max(others) - min(others)):
            axes.set_ylim(min(others) - 0.45 * span, max(others) + 0.05 * span)


def _draw_problem(axes: Axes, result: ProblemResult, name: str) -> None:
    values = np.array([getattr(point, name) for point in result.iterations], float)
    spread = (
        np.array([point.reward_std for point in result.iterations], float)
        if name == "reward"
        else None
    )
    axes.errorbar(
        range(len(values)),
        values,
        spread,
        color=_ANYTIME,
        marker="o",
        markersize=3.5,
        label="anytime",
        zorder=3,
    )
    axes.plot(
        result.best,
        values[result.best],
        "o",
        color=_ANYTIME,
        markersize=9,
        markerfacecolor="none",
        label="returned",
        zorder=4,
    )
    levels = [(getattr(result.baseline, name, None), "LearnSPMN", _BATCH, "--")]
    if name == "reward":
        _draw_optimum(axes, yardstick(result), result)
        levels.append((result.random, "random", _RANDOM, ":"))
    for level, label, colour, style in levels:
        if level is not None:
            axes.axhline(level, color=colour, linestyle=style, linewidth=1.4, label=label)

    if name in ("nodes", "seconds"):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    if name == "nodes":
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_optimum(axes: Axes, level: float | None, result: ProblemResult | CurveResult) -> None:
    """A broad band stays visible under the lines that reach it."""
    if level is not None:
        label = "upper bound" if result.optimal_is_upper_bound else "optimal"
        label = label if result.planned is None else "planner (not proven)"
        axes.axhline(level, color=_OPTIMAL, linewidth=7, label=label, zorder=1)
