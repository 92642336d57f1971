"""Ways to estimate a leaf. `Limits` names one by its module.

Every leaf is held as a table over its variable's values, so queries, files and updates serve all
types alike. A module's `fit_leaves(counts)` gives those tables as [tasks, slots].
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.variable import Variable


class Counts(NamedTuple):
    """What many leaves are estimated from. A slot is one value of one column."""

    seen: Floats
    """[tasks, slots]"""
    totals: Floats
    """[tasks, 1]"""
    priors: Floats
    """[tasks, slots]: the distribution one level up."""
    first_slot: Ints
    """Where each column's slots start, then their total."""
    variables: tuple[Variable, ...]
    """The leading columns. Any others are ranges of utilities."""

    @property
    def sizes(self) -> Ints:
        return np.diff(self.first_slot)

    def by_column(self, values: Floats) -> Floats:
        """[tasks, slots] to their sums, as [tasks, columns]."""
        return np.add.reduceat(values, self.first_slot[:-1], axis=1)
