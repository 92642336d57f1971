"""Finding a set of flags that matter only by how many of them are raised, such as neighbours."""

import numpy as np
from scipy.special import betaln

from spmn_common.arrays import Floats, Ints
from spmn_planning.learning.statistics import sum_by

_MOST_MEMBERS = 24
"""The neighbours within two cells of a grid."""
_LEAST_GAIN = 3.0
"""In nats: odds of twenty to one against any one flag being a member."""


def find_members(
    flags: Ints, start: list[int], given: Ints, target: Ints, counts: Ints
) -> list[int]:
    """Add and drop flags while their tally, beside `given`, predicts the binary target better.

    `flags` is [rows, flags] of 0 and 1.
    """
    is_member = np.isin(np.arange(flags.shape[1]), start)
    kinds = 2 * (int(given.max()) + 1)
    for _ in range(_MOST_MEMBERS):
        tally = flags[:, is_member].sum(axis=1).astype(np.int64) + 1
        cell = tally * kinds + 2 * given + target
        cells = (is_member.sum() + 3) * kinds
        whole = np.bincount(cell, counts, cells)[:, None]
        raised = sum_by(cell, flags, cells, counts)
        moved = np.where(is_member, np.roll(raised, -kinds, axis=0), np.roll(raised, kinds, axis=0))
        gains = _evidence(whole - raised + moved) - _evidence(whole)
        gains -= np.where(is_member, -_LEAST_GAIN, _LEAST_GAIN)
        if gains.max() <= 0:
            break
        is_member[gains.argmax()] ^= True
    return np.flatnonzero(is_member).tolist()


def _evidence(counts: Floats) -> Floats:
    return (betaln(counts[::2] + 0.5, counts[1::2] + 0.5) - betaln(0.5, 0.5)).sum(axis=0)
