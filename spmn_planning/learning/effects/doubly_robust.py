"""What a policy would have earned, from cross-fitted doubly robust scores of every row."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.circuit.assessment import (
    NORMAL_975,
    OVERLAP_EDGES,
    Assessment,
    Difference,
    Point,
)
from spmn_planning.data.scores import Forecast
from spmn_planning.learning.effects.calibration import calibrated
from spmn_planning.learning.effects.cases import Cases
from spmn_planning.learning.effects.exclusions import find_exclusions, without_excluded
from spmn_planning.learning.effects.fitting import Effects, fit_effects

_LEAST_CHANCE = 0.04
"""As a share of an even split. A smaller chance is raised to this, and counts as no overlap."""
LEAST_ROWS, _LEAST_COVERAGE = 20, 0.5
_UNKNOWN_SPREADS = 2.0
"""Without overlap, a choice may be worth this many of the utility's standard deviations more or
less than the model says."""
_SHARES = 20


class Scores(NamedTuple):
    """[rows, choices], by models that have not seen the row."""

    values: Floats
    """Their mean over any rows that are picked by what is known of them is that choice's worth."""
    forecast: Forecast
    is_covered: Bools

    @classmethod
    def of(cls, cases: Cases, decision: int, effects: Effects, utility: Floats) -> "Scores":
        table = cases.table
        forecast = Forecast(*map(cases.crossed, zip(*effects.forecasts, strict=True)))  # type: ignore[arg-type]
        least = _LEAST_CHANCE / forecast.values.shape[1]
        logged = np.arange(len(cases)), table.codes[decision]
        values, chances = calibrated(forecast, table.codes[decision], utility)
        chance = np.maximum(chances[logged], least) if table.chances is None else table.chances
        values[logged] += (utility - values[logged]) / chance
        exclusions = find_exclusions(cases, decision, effects.inputs)
        is_allowed = without_excluded(np.ones(values.shape, bool), exclusions, table.codes)
        return cls(values, forecast, is_allowed & (forecast.chances >= least))

    def at(self, choices: Ints) -> Floats:
        return self.values[np.arange(len(choices)), choices]


def assess_choices(
    cases: Cases,
    choices: Sequence[Ints],
    fitted: Effects | None = None,
    unlimited: Ints | None = None,
) -> Assessment:
    """`choices` has the policy's for each decision and row, given that row's logged history.

    For a policy that was learned from these cases, each is as `Cases.compared` gives them. Every
    fold's noise then steers the other folds' policies, which makes their errors go together. The
    variance that this adds is about that of the difference between two folds' policies.

    Args:
        fitted: The models of the last decision, if they are at hand.
        unlimited: For a lone decision, the choices of the policy that has no limit on its rules.
    """
    table = cases.table
    earned = table.utilities.sum(axis=0)
    logged, logged_stderr = _mean(earned)
    blank = Assessment(None, None, logged, logged_stderr, None, len(cases), 0.0, basis="all rows")
    if len(cases) < LEAST_ROWS:
        return blank.withheld(f"It takes at least {LEAST_ROWS} rows to tell how far to trust them.")
    to_come, uncovered = np.zeros((2, len(cases)))
    rows, wavering = np.arange(len(cases)), 0.0
    for stage, decision in reversed([*enumerate(table.schema.decisions)]):
        utility = to_come + cases.gained(stage)
        scores = Scores.of(
            cases, decision, fitted or fit_effects(cases, decision, utility), utility
        )
        fitted = None
        own, other = np.atleast_2d(choices[stage])[[0, -1]]
        to_come = scores.at(own)
        wavering = np.hypot(wavering, _mean(to_come - scores.at(other))[1])
        follows = table.codes[decision] == own
        later = np.where(follows, uncovered, uncovered[follows].mean() if follows.any() else 0)
        uncovered = np.where(scores.is_covered[rows, own], later, 1)

    coverage = float(1 - uncovered.mean())
    blank = dataclasses.replace(blank, coverage=coverage)
    if coverage < _LEAST_COVERAGE:
        return blank.withheld(
            f"In {1 - coverage:.0%} of cases, the log hardly ever made the policy's choice."
        )
    unknown = (1 - coverage) * _UNKNOWN_SPREADS * logged_stderr * len(cases) ** 0.5
    value, stderr = _mean(to_come, wavering)
    gain_stderr = _mean(to_come - earned, wavering)[1]
    found = dataclasses.replace(
        blank,
        value=value,
        stderr=float(np.hypot(stderr, unknown / NORMAL_975)),
        gain_stderr=float(np.hypot(gain_stderr, unknown / NORMAL_975)),
        low=value - NORMAL_975 * stderr - unknown,
        high=value + NORMAL_975 * stderr + unknown,
        gain_low=value - logged - NORMAL_975 * gain_stderr - unknown,
        gain_high=value - logged + NORMAL_975 * gain_stderr + unknown,
    )
    if len(choices) > 1:
        return found
    return _with_details(found, cases, scores, own, unlimited, unknown, wavering)


def _with_details(
    found: Assessment,
    cases: Cases,
    scores: Scores,
    choices: Ints,
    unlimited: Ints | None,
    unknown: float,
    wavering: float,
) -> Assessment:
    """What only a lone decision has."""
    (decision,) = cases.table.schema.decisions
    labels = cases.table.schema.variables[decision].labels
    own = scores.at(choices)
    is_known = scores.is_covered.mean(axis=0) >= min(0.9, scores.is_covered.mean(axis=0).max())
    constant = int(np.where(is_known, scores.values.mean(axis=0), -np.inf).argmax())
    usual = int(np.bincount(cases.table.codes[decision]).argmax())
    chances = scores.forecast.chances[np.arange(len(cases)), choices]
    return dataclasses.replace(
        found,
        constant=labels[constant],
        over_constant=_difference(own - scores.values[:, constant], unknown, wavering),
        given_up=None if unlimited is None else _difference(scores.at(unlimited) - own, 0),
        usual=labels[usual],
        gain_by_share=_gain_by_share(scores, usual),
        overlap=tuple((np.histogram(chances, OVERLAP_EDGES)[0] / len(cases)).tolist()),
    )


def _gain_by_share(scores: Scores, usual: int) -> tuple[Point, ...]:
    """If only those who seem to gain most get another choice than the usual one."""
    values = np.where(scores.is_covered, scores.forecast.values, -np.inf)
    values[:, usual] = -np.inf
    other = np.where(values.max(axis=1) > -np.inf, values.argmax(axis=1), usual)
    expected = values.max(axis=1) - scores.forecast.values[:, usual]
    gains = (scores.at(other) - scores.values[:, usual])[np.argsort(-expected, kind="stable")]
    shares = np.arange(_SHARES + 1) / _SHARES
    ranks = np.arange(len(gains)) / len(gains)
    return tuple(
        Point(share, *_difference(gains * (ranks < share), 0)) for share in shares.tolist()
    )


def _difference(gains: Floats, unknown: float, wavering: float = 0.0) -> Difference:
    mean, stderr = _mean(gains, wavering)
    margin = NORMAL_975 * stderr + unknown
    return Difference(mean, mean - margin, mean + margin)


def _mean(values: Floats, other_error: float = 0.0) -> tuple[float, float]:
    """With its standard error."""
    unit = float(np.abs(values - values[0]).max()) or 1.0
    spread = float(((values - values[0]) / unit).std()) * unit
    return float(values.mean()), float(
        np.hypot(spread / max(1, len(values) - 1) ** 0.5, other_error)
    )
