"""Cross-fitted models of one decision: of the logged choice, and of what each choice is worth.

Effects multiply the *surprise* in the logged choice (Robinson, 1988). Whatever drove both that
choice and the utility then cancels, even where the model of the utility's level is imperfect.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_planning.data.expansion import LEAF, YES, Expansion
from spmn_planning.data.scores import Forecast, Link, chances_from
from spmn_planning.learning.effects.boosting import (
    GENTLE,
    STEPS,
    Asked,
    Boosted,
    Style,
    Tree,
    boost,
)
from spmn_planning.learning.effects.cases import MODELS, Cases
from spmn_planning.learning.effects.contrasts import contrasts_of
from spmn_planning.learning.effects.features import CONSTANT, FIRST_LABELS, Features
from spmn_planning.learning.effects.shrinkage import Priors, Response, fit_amounts

_MOST_INPUTS = 60
"""Those that go most with the choice or the utility."""
_COARSE_RANGES = 8
_MOST_EFFECT_FEATURES = 800
"""Shared among the effects."""
_MOST_BOOSTED = 9
"""With more effects or choices, trees would take long and have few rows for each."""
_EMPTINESS = (0.0, 0.4, 0.94, 0.98, 0.98, 0.3)
"""For each kind of feature, the prior chance that it does not matter."""
_MOST_WEIGHT = 20.0
"""For a row whose choice had a known, small chance."""
_WORTH_REFITTING = 0.97
"""The share of the loss that trees for the level must bring it under."""
_SHARES_OF_STEPS = (1.0, 0.75, 0.5, 0.25, 0.0)
_COST_OF_STEPS = 6.0
"""In the noise's variances. Without it, chance alone would often favour them."""


class Effects(NamedTuple):
    inputs: list[int]
    """Variables of the table."""
    asked: Asked
    forecasts: list[Forecast]
    """Of every row, by each model."""
    expansion: Expansion
    contrasts: Floats
    link: Link
    """With these three, the model of all the rows forecasts any case."""


class _Part(NamedTuple):
    """Some outputs of the expansion."""

    sums: Floats
    """[models, outputs, rows]"""
    amounts: Floats
    """[features, outputs]"""
    trees: list[Tree]

    def plus(self, boosted: Boosted) -> "_Part":
        sums = self.sums.copy()
        sums[:, : boosted.sums.shape[1]] += boosted.sums
        return _Part(sums, self.amounts, self.trees + boosted.trees)

    def times(self, share: float) -> "_Part":
        trees = [each._replace(leaves=share * each.leaves) for each in self.trees if share]
        return _Part(share * self.sums, share * self.amounts, trees)


def fit_effects(cases: Cases, decision: int, utility: Floats) -> Effects:
    """`utility` is all that follows the decision in each row."""
    return _Fitter(cases, decision, utility).run()


