"""Which numbers are modelled by how they change, and what is left of them beside their trends."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.circuit.arrays import NONE
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.inputs import Inputs
from spmn_planning.templates.scales import is_evenly_spaced, is_grid
from spmn_planning.templates.template import nearest_offsets
from spmn_planning.templates.trees import Target, grow_tree
from spmn_planning.templates.trends import Trend, TrendFinder

_MOST_OFFSETS = 32
_TAIL_SHARES = np.array([0.0005, 0.003, 0.012, 0.04, 0.1, 0.19, 0.3, 0.43])
"""More offsets than that are grouped at these shares from either end, where rare events lie."""
_MOST_ROWS = 30_000
"""Enough to tell which trend suits a whole number."""


class Change(NamedTuple):
    trend: Trend
    offsets: Ints
    """What may be added to it, in order."""
    classes: Ints
    """For each step that is followed, which was."""


def find_changes(episodes: Episodes, inputs: Inputs, codes: Ints, depth: int) -> list[Change]:
    """A measurement always has a trend. A whole number has one if that predicts it better.

    `inputs` and their own `codes` are those of the steps that are followed.
    """
    steps = episodes.steps
    variables = (*episodes.variables, episodes.action, *(each.variable for each in episodes.parts))
    is_number = np.array([*map(is_evenly_spaced, variables)])
    is_number[len(episodes.observations) : inputs.action + 1] = False
    members = np.flatnonzero(is_number[: inputs.action]).tolist()
    if not (members and steps.is_followed.any()):
        return []
    following = steps.next_states[:, steps.is_followed]
    counts = steps.counts[steps.is_followed]
    sizes = [len(each.labels) for each in variables]
    finder = TrendFinder(codes, sizes, is_number, inputs.action, following)
    some = slice(None, None, 1 + len(counts) // _MOST_ROWS)

    def change(trend: Trend) -> Change:
        residuals = following[trend.member] - trend.at(codes)
        offsets = np.unique(residuals)
        if is_grid(variables[trend.member]) and len(offsets) > _MOST_OFFSETS:
            offsets = _typical(residuals)
        return Change(trend, offsets, nearest_offsets(offsets, residuals))

    def evidence(member: int, found: Change | None) -> float:
        target = Target(
            inputs.rows(some), following[member, some], sizes[member], counts[some], member
        )
        if found:
            own = target.inputs.joined(
                found.trend.at(codes[:, some])[None], [found.trend.size], [False]
            )
            target = Target(own, found.classes[some], len(found.offsets), counts[some], NONE)
        return grow_tree(target, depth).evidence

    changes = []
    for member in members:
        if is_grid(variables[member]):
            changes.append(change(finder.fitted(member)))
        elif best := max(
            [None, *map(change, finder.whole(member))], key=lambda each: evidence(member, each)
        ):
            changes.append(best)
    return changes


def _typical(residuals: Ints) -> Ints:
    cuts = np.unique(np.quantile(residuals, [*_TAIL_SHARES, *1 - _TAIL_SHARES]))
    group = np.unique(cuts.searchsorted(residuals), return_inverse=True)[1]
    return np.unique(np.rint(np.bincount(group, residuals) / np.bincount(group))).astype(np.int16)
