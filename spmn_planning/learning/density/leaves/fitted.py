"""Leaves that lean on the distribution above them, as far as their counts agree with it."""

import numpy as np

from spmn_common.arrays import Floats
from spmn_planning.learning.density.leaves import Counts
from spmn_planning.learning.statistics import PRIOR_ROWS, prior_rows


def fit_leaves(counts: Counts, most_plain_values: int = 0) -> Floats:
    """A variable with at most `most_plain_values` takes a fixed, small amount instead."""
    seen, totals, priors, sizes = counts.seen, counts.totals, counts.priors, counts.sizes
    strength = np.full(len(sizes), PRIOR_ROWS)
    if (is_large := sizes > most_plain_values).any():
        errors, purity = (counts.by_column(each**2) for each in (seen - totals * priors, priors))
        fitted = prior_rows(np.arange(len(sizes)), errors, totals, purity)
        strength[is_large] = np.minimum(fitted, totals.sum())[is_large]
    strength = strength.repeat(sizes)
    return (seen + strength * priors) / (totals + strength)
