"""The parts of pyRDDLGym that we use, imported without its side effects. This takes a second."""

import os
from unittest import mock

# pygame's greeting would land in our standard output.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

# pyRDDLGym switches matplotlib to a backend without windows, which would hide the user's own plots.
with mock.patch("matplotlib.use"):
    from pyRDDLGym.core.compiler.model import RDDLLiftedModel
    from pyRDDLGym.core.env import RDDLEnv
    from pyRDDLGym.core.parser.parser import RDDLlex, RDDLParser
    from pyRDDLGym.core.policy import BaseAgent
    from pyRDDLGym.core.simulator import RDDLSimulator
    from pyRDDLGym.core.visualizer.chart import ChartVisualizer

__all__ = [
    "BaseAgent",
    "ChartVisualizer",
    "RDDLEnv",
    "RDDLLiftedModel",
    "RDDLParser",
    "RDDLSimulator",
    "RDDLlex",
]
