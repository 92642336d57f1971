"""The paper's four panels for one problem."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from spmn_planning.experiment.results import ProblemResult

_ANYTIME, _BATCH, _OPTIMAL, _RANDOM = "#0b63ad", "#d55e00", "#a9e0c8", "#777777"
PANELS = {
    "reward": "Average reward",
    "log_likelihood": "Log-likelihood (cross-validated)",
    "nodes": "Nodes",
    "seconds": "Seconds per iteration",
}


def panel_svg(result: ProblemResult, figure_name: str) -> bytes:
    figure = Figure(figsize=(3.6, 2.9))
    axes = figure.add_axes((0.15, 0.16, 0.82, 0.73))
    _draw(axes, result, figure_name)
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return stream.getvalue()


def _draw(axes: Axes, result: ProblemResult, name: str) -> None:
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
        label="AnytimeSPMN",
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
    levels = [(getattr(result.baseline, name, None), "LearnSPMN", _BATCH, "--", 1.4)]
    if name == "reward":
        # A broad band stays visible under the lines that reach it.
        optimal = "upper bound" if result.optimal_is_upper_bound else "optimal"
        levels.insert(0, (result.optimal, optimal, _OPTIMAL, "-", 7))
        levels.append((result.random, "random", _RANDOM, ":", 1.4))
    for level, label, colour, style, width in levels:
        if level is not None:
            axes.axhline(level, color=colour, linestyle=style, linewidth=width, label=label)

    axes.set_title(PANELS[name], fontsize=10, loc="left")
    axes.set_xlabel("iteration", fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    if name in ("nodes", "seconds"):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    if name == "nodes":
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    if name == "reward":
        axes.legend(fontsize=7.5, loc="center right", frameon=False)
