"""One page on a policy, for someone who is to decide whether to adopt it."""

import base64
import io
import itertools
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spmn_common.file_kinds import PAGE_MARK
from spmn_common.files import PathLike, write_bytes
from spmn_planning.circuit.assessment import OVERLAP_EDGES, Assessment
from spmn_planning.explaining.findings import assumptions, findings
from spmn_planning.explaining.rules import drivers, rules

_INK, _THIN = "#0b63ad", "#d55e00"


def write_page(model: Any, path: PathLike, most_rules: int = 12) -> None:
    found = model.assessment
    policy = rules(model, most_rules)
    template = jinja2.Template(
        Path(__file__).with_name("page.html.j2").read_text("utf-8"), autoescape=True
    )
    has_plots = found is not None and bool(found.gain_by_share)
    text = template.render(
        decisions=[*dict.fromkeys(each.decision for each in policy)],
        rules=policy,
        drivers=drivers(model),
        found=found,
        findings=findings(found) if found else [],
        assumptions=assumptions(found) if found else "",
        gain_plot=_image(_gain_by_share(found)) if has_plots else None,
        overlap_plot=_image(_overlap(found)) if has_plots else None,
    )
    write_bytes(path, f"{PAGE_MARK}\n{text}".encode())


def _gain_by_share(found: Assessment) -> Figure:
    figure = Figure(figsize=(4.6, 2.9), layout="constrained")
    axes = figure.subplots()
    shares, gains, lows, highs = np.transpose(found.gain_by_share)
    axes.fill_between(shares, lows, highs, color=_INK, alpha=0.15, linewidth=0)
    axes.plot(shares, gains, color=_INK)
    axes.axhline(0, color="#777777", linewidth=0.8)
    axes.set(xlabel="Share of cases that get another choice", ylabel="Gain per case", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _overlap(found: Assessment) -> Figure:
    figure = Figure(figsize=(4.6, 2.9), layout="constrained")
    axes = figure.subplots()
    ends = [f"{100 * each:g}" for each in OVERLAP_EDGES]
    labels = [f"{low}-{high}" for low, high in itertools.pairwise(ends)]
    axes.bar(labels, found.overlap, color=[_THIN] + [_INK] * (len(labels) - 1))
    axes.set(xlabel="Chance that the log makes the advised choice, %", ylabel="Share of cases")
    axes.tick_params(axis="x", labelsize=8)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def _image(figure: Figure) -> str:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(stream.getvalue()).decode()
