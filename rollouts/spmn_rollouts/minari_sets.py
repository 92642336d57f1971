"""Minari data sets, in and out. They need the extra `minari`."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from gymnasium import spaces

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_rollouts.environments import as_legal
from spmn_rollouts.spaces import action_ids, describe, flatten
from spmn_rollouts.trajectories import Trajectories
from spmn_rollouts.trajectory_files import CHANCE, MASK, Header

_METADATA_KEY = "spmn"
_LARGEST_ACTION = 2**15
"""Larger numbers are identifiers, between which a `Discrete` space would be nearly all gaps."""


def from_minari(source: Any) -> Trajectories:
    """Read a `MinariDataset`, a local data set by its id, or its folder. Nothing is downloaded."""
    minari = _minari()
    dataset = source if isinstance(source, minari.MinariDataset) else _open(source)
    labels, first_values = describe(dataset.observation_space)
    ids = action_ids(dataset.action_space)
    episodes = [each for each in dataset.iterate_episodes() if len(each.rewards)]
    if not episodes:
        raise InputError(f"{dataset.id} has no steps.")
    seen = np.vstack([flatten(each.observations, len(each.rewards) + 1) for each in episodes])
    seen = seen - first_values
    actions = np.concatenate([each.actions for each in episodes]).ravel() - ids[0]
    horizon = dataset.env_spec and dataset.env_spec.max_episode_steps
    header = Header(dataset.id, dict(labels), ids, 1.0, horizon or 1)
    if own := dataset.storage.metadata.get(_METADATA_KEY):
        try:
            header = msgspec.json.decode(own, type=Header)
            seen, actions = _as_written(header, [*labels], seen, actions)
        except ValueError as error:
            raise InputError(f"{dataset.id} is damaged: {error}") from None

    def by_step(name: str) -> Any:
        """An entry of the infos, of which an episode has one more than it has steps."""
        if not all(name in (each.infos or ()) for each in episodes):
            return None
        return np.concatenate([each.infos[name][: len(each.rewards)] for each in episodes])

    masks = by_step(MASK)
    return Trajectories.from_steps(
        seen,
        actions,
        np.concatenate([each.rewards for each in episodes]).ravel(),
        np.array([len(each.rewards) for each in episodes]),
        header.horizon,
        legal=as_legal(masks, len(actions), len(header.actions)),
        chances=by_step(CHANCE) if own else None,
        terminated=np.array([each.terminations[-1] for each in episodes], bool),
        **header.fields(),
    )


def to_minari(data: Trajectories, dataset_id: str) -> Any:
    """Write a new local data set, which `from_minari` reads back as the same episodes.

    Observations are a `Dict` by name, and text becomes its index. An id without a version gets -v0.
    """
    minari = _minari()
    if not data.has_final_observations:
        raise InputError("Minari needs each episode's final observation, which these lack.")
    columns: dict[str, Any] = {}
    parts: dict[str, spaces.Space[Any]] = {}
    for index, (key, labels) in enumerate(_keys(data.observation_labels).items()):
        values = data.observations[:, index]
        if labels:
            parts[key] = space = spaces.Discrete(len(labels), start=_first_number(labels))
            columns[key] = values.astype(int) + space.start
        else:
            parts[key] = spaces.Box(-np.inf, np.inf, (), np.float64)
            columns[key] = values.astype(float)
    ids = _action_numbers(data.action_names)
    infos = {MASK: None if data.action_masks is None else data.legal, CHANCE: data.action_chances}
    buffers = []
    for episode, length in enumerate(data.lengths.tolist()):
        is_last = np.arange(length) == length - 1
        # Minari expects one for the final observation too, where the last step's is repeated.
        steps = np.minimum(np.arange(length + 1), length - 1)
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations={key: each[: length + 1, episode] for key, each in columns.items()},
                actions=ids[data.actions[:length, episode]],
                rewards=data.rewards[:length, episode],
                terminations=is_last & data.terminated[episode],
                truncations=is_last & ~data.terminated[episode],
                infos={
                    k: each[steps, ..., episode] for k, each in infos.items() if each is not None
                },
            )
        )
    actions = spaces.Discrete(int(np.ptp(ids)) + 1, start=int(ids.min()))
    try:
        # Minari warns of each piece of metadata that is not given, such as an author.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            dataset = minari.create_dataset_from_buffers(
                _versioned(dataset_id),
                buffers,
                observation_space=spaces.Dict(parts),
                action_space=actions,
            )
    except ValueError as error:
        raise InputError(f"Cannot write {dataset_id}: {error}") from None
    dataset.storage.update_metadata({_METADATA_KEY: msgspec.json.encode(Header.of(data)).decode()})
    return dataset


def _as_written(
    header: Header, keys: list[str], seen: Floats, actions: Ints
) -> tuple[Floats, Ints]:
    """Undo what Minari's spaces did: they sort names, and have no gaps between actions."""
    seen = seen[:, [keys.index(key) for key in _keys(header.observations)]]
    ids = _action_numbers(header.actions)
    order = np.argsort(ids)
    actions = order[np.searchsorted(ids, actions + ids.min(), sorter=order) % len(ids)]
    sizes = [len(labels) if labels else np.inf for labels in header.observations.values()]
    if (seen >= sizes).any():
        raise ValueError("its observations do not fit their labels")
    return seen, actions


def _keys(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Minari keeps each observation in an HDF5 file under its key, in which a slash is a folder."""
    return {name.replace("%", "%25").replace("/", "%2F"): each for name, each in labels.items()}


def _first_number(labels: Sequence[Any]) -> int:
    """Of the space that stands for these labels: their own, if they count up from it."""
    first = labels[0] if isinstance(labels[0], int) else 0
    return int(first) if [*labels] == [*range(first, first + len(labels))] else 0


def _action_numbers(names: Sequence[Any]) -> Ints:
    is_numbered = all(isinstance(each, int) and abs(each) < _LARGEST_ACTION for each in names)
    return np.array(names if is_numbered else range(len(names)), int)


def _versioned(dataset_id: str) -> str:
    return dataset_id if re.search(r"-v\d+$", dataset_id) else f"{dataset_id}-v0"


def _open(source: PathLike) -> Any:
    minari = _minari()
    folders = [
        Path(source),
        Path(source, "data"),
        minari.storage.get_dataset_path(_versioned(str(source))) / "data",
    ]
    folder = next((each for each in folders if (each / "metadata.json").is_file()), None)
    if folder is None:
        raise InputError(f"{source} is neither a local Minari data set nor the folder of one.")
    try:
        # Without stored spaces, Minari would import and run whatever environment the file names.
        if not {"observation_space", "action_space"} <= set(
            json.loads((folder / "metadata.json").read_bytes())
        ):
            raise ValueError("it does not state its observation and action spaces.")
        return minari.MinariDataset(folder)
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(f"Cannot read {source}: {error}") from None


def _minari() -> Any:
    try:
        import minari
    except ImportError:
        raise InputError("This needs Minari. Install spmn-planning[minari].") from None
    return minari
