"""Ranking a context's choices, and grouping them into the branches of its max node."""

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.learning.decisions.estimates import LEAST_NOISE, Estimates

CAUTION = 1.0
"""A choice is preferred by its estimate less this many standard errors."""
_CURSE_LEFT = 0.25
"""The share of the winner's curse that shrinkage is taken to have left."""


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
    spread = np.take_along_axis(variance, top, 1).sum(axis=1, keepdims=True) + LEAST_NOISE
    contested = tried.sum(axis=1, keepdims=True) > 1
    return contested * np.sqrt(2 * spread / np.pi) * np.exp(-2 * gap**2 / spread)