class _Fitter:
    def __init__(self, cases: Cases, decision: int, utility: Floats) -> None:
        self._cases = cases
        table, schema = cases.table, cases.table.schema
        self._choice = table.codes[decision]
        self._choices = int(schema.sizes[decision])
        self._contrasts = contrasts_of(schema.variables[decision])
        self._weights = np.ones(len(cases))
        if table.chances is not None:
            self._weights = np.minimum(1 / self._choices / table.chances, _MOST_WEIGHT)
            self._weights /= self._weights.mean()
        self._link = _link_for(utility)
        scaled = (utility - self._link.centre) / self._link.scale
        self._response = Response(scaled, self._link.is_logistic, self._weights)
        known = [index for index in range(decision) if index not in schema.scored]
        known.sort(key=lambda index: -self._relevance(table.codes[index], schema.sizes.item(index)))
        self._inputs = known[:_MOST_INPUTS]
        variables = [schema.variables[index] for index in self._inputs]
        codes = table.codes[self._inputs].astype(np.int16)
        self._asked = Asked.of(
            codes, schema.sizes[self._inputs], [each.is_ordered for each in variables]
        )
        self._features = Features(variables, codes)
        self._design = self._features.design()
        kinds = self._features.kinds
        emptiness = np.array(_EMPTINESS)[np.minimum(np.arange(kinds.max() + 1), FIRST_LABELS)]
        self._priors = Priors(kinds, emptiness)

    def run(self) -> Effects:
        odds = self._odds()
        matrix = self._contrasts.matrix
        chances = chances_from(self._cases.crossed(odds.sums.swapaxes(1, 2)))
        surprises = (matrix[self._choice] - chances @ matrix).T
        parts = [*self._level_and_effects(surprises), odds]
        sums = np.concatenate([each.sums for each in parts], axis=1, dtype=float)
        forecasts = [Forecast.of(each.T, matrix, self._link) for each in sums]
        return Effects(
            self._inputs, self._asked, forecasts, self._expansion(parts), matrix, self._link
        )

    def _relevance(self, codes: Ints, size: int) -> float:
        """How much of the choice and of each choice's utility some ranges of an input explain."""
        ranges = (codes.astype(int) + 1) * min(size, _COARSE_RANGES) // (size + 1)
        cells = ranges * self._choices + self._choice
        shape = -1, self._choices
        length = (_COARSE_RANGES + 1) * self._choices
        rows, totals = (
            np.bincount(cells, each, length).reshape(shape)
            for each in (None, self._response.values)
        )
        expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / rows.sum()
        of_choice = ((rows - expected) ** 2 / np.maximum(expected, 1)).sum()
        of_utility = (totals**2 / np.maximum(rows, 1)).sum() / (self._response.values.var() + 1e-12)
        return float(of_choice + of_utility - 2 * np.count_nonzero(rows))

    def _odds(self) -> _Part:
        """Of each choice against the others."""
        is_few = self._choices <= _MOST_BOOSTED
        width = len(self._design) if is_few else _MOST_EFFECT_FEATURES // self._choices
        design, priors = (
            self._design[:width],
            self._priors._replace(kinds=self._priors.kinds[:width]),
        )
        parts = []
        for choice in range(self._choices == 2, self._choices):
            response = Response(1.0 * (self._choice == choice), True, self._weights)
            amounts = fit_amounts(design, priors, response, np.zeros(len(self._cases)), self._cases)
            part = self._part([amounts])
            if is_few:
                part = part.plus(self._boost_level(response, part.sums[:, 0]))
            parts.append(part)
        return _joined([parts[0].times(-1), *parts] if self._choices == 2 else parts)

    def _level_and_effects(self, surprises: Floats) -> tuple[_Part, _Part]:
        cases, response = self._cases, self._response
        varying = self._contrasts.varying
        width = min(len(self._design), max(1, _MOST_EFFECT_FEATURES // varying))
        widths = [len(self._design), *[width] * varying, *[1] * (len(surprises) - varying)]
        design = np.empty((sum(widths), len(cases)), np.float32)
        for block, surprise in zip(
            np.split(design, offsets(widths)[1:-1]), (1, *surprises), strict=True
        ):
            np.multiply(self._design[: len(block)], np.float32(surprise), out=block)
        priors = self._joint_priors(widths)

        def additive(offset: Floats) -> tuple[_Part, _Part]:
            amounts = fit_amounts(design, priors, response, offset, cases)
            level, *effects = np.split(amounts, offsets(widths)[1:-1], axis=1)
            return self._part([level]), self._part(effects)

        def total(level: _Part, effects: _Part) -> Floats:
            return level.sums[:, 0] + np.einsum("mer,er->mr", effects.sums, surprises)

        level, effects = additive(np.zeros(len(cases)))
        rest = self._boost_level(response, start := total(level, effects))
        if rest.loss < _WORTH_REFITTING * response.loss(cases.crossed(start)):
            level, effects = additive(cases.crossed(rest.sums[:, 0]))
        level = level.plus(rest)
        if varying > _MOST_BOOSTED:
            return level, effects

        def boosted(effects: _Part, style: Style) -> _Part:
            start = total(level, effects)
            return effects.plus(
                boost(self._asked, surprises[:varying], response, start, cases, style)
            )

        smooth, steps = boosted(effects, GENTLE), boosted(effects.times(0), STEPS)
        ends = cases.crossed(total(level, smooth)), cases.crossed(total(level, steps))
        losses = np.array(
            [response.loss(ends[0] + s * (ends[1] - ends[0])) for s in _SHARES_OF_STEPS]
        )
        has_steps = any(len(each.nodes) > 1 for each in steps.trees)
        noise = 1.0 if response.is_binary else losses.min() / len(cases)
        losses += _COST_OF_STEPS * noise * np.array(_SHARES_OF_STEPS)
        share = _SHARES_OF_STEPS[losses.argmin()] if has_steps else 0.0
        smooth, steps = smooth.times(1 - share), steps.times(share)
        return level, _Part(smooth.sums + steps.sums, smooth.amounts, smooth.trees + steps.trees)

    def _joint_priors(self, widths: list[int]) -> Priors:
        """The level has its own, the effects that vary share some, and so do the others."""
        kinds, emptiness = self._priors
        count = len(emptiness)
        varying = [kinds[:width] + count for width in widths[1 : 1 + self._contrasts.varying]]
        fixed = np.full(len(widths) - 1 - len(varying), 2 * count)
        both = np.concatenate([emptiness, emptiness, [_EMPTINESS[-2]]])
        both[count + CONSTANT] = 0.1
        return Priors(np.concatenate([kinds, *varying, fixed]), both)

    def _boost_level(self, response: Response, start: Floats) -> Boosted:
        ones = np.ones((1, len(self._cases)))
        return boost(self._asked, ones, response, start.astype(float), self._cases, GENTLE)

    def _part(self, by_output: list[Floats]) -> _Part:
        """From [models, leading features] amounts for each output."""
        amounts = np.zeros((MODELS, len(by_output), len(self._design)), np.float32)
        for output, own in enumerate(by_output):
            amounts[:, output, : own.shape[1]] = own
        sums = amounts.reshape(-1, len(self._design)) @ self._design
        return _Part(sums.reshape(MODELS, len(by_output), -1), amounts[-1].T.astype(float), [])

    def _expansion(self, parts: list[_Part]) -> Expansion:
        _, amounts, trees = _joined(parts)
        first = offsets([len(each.nodes) for each in trees])
        roots = np.array([first[:-1], [each.multiplier for each in trees]], np.int64).T.copy()
        nodes = np.concatenate([np.zeros((0, 4), np.int64), *(each.nodes for each in trees)])
        nodes[:, YES] += first[:-1].repeat(np.diff(first)) * (nodes[:, YES] != LEAF)
        leaves = np.concatenate([np.zeros(0), *(each.leaves for each in trees)])
        return self._features.expansion(amounts, roots, nodes, leaves)


def _joined(parts: list[_Part]) -> _Part:
    first = offsets([each.amounts.shape[1] for each in parts]).tolist()
    trees = [
        tree._replace(multiplier=tree.multiplier + start)
        for part, start in zip(parts, first, strict=False)
        for tree in part.trees
    ]
    return _Part(
        np.hstack([each.sums for each in parts]), np.hstack([each.amounts for each in parts]), trees
    )


def _link_for(utility: Floats) -> Link:
    """A utility with two values is a chance of the better one."""
    low, high = float(utility.min()), float(utility.max())
    if low < high and ((utility == low) | (utility == high)).all():
        return Link(low, high - low, True)
    unit = high - low or 1.0
    return Link(float(utility.mean()), float(((utility - low) / unit).std()) * unit or 1.0, False)
