"""Small statistical tools that the grower's parts share."""

import numpy as np
from scipy import sparse

from spmn_common.arrays import Floats, Ints

PRIOR_ROWS = 1.0
"""How many rows' worth of belief a distribution takes from the coarser one above it."""
_EFFECT_SIZES = 4.0 ** np.arange(-3, 5)


def log_bayes_factor(statistic: Floats, freedom: Floats | int) -> Floats:
    """The evidence for an effect of unknown size, from a chi-squared statistic.

    It is the gain in log-probability when each row is predicted from the rows before it, with the
    effect rather than without, so an effect is credited only with what it adds on unseen rows.
    """
    sizes = _EFFECT_SIZES.reshape(-1, *[1] * np.ndim(statistic))
    each = (statistic * (sizes / (1 + sizes)) - freedom * np.log1p(sizes)) / 2
    most = each.max(axis=0)
    return most + np.log(np.exp(each - most).mean(axis=0))


def smooth(counts: Floats, totals: Floats, prior: Floats | float) -> Floats:
    return (counts + PRIOR_ROWS * prior) / (totals + PRIOR_ROWS)


def prior_rows(group: Ints, squared_error: Floats, rows: Floats, purity: Floats) -> Floats:
    """For each group of priors, how many rows' worth of belief they deserve, by their moments.

    Each entry describes one set of counts: its summed squared distance from what its prior
    expects, its size, and the sum of the prior's squared chances.
    """
    chance = rows * (1 - purity)
    excess, room = (
        np.bincount(np.broadcast_to(group, each.shape).ravel(), each.ravel())
        for each in (squared_error - chance, chance * np.maximum(rows - 1, 0))
    )
    return np.maximum(room / np.maximum(excess, 1e-9) - 1, PRIOR_ROWS)


def sum_by(
    group: Ints, values: np.ndarray, groups: int, weights: np.ndarray | None = None
) -> Floats:
    """Add up the rows of `values` that fall in each group."""
    entries = np.ones(len(group)) if weights is None else weights.astype(float)
    return (
        sparse.csc_array((entries, group, np.arange(len(group) + 1)), (groups, len(group))) @ values
    )
