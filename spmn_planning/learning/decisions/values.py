"""What each choice is worth in each context, without the optimism of a maximum over noise."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.learning.decisions.evidence import COUNT, SQUARES, SUM

CAUTION = 1.0
"""A choice is preferred by its estimate less this many standard errors."""
_CURSE_LEFT = 0.5
"""The share of the winner's curse that shrinkage is taken to have left."""
_NOISE_PRIOR_ROWS = 3.0
_LEAST_NOISE = 1e-20
_SCALES = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1, 4])
"""Candidate variances of an effect, relative to the one observed. The first is no effect."""


class Estimates(NamedTuple):
    """[contexts, choices], for values scaled to unit variance."""

    mean: Floats
    variance: Floats
    """Of `mean`."""
    noise: Floats
    """The variance of one row's value."""
    rows: Floats

    @classmethod
    def unknown(cls, choices: int) -> "Estimates":
        return cls(
            np.zeros((1, choices)),
            np.zeros((1, choices)),
            np.ones((1, choices)),
            np.zeros((1, choices)),
        )

    def take(self, contexts: Ints) -> "Estimates":
        return Estimates(*(each[contexts] for each in self))


def refine(coarse: Estimates, moments: Floats, unchanged: Floats, afresh: Bools) -> Estimates:
    """Update the estimates of a coarser context with the rows of a part of it.

    The part may differ by a shift common to all choices, and by one for each choice. Either is
    absent with prior probability `unchanged`. The result is the posterior mean, so that noise
    is not taken for a difference. Parts marked `afresh` take nothing from the coarse estimates.
    """
    rows = moments[..., COUNT]
    tried, divisor = rows > 0, np.maximum(rows, 1)
    means = moments[..., SUM] / divisor
    spread, spare = np.maximum(moments[..., SQUARES] - rows * means**2, 0), np.maximum(rows - 1, 0)
    # The coarse noise stands in only while the part has too few rows to show its own.
    borrowed = 1 / (1 + spare.sum(axis=1) / _NOISE_PRIOR_ROWS) ** 2
    pooled = (spread.sum(axis=1) + borrowed * coarse.noise.mean(axis=1)) / (
        spare.sum(axis=1) + borrowed
    )
    noise = (spread + _NOISE_PRIOR_ROWS * pooled[:, None]) / (
        spare + _NOISE_PRIOR_ROWS
    ) + _LEAST_NOISE
    error = noise / divisor

    overall = moments[..., SUM].sum(axis=1) / rows.sum(axis=1)
    expected = np.where(afresh[:, None], overall[:, None], coarse.mean)
    doubt = np.where(afresh[:, None], 0, coarse.variance)
    surprise = np.where(tried, means - expected, 0)
    observed = np.where(tried, np.maximum(surprise**2, error), 0).sum(axis=1) / tried.sum(axis=1)
    prior = np.log(np.where(_SCALES[:, None] > 0, (1 - unchanged) / (len(_SCALES) - 1), unchanged))

    # Axes from here on: the variance of the common shift, that of each choice's own, the context.
    variances = _SCALES[:, None] * observed
    own, common = variances[..., None], variances[:, None]
    precision = tried / (error + own)
    pull, damping = (precision * surprise).sum(axis=-1), 1 + common * precision.sum(axis=-1)
    shift = common * pull / damping
    fit = (
        np.log(precision, where=tried, out=np.zeros_like(precision)) - precision * surprise**2
    ).sum(axis=-1)
    log_posterior = (fit - np.log(damping) + shift * pull) / 2 + prior + prior[:, None]
    posterior = np.exp(log_posterior - log_posterior.max(axis=(0, 1)))
    posterior /= posterior.sum(axis=(0, 1))

    weight = posterior.sum(axis=0)[..., None]
    shift = (posterior * shift).sum(axis=0)[..., None] / np.maximum(weight, 1e-300)
    trust = own * precision
    effects = shift + trust * (surprise - shift)
    effect = (weight * effects).sum(axis=0)
    # The pooled noise makes caution fall on choices that are rare, not on those that are risky.
    variance = (
        weight
        * ((1 - trust) ** 2 * doubt + trust * pooled[:, None] / divisor + (effects - effect) ** 2)
    ).sum(axis=0)
    return Estimates(expected + effect, variance, noise, rows)


def group_choices(estimates: Estimates, most_groups: int) -> tuple[Ints, Floats]:
    """Each choice's group, best first, and its group's value. Untried choices are in group -1.

    Groups are cut at the widest gaps in value. An untried choice is given the worst one's value.
    """
    tried = estimates.rows > 0
    bound = np.where(tried, estimates.mean - CAUTION * np.sqrt(estimates.variance), -np.inf)
    safest = bound.argmax(axis=1)[:, None]
    leader, leader_bound = (np.take_along_axis(each, safest, 1) for each in (estimates.mean, bound))
    # A choice that leads only within its own uncertainty is put behind the safest one.
    values = np.where(estimates.mean >= leader, leader + (bound - leader_bound), estimates.mean)
    values -= _CURSE_LEFT * _winners_curse(values, estimates.variance, tried)
    worst = values.min(axis=1, keepdims=True, where=tried, initial=np.inf)
    values = np.where(tried, values, worst)

    order = np.argsort(np.where(tried, -values, np.inf), axis=1, kind="stable")
    gaps = -np.diff(np.take_along_axis(values, order, 1), axis=1)
    widest = np.argsort(np.argsort(-gaps, axis=1, kind="stable"), axis=1) < most_groups - 1
    groups = np.zeros(values.shape, np.int64)
    np.put_along_axis(groups, order[:, 1:], widest.cumsum(axis=1), 1)
    keys = groups + np.arange(len(groups))[:, None] * values.shape[1]
    totals, sizes = (np.bincount(keys[tried], each, keys.size) for each in (values[tried], None))
    return np.where(tried, groups, -1), np.where(
        tried, (totals / np.maximum(sizes, 1))[keys], worst
    )


def _winners_curse(values: Floats, variance: Floats, tried: Bools) -> Floats:
    """How much of the best choice's lead is luck, by Stein's lemma for the two best choices."""
    if values.shape[1] < 2:
        return np.zeros_like(values)
    top = np.argsort(np.where(tried, -values, np.inf), axis=1, kind="stable")[:, :2]
    gap = np.diff(np.take_along_axis(values, top, 1), axis=1)
    spread = np.take_along_axis(variance, top, 1).sum(axis=1, keepdims=True) + _LEAST_NOISE
    contested = tried.sum(axis=1, keepdims=True) > 1
    return contested * np.sqrt(2 * spread / np.pi) * np.exp(-2 * gap**2 / spread)
