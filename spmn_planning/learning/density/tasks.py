"""What the grower hands to a splitter."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel


class Tasks(NamedTuple):
    """Many blocks of one table, each of which is to become a sub-network."""

    slots: Ints
    """[rows, variables]: each value's number among the values of all variables."""
    first_slot: Ints
    """Where each variable's values start, then their total."""
    counts: Floats
    rows: Ints
    """The rows of each task, one task after another."""
    starts: Ints
    scope: Bools
    """[tasks, variables]"""


@kernel
def histograms(tasks: Tasks) -> Floats:
    """[tasks, slots]: how often each value occurs."""
    result = np.zeros((len(tasks.scope), tasks.first_slot[-1]))
    for task in range(len(tasks.scope)):
        for row in tasks.rows[tasks.starts[task] : tasks.starts[task + 1]]:
            for variable in range(tasks.slots.shape[1]):
                result[task, tasks.slots[row, variable]] += tasks.counts[row]
    return result
