"""What each choice is worth in each context, shrunk towards what it is worth in coarser ones."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.learning.decisions.evidence import COUNT, SQUARES, SUM

LEAST_NOISE = 1e-20
_NOISE_PRIOR_ROWS = 3.0
_SCALES = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1, 4])
"""Candidate variances of an effect, relative to the one observed. The first is no effect."""


class Estimates(NamedTuple):
    """[contexts, choices], for values scaled to zero mean and unit variance."""

    mean: Floats
    variance: Floats
    """Of `mean`."""
    noise: Floats
    """The variance of one row's value."""
    rows: Floats


class _Totals(NamedTuple):
    """[nodes, choices], summed over the leaves beneath each node.

    Choices are compared only within a leaf, so a node that mixes easy and hard cases is not misled
    by which choices were logged in which.
    """

    rows: Floats
    total: Floats
    advantage: Floats
    """The sum of how far each row's value lies above its leaf's mean."""
    contested: Floats
    """The rows, each weighted by the share of other choices in its leaf."""
    spread: Floats
    """The sum of squared deviations from the mean of the same leaf and choice."""
    freedom: Floats


def estimate(
    levels: list[Ints], parent: Ints, unchanged: Floats, leaves: Ints, moments: Floats
) -> Estimates:
    """Estimates for the leaves of a tree, from their moments by [leaf, choice].

    `levels` lists the nodes by depth. `unchanged` is the prior probability, for each node, that
    its values are those of its parent.
    """
    rows, total = moments[..., COUNT], moments[..., SUM]
    share = rows / rows.sum(axis=1, keepdims=True)
    totals = np.zeros((len(_Totals._fields), len(parent), rows.shape[1]))
    totals[:, leaves] = _Totals(
        rows,
        total,
        advantage=total - share * total.sum(axis=1, keepdims=True),
        contested=rows * (1 - share),
        spread=np.maximum(moments[..., SQUARES] - total**2 / np.maximum(rows, 1), 0),
        freedom=np.maximum(rows - 1, 0),
    )
    for nodes in reversed(levels[1:]):
        totals[:, parent[nodes[::2]]] = totals[:, nodes[::2]] + totals[:, nodes[1::2]]

    # The entry after the last node stands for the root's parent, of which nothing is known.
    found = np.zeros((len(Estimates._fields), len(parent) + 1, rows.shape[1]))
    Estimates(*found).noise[-1] = 1
    for nodes in levels:
        found[:, nodes] = _refine(
            Estimates(*found[:, parent[nodes]]), _Totals(*totals[:, nodes]), unchanged[nodes]
        )
    return Estimates(*found[:, leaves])


def _refine(coarse: Estimates, totals: _Totals, unchanged: Floats) -> Estimates:
    """Update the estimates of a coarser context with the rows of a part of it.

    The part may differ by a shift common to all choices, and by one for each choice. Either is
    absent with prior probability `unchanged`. The result is the posterior mean, so that noise is
    not taken for a difference.
    """
    rows, everything = totals.rows, totals.rows.sum(axis=1, keepdims=True)
    tried, others = rows > 0, 1 - rows / everything
    informative = np.maximum(
        np.divide(totals.contested, others, out=rows.copy(), where=others > 0), 0.5
    )
    means = totals.total.sum(axis=1, keepdims=True) / everything + totals.advantage / informative
    surprise = np.where(tried, means - coarse.mean, 0)

    # The coarse noise stands in only while the part has too few rows to show its own.
    freedom = totals.freedom.sum(axis=1, keepdims=True)
    borrowed = 1 / (1 + freedom / _NOISE_PRIOR_ROWS) ** 2
    pooled = (totals.spread.sum(axis=1, keepdims=True) + borrowed * coarse.noise) / (
        freedom + borrowed
    )
    noise = (totals.spread + _NOISE_PRIOR_ROWS * pooled) / (totals.freedom + _NOISE_PRIOR_ROWS)
    error = noise / informative + LEAST_NOISE

    # Axes from here on: the variance of the common shift, that of each choice's own, the node.
    observed = np.maximum(surprise**2, error).mean(axis=1, where=tried)
    own, common = (_SCALES[:, None] * observed)[..., None], _SCALES[:, None, None] * observed
    precision = tried / (error + own)
    pull, damping = (precision * surprise).sum(axis=-1), 1 + common * precision.sum(axis=-1)
    shift = common * pull / damping
    fit = -(np.log(error + own) * tried + precision * surprise**2).sum(axis=-1)
    prior = np.log(np.where(_SCALES[:, None] > 0, (1 - unchanged) / (len(_SCALES) - 1), unchanged))
    log_posterior = (fit - np.log(damping) + shift * pull) / 2 + prior + prior[:, None]
    posterior = np.exp(log_posterior - log_posterior.max(axis=(0, 1)))
    posterior /= posterior.sum(axis=(0, 1))

    weight = posterior.sum(axis=0)[..., None]
    shift = (posterior * shift).sum(axis=0)[..., None] / np.maximum(weight, 1e-300)
    trust = own * precision
    effects = shift + trust * (surprise - shift)
    effect = (weight * effects).sum(axis=0)
    # The pooled noise makes caution fall on choices that are rare, not on those that are risky.
    doubt = (
        (1 - trust) ** 2 * coarse.variance + trust * pooled / informative + (effects - effect) ** 2
    )
    return Estimates(coarse.mean + effect, (weight * doubt).sum(axis=0), noise, rows)
