"""The states that the data shows."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.data.steps import Steps
from spmn_planning.data.table import group_rows

MOST_STATES = 50_000
"""More could not be planned for exactly, so only the commonest are kept."""


class Visits(NamedTuple):
    """Distinct states, the commonest first."""

    states: Ints
    """[states, variables]"""
    counts: Ints

    @classmethod
    def of(cls, states: Ints, counts: Ints | None = None) -> Self:
        """From [variables, visits]."""
        group, example = group_rows(states, states.shape[1])
        totals = np.bincount(group, counts).astype(np.int64)
        order = np.argsort(-totals, kind="stable")[:MOST_STATES]
        return cls(np.ascontiguousarray(states.T[example[order]], np.int16), totals[order])

    @classmethod
    def in_steps(cls, steps: Steps) -> Self:
        """A state that was reached but never left has a count of 0."""
        reached = steps.next_states[:, steps.is_followed]
        counts = np.pad(steps.counts, (0, reached.shape[1]))
        return cls.of(np.hstack([steps.states, reached]), counts)

    @classmethod
    def merged(cls, parts: Iterable["Visits"]) -> Self:
        states, counts = map(np.concatenate, zip(*parts, strict=True))
        return cls.of(states.T, counts)
