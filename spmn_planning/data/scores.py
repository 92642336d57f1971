"""A learned score: what each choice is worth for a case, worked out from what is known of it.

A network may ask about three observations that follow from it. They are the score's *advice*, the
*lead* of that choice over the next best, and the *outlook*, which is its worth.
"""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.expansion import Expansion

DERIVED = 3
"""Advice, lead and outlook. They stand just before their decision, in this order."""
_LEAST_CHANCE = 0.02
"""A choice is not advised where the log made it less often than this share of an even split."""


class Link(NamedTuple):
    """From a sum to a utility."""

    centre: float
    scale: float
    is_logistic: bool

    def __call__(self, sums: Floats) -> Floats:
        return self.centre + self.scale * (sigmoid(sums) if self.is_logistic else sums)


class Forecast(NamedTuple):
    """[rows, choices]"""

    values: Floats
    chances: Floats
    """That the log would make each choice."""

    @classmethod
    def of(cls, sums: Floats, contrasts: Floats, link: Link) -> "Forecast":
        """`sums` has a level, an effect for each of the [choices, effects] `contrasts`, and a
        log-odds for each choice. The level is that of the logged mixture of choices."""
        level, effects, odds = np.split(sums, [1, 1 + contrasts.shape[1]], axis=1)
        chances = chances_from(odds)
        gains = effects @ contrasts.T
        return cls(link(level + gains - (gains * chances).sum(axis=1, keepdims=True)), chances)

    @property
    def is_supported(self) -> Bools:
        return is_supported(self.chances)

    def summary(self) -> tuple[Ints, Floats, Floats]:
        """The advice, its lead and the outlook."""
        allowed = np.where(self.is_supported, self.values, -np.inf)
        rows = np.arange(len(allowed))
        advice = allowed.argmax(axis=1)
        outlook = allowed[rows, advice]
        others = self.values.copy()
        others[rows, advice] = -np.inf
        return advice, outlook - others.max(axis=1), outlook


@dataclass(frozen=True)
class Score:
    decision: str
    inputs: tuple[str, ...]
    weights: tuple[float, ...]
    """How much of the score's variation each input accounts for."""
    most_unknown: float
    """Unknown inputs count as typical up to this share. Past it, the score is summed out."""
    contrasts: tuple[tuple[float, ...], ...] = field(repr=False)
    link: Link
    arrays: tuple[tuple[float, ...], ...] = field(repr=False)
    """Those of an `Expansion`."""
    drivers: tuple[str, ...] = ()
    """What its advice rests on, in words."""

    @functools.cached_property
    def _expansions(self) -> dict[bytes, Expansion]:
        return {}

    def expansion(self, sizes: Ints) -> Expansion:
        """For inputs of these sizes."""
        if (key := sizes.tobytes()) not in self._expansions:
            outputs = 1 + len(self.contrasts[0]) + len(self.contrasts)
            self._expansions[key] = Expansion.from_flat(self.arrays, sizes, outputs)
        return self._expansions[key]

    def forecast(self, codes: Ints, sizes: Ints) -> Forecast:
        """From [inputs, rows]."""
        return Forecast.of(self.expansion(sizes)(codes), np.array(self.contrasts), self.link)


def sigmoid(sums: Floats) -> Floats:
    return 1 / (1 + np.exp(-sums.clip(-30, 30)))


def chances_from(odds: Floats) -> Floats:
    """From the log-odds of each choice against all the others."""
    chances = sigmoid(odds)
    return chances / chances.sum(axis=-1, keepdims=True)


def is_supported(chances: Floats) -> Bools:
    return chances >= _LEAST_CHANCE / chances.shape[-1]
