"""Minari data sets, in and out. They need the extra `minari`."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_rollouts.spaces import action_ids, describe, flatten
from spmn_rollouts.trajectories import Trajectories


def from_minari(source: Any) -> Trajectories:
    """Read a `MinariDataset`, a local data set by its id, or its folder. Nothing is downloaded."""
    minari = _minari()
    dataset = source if isinstance(source, minari.MinariDataset) else _open(source)
    (labels, starts), ids = describe(dataset.observation_space), action_ids(dataset.action_space)
    episodes = [each for each in dataset.iterate_episodes() if len(each.rewards)]
    if not episodes:
        raise InputError(f"{dataset.id} has no steps.")
    return Trajectories.from_steps(
        np.vstack([flatten(each.observations, len(each.rewards) + 1) for each in episodes])
        - starts,
        np.concatenate([each.actions for each in episodes]) - ids[0],
        np.concatenate([each.rewards for each in episodes]),
        np.array([len(each.rewards) for each in episodes]),
        dataset.env_spec and dataset.env_spec.max_episode_steps,
        problem=dataset.id,
        observation_labels=labels,
        action_names=ids,
        terminated=np.array([each.terminations[-1] for each in episodes], bool),
    )


def to_minari(data: Trajectories, dataset_id: str) -> Any:
    """Write a new local data set. Observations are a `Dict` by name, and text becomes its index."""
    minari = _minari()
    if not data.has_final_observations:
        raise InputError("Minari needs each episode's final observation, which these lack.")
    numbers = [each for each in data.action_names if isinstance(each, int)]
    ids = np.array(
        numbers if len(numbers) == len(data.action_names) else range(len(data.action_names))
    )
    columns: dict[str, Any] = {}
    parts: dict[str, spaces.Space[Any]] = {}
    for index, (name, labels) in enumerate(data.observation_labels.items()):
        values = data.observations[:, index]
        if labels:
            start = labels[0] if isinstance(labels[0], int) else 0
            parts[name], columns[name] = (
                spaces.Discrete(len(labels), start=start),
                values.astype(int) + start,
            )
        else:
            parts[name], columns[name] = (
                spaces.Box(-np.inf, np.inf, (), np.float64),
                values.astype(float),
            )
    buffers = []
    for episode, length in enumerate(data.lengths.tolist()):
        is_last = np.arange(length) == length - 1
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations={
                    name: values[: length + 1, episode] for name, values in columns.items()
                },
                actions=ids[data.actions[:length, episode]],
                rewards=data.rewards[:length, episode],
                terminations=is_last & data.terminated[episode],
                truncations=is_last & ~data.terminated[episode],
            )
        )
    actions = spaces.Discrete(int(np.ptp(ids)) + 1, start=int(ids.min()))
    try:
        # Minari warns of each piece of metadata that is not given, such as an author.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return minari.create_dataset_from_buffers(
                dataset_id, buffers, observation_space=spaces.Dict(parts), action_space=actions
            )
    except ValueError as error:
        raise InputError(f"Cannot write {dataset_id}: {error}") from None


def _open(source: PathLike) -> Any:
    minari = _minari()
    folders = [
        Path(source),
        Path(source, "data"),
        minari.storage.get_dataset_path(str(source)) / "data",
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
