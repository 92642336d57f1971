"""Futures for episodes that were cut off before the horizon.

Such an episode did not stop earning: the rest of it was not recorded. To leave it out would
overstate how often episodes end. So it borrows the rest of one that had come the same way and went
on, which is hot-deck imputation.
"""

import dataclasses
import logging
from collections.abc import Iterator

import numpy as np

from spmn_common.arrays import Ints, offsets
from spmn_planning.data.table import group_rows, numbered
from spmn_rollouts.trajectories import Trajectories

logger = logging.getLogger("spmn")

_MOST_EXACT = 16
"""An observation with more values is matched by this many quantiles, or few would match."""


def continued(data: Trajectories) -> Trajectories:
    """The same episodes, of which each now ends by itself or is as long as the longest."""
    longest = int(data.lengths.max())
    count = np.count_nonzero(~data.terminated & (data.lengths < longest))
    if not count:
        return data
    logger.warning(
        "%d episodes were cut off early. Each goes on as one like it did in the data.", count
    )
    names = ("observations", "actions", "rewards", "lengths", "terminated")
    data = dataclasses.replace(data, **{name: getattr(data, name).copy() for name in names})
    rng = np.random.default_rng(0)
    for step in range(longest):
        cut = np.flatnonzero(~data.terminated & (data.lengths == step))
        donors = np.flatnonzero(data.lengths > step)
        if not (len(cut) and len(donors)):
            continue
        source = _most_alike(cut, donors, _latest_first(data, step), rng)
        unseen = step + data.has_final_observations
        data.observations[unseen:, :, cut] = data.observations[unseen:, :, source]
        for by_step in (data.actions, data.rewards):
            by_step[step:, cut] = by_step[step:, source]
        for by_episode in (data.lengths, data.terminated):
            by_episode[cut] = by_episode[source]
    return data


def _latest_first(data: Trajectories, step: int) -> Iterator[Ints]:
    """[episodes]: what is known of those cut off before this step, from the end backwards."""
    for past in range(step, -1, -1):
        if past < step:
            yield data.actions[past]
        if past < step or data.has_final_observations:
            pairs = zip(data.observation_labels.values(), data.observations[past], strict=True)
            levels = [numbered(each.astype(float)) if own else _levels(each) for own, each in pairs]
            yield from sorted(levels, key=np.max)


def _levels(values: np.ndarray) -> Ints:
    distinct, level = np.unique(values, return_inverse=True)
    recurs = len(distinct) <= max(_MOST_EXACT, len(values) // _MOST_EXACT)
    return level if recurs else level * _MOST_EXACT // len(distinct)


def _most_alike(cut: Ints, donors: Ints, history: Iterator[Ints], rng: np.random.Generator) -> Ints:
    """For each cut episode, a donor among those that agree with it furthest into the history."""
    source = np.zeros(max(cut.max(), donors.max()) + 1, np.int64)
    members = np.concatenate([cut, rng.permutation(donors)])
    is_donor = np.arange(len(members)) >= len(cut)
    group = np.zeros(len(members), np.int64)
    while len(members):
        # Donors take turns, so that each is copied as seldom as can be.
        order = np.lexsort([~is_donor, group])
        members, is_donor, group = members[order], is_donor[order], group[order]
        start = offsets(np.bincount(group))[group]
        turn = (np.arange(len(members)) - start) % np.bincount(group, is_donor).astype(int)[group]
        source[members] = members[start + turn]
        if (column := next(history, None)) is None:
            break
        group, _ = group_rows([group, column[members]], len(members))
        has_both = (np.bincount(group, is_donor) * np.bincount(group, ~is_donor))[group] > 0
        members, is_donor, group = members[has_both], is_donor[has_both], group[has_both]
    return source[cut]
