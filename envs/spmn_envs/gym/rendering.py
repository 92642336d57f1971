"""Frames of an episode, drawn by pyRDDLGym's visualisers."""

from typing import Any

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_envs import upstream
from spmn_envs.parsing import RDDLText, parse
from spmn_envs.problems import Problem

RENDER_METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}


def check_render_mode(mode: str | None) -> str | None:
    if mode not in (None, *RENDER_METADATA["render_modes"]):
        raise InputError(f"The render mode must be 'rgb_array' or None, not '{mode}'.")
    return mode


class Renderer:
    """Draws one episode with the domain's own visualiser, or else as a chart over time."""

    def __init__(self, text: RDDLText | None, visualizer: str | None, horizon: int) -> None:
        self._recipe = text, visualizer, horizon
        self._visualizer: Any = None
        self._latest: tuple[int, Ints] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe

    def frame(self, step: int, state: dict[str, Any]) -> Ints:
        """An RGB image. The chart advances with every drawing, so each step is drawn only once."""
        if self._visualizer is None:
            text, name, horizon = self._recipe
            if text is None:
                raise InputError("A learned problem has no RDDL to draw. `spmn export` writes it.")
            model = parse(text)
            model.horizon = horizon + 1
            self._visualizer = (upstream.load_drawing(name) if name else upstream.ChartVisualizer)(
                model
            )
        if self._latest is None or self._latest[0] != step:
            self._latest = step, np.array(self._visualizer.render(state).convert("RGB"))
        return self._latest[1]

    def clear(self) -> None:
        """Forget the episode so far, and free its figure."""
        figure = getattr(self._visualizer, "_fig", None)
        if figure is not None:
            from matplotlib import pyplot

            pyplot.close(figure)
        self._visualizer = self._latest = None


def named_state(problem: Problem, values: Ints) -> dict[str, Any]:
    """A row of `Batch.states` as pyRDDLGym's visualisers take it."""
    return {f.name: f.decode(v) for f, v in zip(problem.state_fluents, values, strict=False)}
