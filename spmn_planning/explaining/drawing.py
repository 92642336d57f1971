"""Networks as pictures."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spmn_common.errors import InputError, require_at_least
from spmn_common.file_kinds import Kind
from spmn_common.files import PathLike, atomic_write, check_output
from spmn_planning.circuit.arrays import BRANCH, LEAF, MAX, PRODUCT, SUM, UTILITY
from spmn_planning.explaining.outline import OMITTED, Box, outline
from spmn_planning.models.protocol import LearnedModel

FORMATS = ("svg", "png", "pdf")
_COLOURS = {
    SUM: "#cfe4f7",
    BRANCH: "#cfe4f7",
    PRODUCT: "#e9e9e9",
    MAX: "#ffd9b3",
    LEAF: "#ffffff",
    UTILITY: "#d3f0df",
    OMITTED: "#ffffff",
}
_CHOSEN, _PLAIN = "#d55e00", "#8a8f98"
_COLUMN, _ROW, _TITLE = 1.75, 0.36, 0.4
"""In inches."""
_LONGEST_LINE = 24
_AS_TEXT: Any = {"parse_math": False, "usetex": False}


def check_drawing(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> str:
    """Refuse a path that cannot become a drawing. Returns its format."""
    check_output(path, Kind.DRAWING, inputs)
    if (kind := Path(path).suffix[1:].lower()) not in FORMATS:
        raise InputError(f"A drawing's name must end in .{', .'.join(FORMATS)}, unlike {path}.")
    return kind


def draw(
    models: "LearnedModel | Mapping[str, LearnedModel]",
    path: PathLike | None = None,
    most_nodes: int = 80,
) -> Figure:
    """Draw the top of a network, or several side by side under their titles, roots on the left.

    The figure is saved if `path` is given: as SVG, PNG or PDF.
    """
    require_at_least(1, most_nodes=most_nodes)
    titled = models if isinstance(models, Mapping) else {"": models}
    roots = [outline(model, most_nodes) for model in titled.values()]
    widths = [_depth(root) + 0.35 for root in roots]
    height = max(map(_height, roots))
    figure = Figure(figsize=(sum(widths) * _COLUMN, height * _ROW + _TITLE))
    top = height * _ROW / (height * _ROW + _TITLE)
    grid = {"left": 0, "right": 1, "bottom": 0, "top": top, "wspace": 0, "width_ratios": widths}
    panels = figure.subplots(1, len(roots), squeeze=False, gridspec_kw=grid)[0]
    for axes, root, width, (title, model) in zip(
        panels, roots, widths, titled.items(), strict=True
    ):
        margin = (height - _height(root)) / 2
        _place(axes, root, 0, margin)
        axes.set(xlim=(-0.45, width - 0.45), ylim=(height, 0))
        axes.set_axis_off()
        meu = f", MEU {model.meu():,.7g}" if model.decides else ""
        heading = f"{title}: " * bool(title) + f"{model.nodes:,} nodes{meu}"
        axes.set_title(heading, fontsize=10, **_AS_TEXT)
    if path is not None:
        save_figure(figure, path)
    return figure


def save_figure(figure: Figure, path: PathLike) -> None:
    kind = check_drawing(path)
    with atomic_write(path) as stream, rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(stream, format=kind, dpi=130)


def _depth(box: Box) -> int:
    return 1 + max(map(_depth, box.children), default=0)


def _height(box: Box) -> int:
    return sum(map(_height, box.children)) or 1


def _place(axes: Axes, box: Box, column: int, top: float) -> float:
    """Draw a box and all beneath it. Returns the height of its middle."""
    middles = []
    for child in box.children:
        middles.append(_place(axes, child, column + 1, top))
        top += _height(child)
    middle = (middles[0] + middles[-1]) / 2 if middles else top + 0.5
    for child, end in zip(box.children, middles, strict=True):
        colour, width = (_CHOSEN, 2) if child.is_chosen else (_PLAIN, 0.8)
        xs, ys = [column, column + 0.2, column + 0.2, column + 1], [middle, middle, end, end]
        axes.plot(xs, ys, color=colour, linewidth=width, zorder=1 + child.is_chosen)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
        _write(axes, column + 0.56, end, child.edge, backing, 6, "center")
    outline_colour = "none" if box.kind == OMITTED else "#566171"
    shape = "circle,pad=0.25" if len(box.caption) == 1 else "round,pad=0.3"
    frame = {"boxstyle": shape, "facecolor": _COLOURS[box.kind], "edgecolor": outline_colour}
    size, side = 11 if len(box.caption) == 1 else 6.5, "center" if box.children else "left"
    _write(axes, column, middle, box.caption, frame | {"linewidth": 0.6}, size, side)
    return middle


def _write(
    axes: Axes, x: float, y: float, text: str, frame: dict[str, Any], size: float, side: str
) -> None:
    printable = "".join(each if each.isprintable() or each == "\n" else " " for each in text)
    lines = [
        line
        if len(line) <= _LONGEST_LINE
        else line[: _LONGEST_LINE // 2] + "…" + line[1 - _LONGEST_LINE // 2 :]
        for line in printable.splitlines()
    ]
    if lines:
        placed: dict[str, Any] = {"ha": side, "va": "center", "multialignment": "center"}
        axes.text(x, y, "\n".join(lines), fontsize=size, bbox=frame, **_AS_TEXT, **placed)
