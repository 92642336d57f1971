"""Finding a set of flags that matter only by how many of them are raised, such as neighbours."""

import numpy as np
from scipy.special import betaln

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import NONE
from spmn_planning.templates.trees import Target, Tree

_MOST_MEMBERS = 24
"""The neighbours within two cells of a grid."""
_LEAST_GAIN = 3.0
"""In nats: odds of twenty to one against any one flag being a member."""
_MOST_ROWS = 100_000
_LEAST_SURE_ROWS = 100
"""A leaf in which so many rows agree has nothing left for a tally to explain."""


def find_members(target: Target, tree: Tree, flags: list[int], start: list[int]) -> list[int]:
    """Add and drop flags while their tally predicts the binary target better."""
    inputs = target.inputs
    leaves = tree.leaves_of(inputs.codes)
    is_sure = (tree.counts.min(axis=1) == 0) & (tree.counts.sum(axis=1) >= _LEAST_SURE_ROWS)
    rows = np.flatnonzero(~is_sure[leaves])
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    raised = inputs.by_row[rows].take(inputs.flags_first.argsort()[flags], axis=1)
    given = 0 if target.own == NONE else inputs.codes[target.own, rows]
    kinds = 2 * given + target.classes[rows].astype(np.int64)
    counts = target.counts[rows].astype(np.int32)
    return [flags[each] for each in _search(raised, np.isin(flags, start), kinds, counts)]


def _search(raised: Ints, is_member: Ints, kinds: Ints, counts: Ints) -> list[int]:
    """`kinds` tell the classes apart, and the target's present values."""
    step = 2 * (int(kinds.max()) // 2 + 1)
    tally = raised[:, is_member].sum(axis=1) + 1
    for _ in range(2 * _MOST_MEMBERS):
        cell = tally * step + kinds
        cells = (is_member.sum() + 3) * step
        whole = np.bincount(cell, counts, cells)[:, None]
        own = _raised_by_cell(cell, raised, counts, cells)
        moved = np.where(is_member, np.roll(own, -step, axis=0), np.roll(own, step, axis=0))
        gains = _evidence(whole - own + moved) - _evidence(whole)
        gains -= np.where(is_member, -_LEAST_GAIN, _LEAST_GAIN)
        if gains[best := gains.argmax()] <= 0:
            break
        tally += raised[:, best] * (-1 if is_member[best] else 1)
        is_member[best] ^= True
    return np.flatnonzero(is_member).tolist()


def _evidence(counts: Floats) -> Floats:
    return (betaln(counts[::2] + 0.5, counts[1::2] + 0.5) - betaln(0.5, 0.5)).sum(axis=0)


@kernel
def _raised_by_cell(cell: Ints, raised: Ints, counts: Ints, cells: int) -> Ints:
    totals = np.zeros((cells, raised.shape[1]), np.int32)
    for row in range(len(cell)):
        own = np.uint64(cell[row])
        for flag in range(np.uint64(raised.shape[1])):
            totals[own, flag] += counts[row] * np.int32(raised[row, flag])
    return totals
