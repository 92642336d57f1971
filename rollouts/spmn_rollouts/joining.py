"""Several sets of trajectories as one."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spmn_common.arrays import Ints, narrowest
from spmn_common.errors import InputError, listing
from spmn_rollouts.padding import check_episodes
from spmn_rollouts.trajectories import Labels, Trajectories


def concatenate(parts: Iterable[Trajectories]) -> Trajectories:
    """The episodes of all the parts, in order.

    Observations, their labels and actions are matched by name. The horizon is the longest.
    """
    parts = list(parts)
    if not parts or not all(isinstance(part, Trajectories) for part in parts):
        raise InputError("Give a list of one or more sets of trajectories.")
    first = parts[0]
    for part in parts:
        if odd := part.observation_labels.keys() ^ first.observation_labels.keys():
            raise InputError(f"Only some of these episodes observe {listing(sorted(odd))}.")
        if part.discount != first.discount:
            raise InputError(f"The discounts differ: {first.discount} and {part.discount}.")
    labels = {
        name: _united(name, [part.observation_labels[name] for part in parts])
        for name in first.observation_labels
    }
    actions: Any = _united("action", [part.action_names for part in parts])
    horizon = max(part.horizon for part in parts)
    check_episodes(sum(map(len, parts)), horizon, first.observations[0, :, 0].nbytes)

    def joined(arrays: Iterable[np.ndarray], steps: int = horizon) -> np.ndarray:
        widths = ([(0, steps - len(each))] + [(0, 0)] * (each.ndim - 1) for each in arrays)
        return np.concatenate([*map(np.pad, arrays, widths)], axis=-1)

    has_masks = any(part.action_masks is not None for part in parts)
    has_chances = any(part.action_chances is not None for part in parts)
    return dataclasses.replace(
        first,
        observation_labels=labels,
        action_names=actions,
        observations=joined([_observations(part, labels) for part in parts], horizon + 1),
        actions=joined(
            [_codes(part.action_names, actions)[part.actions] * part.is_taken for part in parts]
        ),
        rewards=joined([part.rewards for part in parts]),
        lengths=np.concatenate([part.lengths for part in parts]).astype(narrowest(0, horizon)),
        terminated=np.concatenate([part.terminated for part in parts]),
        action_masks=joined([_masks(part, actions) for part in parts]) if has_masks else None,
        action_chances=joined([*map(_chances, parts)]) if has_chances else None,
        has_final_observations=all(part.has_final_observations for part in parts),
    )


def _united(name: str, each: Sequence[Labels]) -> Labels:
    """All the labels, or None if they are numbers and some part has plain ones."""
    found = [label for labels in each for label in labels or (0,)]
    if len({isinstance(label, str) for label in found}) > 1:
        raise InputError(f"'{name}' is text in some of these episodes, and a number in others.")
    if None in each:
        return None
    labels: Any = tuple(dict.fromkeys(found))
    return labels if isinstance(found[0], str) else tuple(sorted(labels))


def _codes(own: Sequence[Any], labels: Labels) -> Ints:
    """What each of a part's codes becomes."""
    if labels is None:
        return np.array(own)
    code = {label: index for index, label in enumerate(labels)}
    return np.array([code[label] for label in own], narrowest(0, len(labels)))


def _observations(part: Trajectories, labels: dict[str, Labels]) -> np.ndarray:
    if [*part.observation_labels.items()] == [*labels.items()]:
        return part.observations
    values = dict(zip(part.observation_labels, part.observations.swapaxes(0, 1), strict=True))
    for name, own in part.observation_labels.items():
        if own is not None:
            is_seen = np.arange(part.horizon + 1)[:, None] <= part.lengths
            values[name] = _codes(own, labels[name])[values[name].astype(np.intp)] * is_seen
    return np.stack([values[name] for name in labels], axis=1)


def _masks(part: Trajectories, actions: Labels) -> Ints:
    """An action that a part does not have counts as illegal in it."""
    assert actions is not None
    if part.action_masks is not None and part.action_names == actions:
        return part.action_masks
    legal = np.zeros((part.horizon, len(actions), len(part)), bool)
    legal[:, _codes(part.action_names, actions)] = part.legal
    return np.packbits(legal, axis=1, bitorder="little")


def _chances(part: Trajectories) -> np.ndarray:
    known = part.action_chances
    return np.where(part.is_taken, np.nan, 0) if known is None else known
