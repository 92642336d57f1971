"""Laplace's rule, as the paper has it: one more row of every value."""

from spmn_common.arrays import Floats
from spmn_planning.learning.density.leaves import Counts


def fit_leaves(counts: Counts) -> Floats:
    return (counts.seen + 1) / (counts.totals + counts.sizes.repeat(counts.sizes))
