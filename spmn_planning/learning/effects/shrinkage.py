"""Regression that learns how sparse it should be, after Kim, Wang, Carbonetto and Stephens (2024).

Each amount's prior is a mixture of normals, whose weights are learned for each kind of feature.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import vector_kernel
from spmn_planning.data.scores import sigmoid
from spmn_planning.learning.effects.cases import Cases

_VARIANCES = np.array([0, 0.03, 0.08, 0.2, 0.5, 1.2, 4.0]) ** 2
"""For a target with unit variance, or for log-odds."""
_PRIOR_FEATURES = 2.0
"""How many features' worth of belief the mixture's first weights have."""
_SWEEPS = 25
_MOST_NEWTON_STEPS, _SETTLED = 5, 0.05
"""A logistic fit has settled once a step changes its log-odds by less than that, as a rule."""
_NEGLIGIBLE = 0.02
"""In standard errors. A smaller amount is 0, which keeps a score short and quick."""


class Response(NamedTuple):
    """What is to be predicted. It has unit variance, unless it is 0 or 1."""

    values: Floats
    is_binary: bool
    weights: Floats

    def working(self, sums: Floats) -> tuple[Floats, Floats]:
        """The slope of the log-likelihood at these sums, and its curvature."""
        if not self.is_binary:
            return (self.values - sums) * self.weights, np.broadcast_to(self.weights, sums.shape)
        chances = sigmoid(sums)
        return (self.values - chances) * self.weights, (
            chances * (1 - chances) + 1e-6
        ) * self.weights

    def loss(self, sums: Floats) -> float:
        if self.is_binary:
            return float(2 * self.weights @ (np.logaddexp(0, sums) - self.values * sums))
        return float(self.weights @ (self.values - sums) ** 2)


class Priors(NamedTuple):
    kinds: Ints
    """[features]"""
    emptiness: Floats
    """[kinds]: the prior chance that an amount is 0."""


def fit_amounts(
    design: Floats, priors: Priors, response: Response, offset: Floats, cases: Cases
) -> Floats:
    """[models, features], for a [features, rows] design whose first feature is the constant.

    A logistic fit to all the rows gives the point around which each model takes one step.
    """
    level = 0.0
    if response.is_binary:
        share = np.average(response.values, weights=response.weights).clip(1e-6, 1 - 1e-6)
        level = np.log(share / (1 - share))
    sums = offset + level
    for _ in range(_MOST_NEWTON_STEPS if response.is_binary else 1):
        slopes, curvatures = response.working(sums)
        roots = np.sqrt(curvatures)
        scaled = (
            design if np.ptp(roots) == 0 and roots[0] == 1 else design * roots.astype(np.float32)
        )
        targets = (slopes / roots + (sums - offset - level) * roots).astype(np.float32)
        parts = [(scaled[:, fold], targets[fold]) for fold in cases.folds]
        moments = [(x @ x.T, x @ y, y @ y, len(y)) for x, y in parts]
        totals = [np.sum(each, axis=0, dtype=float) for each in zip(*moments, strict=True)]
        whole = _shrunk(*totals, *priors, not response.is_binary)
        before, sums = sums, offset + level + whole.astype(np.float32) @ design
        if np.abs(sums - before).mean() < _SETTLED:
            break
    others = ([total - part for total, part in zip(totals, own, strict=True)] for own in moments)
    amounts = np.array(
        [*(_shrunk(*each, *priors, not response.is_binary) for each in others), whole]
    )
    amounts[:, 0] += level
    return amounts


@vector_kernel
def _shrunk(
    gram: Floats,
    pulls: Floats,
    squares: float,
    rows: float,
    kinds: Ints,
    emptiness: Floats,
    is_noisy: bool,
) -> Floats:
    """Posterior means, by coordinate ascent. If `is_noisy`, the noise's variance is learned too."""
    scales = len(_VARIANCES)
    first = np.empty((len(emptiness), scales))
    for kind in range(len(emptiness)):
        for scale in range(scales):
            first[kind, scale] = (1 - emptiness[kind]) / (scales - 1) if scale else emptiness[kind]
    mixture = first.copy()
    counts = first.copy()
    amounts = np.zeros(len(pulls))
    left = pulls.copy()
    odds = np.empty(scales)
    noise = max(squares / max(rows, 1.0), 1e-6) if is_noisy else 1.0
    for _ in range(_SWEEPS):
        for kind in range(len(emptiness)):
            for scale in range(scales):
                counts[kind, scale] = _PRIOR_FEATURES * first[kind, scale]
        doubt = 0.0
        for feature in range(len(pulls)):
            own = gram[feature, feature]
            if own <= 1e-9:
                continue
            estimate = left[feature] / own + amounts[feature]
            error = noise / own
            widest = estimate**2 / (_VARIANCES[-1] + error)
            total = mean = square = 0.0
            for scale in range(scales):
                spread = _VARIANCES[scale] + error
                fit = np.exp((widest - estimate**2 / spread) / 2) / np.sqrt(spread)
                odds[scale] = (mixture[kinds[feature], scale] + 1e-12) * fit
                total += odds[scale]
            for scale in range(scales):
                trust = _VARIANCES[scale] / (_VARIANCES[scale] + error)
                counts[kinds[feature], scale] += odds[scale] / total
                mean += odds[scale] / total * trust * estimate
                square += odds[scale] / total * trust * (trust * estimate**2 + error)
            doubt += own * (square - mean**2)
            amount = mean if mean**2 > _NEGLIGIBLE**2 * error else 0.0
            change = amount - amounts[feature]
            if change != 0:
                amounts[feature] = amount
                for other in range(len(left)):
                    left[other] -= change * gram[feature, other]
        for kind in range(len(emptiness)):
            for scale in range(scales):
                mixture[kind, scale] = counts[kind, scale] / counts[kind].sum()
        if is_noisy:
            explained = 0.0
            for feature in range(len(pulls)):
                explained += amounts[feature] * (pulls[feature] + left[feature])
            noise = max((squares - explained + doubt) / max(rows, 1.0), 1e-6)
    return amounts
