"""Quick tests of whether some of a table's columns tell anything about another."""

import math
from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.columns import Column
from spmn_planning.data.table import group_rows

_LEVELS = 12
"""Few enough that a few hundred rows can fill them."""


def coarse(column: Column) -> Ints:
    """Each row's level: its value if that is common, or its quantile. An empty cell's is -1."""
    counts = column.counts
    if column.has_words or column.distinct <= _LEVELS:
        levels = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _LEVELS)
    else:
        order = np.argsort(column.numbers)
        below = (counts[order].cumsum() - counts[order])[np.argsort(order)]
        levels = below * _LEVELS // counts.sum()
    return np.append(np.where(counts > 0, levels, -1), -1)[column.rows]


def log_evidence(target: Ints, parents: Sequence[Ints]) -> float:
    """The log-probability of the target, each row predicted from earlier ones like it in `parents`.

    A parent raises it only by what it adds on unseen rows. Each group of rows starts from one
    row's worth of belief in the target's overall shares.
    """
    level, _ = group_rows([target], len(target))
    group, _ = group_rows(parents, len(target))
    cell, example = group_rows([group, level], len(target))
    prior = (np.bincount(level) / len(target))[level[example]]
    within = _log_gamma(np.bincount(cell) + prior) - _log_gamma(prior)
    return within - _log_gamma(np.bincount(group) + 1.0)


def gain(target: Ints, parent: Ints, given: Sequence[Ints] = ()) -> float:
    """The log Bayes factor for the target's dependence on one more parent."""
    return log_evidence(target, [*given, parent]) - log_evidence(target, given)


def _log_gamma(values: Floats) -> float:
    """Their sum. SciPy's function takes longer to import than this takes to run."""
    return math.fsum(map(math.lgamma, values.tolist()))
