"""Recorded episodes, and their Parquet format."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, narrowest, offsets
from spmn_common.errors import InputError, TooLargeError, require_at_most
from spmn_common.files import PathLike, atomic_write, check_format

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

FORMAT, VERSION = "spmn-trajectories", 1
MAX_BYTES = 8 << 30
"""Trajectories are held in memory."""
MAX_HORIZON = 10_000_000
ACTION, REWARD = "action", "reward"
ENDED = "(ended)"
"""The name of the flag that marks an episode as over. No RDDL fluent can have it."""
_METADATA_KEY = b"spmn"
_OBSERVATION_PREFIX = "obs."

Labels = tuple[int, ...] | tuple[str, ...] | None


def at_step(name: str, step: int) -> str:
    """The name of a variable at one step, such as `floor@0`."""
    return f"{name}@{step}"


def check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(
            f"{what} would take {size >> 30:,} GB of memory, and the limit is {MAX_BYTES >> 30} GB."
        )


def _check_episodes(episodes: int, horizon: int, observation_bytes: int) -> None:
    """Each is held at the full length, with its actions and rewards."""
    require_at_most(MAX_HORIZON, horizon=horizon)
    size = (horizon + 1) * episodes * (observation_bytes + 9)
    check_size(size, f"{episodes:,} episodes of up to {horizon:,} steps")


def _rows_in_use(lengths: Ints, horizon: int) -> Bools:
    """[episodes, T + 1]"""
    return np.arange(horizon + 1) <= lengths[:, None]


def _padded(values: np.ndarray, is_row: Bools) -> np.ndarray:
    """Episodes laid end to end, to an array by step first and by episode last."""
    wide = np.zeros((*is_row.shape, *values.shape[1:]), values.dtype)
    wide.reshape(is_row.size, *values.shape[1:])[is_row.ravel()] = values
    return np.ascontiguousarray(np.moveaxis(wide, 0, -1))


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Episodes of up to T steps. Arrays are indexed by step first and by episode last.

    An episode of length n has n + 1 observations. Entries past its end are zero.
    """

    problem: str
    observation_labels: dict[str, Labels] = field(repr=False)
    """For each observed variable, what its values 0, 1, ... mean, or None for a plain number."""
    action_names: tuple[str, ...] | tuple[int, ...] = field(repr=False)
    discount: float
    observations: Ints = field(repr=False)
    """[T + 1, variables, episodes]"""
    actions: Ints = field(repr=False)
    """[T, episodes]"""
    rewards: Floats = field(repr=False)
    """[T, episodes], each step's own, undiscounted."""
    lengths: Ints = field(repr=False)
    terminated: Bools = field(repr=False)
    """Whether each episode reached a terminal state. Otherwise it was cut off: truncated."""
    action_masks: Ints | None = field(repr=False)
    """[T, bytes, episodes], one bit per action with the first lowest; None if all were legal."""
    has_final_observations: bool = True
    """If not, the observation after each episode's last action merely repeats the one before."""

    @classmethod
    def from_steps(
        cls,
        observations: Floats,
        actions: Ints,
        rewards: Floats,
        lengths: Ints,
        horizon: int | None,
        **rest: Any,
    ) -> "Trajectories":
        """From episodes laid end to end. `observations` is [rows, variables], with one more row
        for each episode than `actions` and `rewards`."""
        if not len(lengths):
            raise InputError("There are no episodes.")
        if not (np.isfinite(observations).all() and np.isfinite(rewards).all()):
            raise InputError("An observation or a reward is not a finite number.")
        horizon = max(horizon or 0, int(lengths.max()))
        if (observations % 1 == 0).all():
            observations = observations.astype(narrowest(observations.min(), observations.max()))
        _check_episodes(len(lengths), horizon, observations[0].nbytes)

        is_row = _rows_in_use(lengths, horizon)
        return cls(
            observations=_padded(observations, is_row),
            actions=_padded(actions.astype(narrowest(0, actions.max(initial=0))), is_row[:, 1:]),
            rewards=_padded(rewards.astype(float), is_row[:, 1:]),
            lengths=lengths.astype(narrowest(0, horizon)),
            discount=1.0,
            action_masks=None,
            **rest,
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def horizon(self) -> int:
        return len(self.actions)

    @property
    def returns(self) -> Floats:
        """The discounted sum of each episode's rewards."""
        return self.discount ** np.arange(self.horizon) @ self.rewards

    @property
    def order(self) -> str:
        """The partial order, in the notation of `spmn learn --order`."""
        parts = []
        for step in range(self.horizon + 1):
            parts += [
                ", ".join(at_step(name, step) for name in self.observation_labels),
                at_step(ACTION, step),
            ]
        return " < ".join(filter(None, parts[:-1]))

    def to_frame(self) -> "pd.DataFrame":
        """The table that the file holds: one row per step, and one for each final observation."""
        return self._to_arrow().to_pandas()

    def save(self, path: PathLike) -> None:
        import pyarrow.parquet as pq

        table = self._to_arrow()
        with atomic_write(path) as stream:
            pq.write_table(
                table,
                stream,
                compression="zstd",
                use_dictionary=table.column_names[1:],
                column_encoding={"episode": "DELTA_BINARY_PACKED"},
                write_page_checksum=True,
            )

    def _to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        present = _rows_in_use(self.lengths, self.horizon)
        episode, step = (index.astype(np.int32) for index in np.nonzero(present))
        final = step == self.lengths[episode]

        def long(values: np.ndarray) -> np.ndarray:
            by_episode = np.zeros(present.shape, values.dtype)
            by_episode[:, : len(values)] = values.T
            return by_episode.ravel()[present.ravel()]

        columns = {"episode": episode, "step": step}
        for index, name in enumerate(self.observation_labels):
            columns[_OBSERVATION_PREFIX + name] = long(self.observations[:, index])
        columns[ACTION] = pa.array(long(self.actions), mask=final)
        columns[REWARD] = pa.array(long(self.rewards), mask=final)
        columns["terminated"] = final & self.terminated[episode]
        columns["truncated"] = final & ~self.terminated[episode]
        if self.action_masks is not None:
            packed = self.action_masks[np.minimum(step, self.horizon - 1), :, episode]
            buffers = [pa.array(~final).buffers()[1], pa.py_buffer(np.ascontiguousarray(packed))]
            columns["action_mask"] = pa.Array.from_buffers(
                pa.binary(packed.shape[1]), len(step), buffers
            )
        header = {
            "format": FORMAT,
            "version": VERSION,
            "problem": self.problem,
            "observations": self.observation_labels,
            "actions": self.action_names,
            "discount": self.discount,
            "horizon": self.horizon,
            "order": self.order,
            "final_observations": self.has_final_observations,
        }
        return pa.table(columns, metadata={_METADATA_KEY: json.dumps(header)})


def holds_trajectories(path: PathLike) -> bool:
    """Whether a Parquet file was written by `Trajectories.save`."""
    import pyarrow.parquet as pq

    return _METADATA_KEY in (pq.read_schema(path).metadata or {})


def load_trajectories(path: PathLike, rows: int | None = None) -> Iterator[Trajectories]:
    """Read a file that `Trajectories.save` wrote: whole, or in parts of about this many rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path, page_checksum_verification=True)
        header = json.loads((file.schema_arrow.metadata or {}).get(_METADATA_KEY, "null"))
        check_format(path, header, FORMAT, VERSION)
        _check_header(header)
        check_size((rows or file.metadata.num_rows) * file.metadata.num_columns, str(path))
        table = file.schema_arrow.empty_table() if rows else file.read()
        for batch in file.iter_batches(rows) if rows else ():
            starts = np.flatnonzero(table["step"].to_numpy() == 0)
            if len(starts) > 1:
                yield _from_arrow(table[: starts[-1]], header)
                table = table[starts[-1] :]
            table = pa.concat_tables([table, pa.table(batch)])
        yield _from_arrow(table, header)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is damaged or holds no trajectories: {error}") from None


def _check_header(header: dict[str, Any]) -> None:
    def are_labels(given: Any) -> bool:
        if not isinstance(given, list) or not all(
            isinstance(v, str) or abs(v) < 2**53 for v in given
        ):
            return False
        return 0 < len(given) == len(set(given))

    if not (
        isinstance(header["observations"], dict)
        and all(each is None or are_labels(each) for each in header["observations"].values())
        and are_labels(header["actions"])
        and isinstance(header["problem"], str)
        and isinstance(header["horizon"], int)
        and header["horizon"] > 0
        and 0 <= header["discount"] <= 1
    ):
        raise ValueError("its header does not describe episodes")


def _from_arrow(table: "pa.Table", header: dict[str, Any]) -> Trajectories:
    import pyarrow as pa

    step = table["step"].to_numpy()
    terminated, truncated = table["terminated"].to_numpy(), table["truncated"].to_numpy()
    if step.dtype.kind != "i" or not terminated.dtype == truncated.dtype == bool:
        raise ValueError("a step or an ending is missing")
    final, horizon = terminated | truncated, header["horizon"]
    lengths = np.diff(np.flatnonzero(final), prepend=-1) - 1
    episode = np.repeat(np.arange(len(lengths)), lengths + 1)
    if not np.array_equal(step, np.arange(len(episode)) - offsets(lengths + 1)[episode]):
        raise ValueError("its rows are not whole episodes in order")
    if not len(lengths) or lengths.max() > horizon:
        raise ValueError("it has no episode, or one longer than its horizon")
    _check_episodes(len(lengths), horizon, len(header["observations"]))
    is_row = _rows_in_use(lengths, horizon)

    def wide(name: str, count: int | None) -> np.ndarray:
        """A column by step and episode. Its values must be below `count`, if that is given."""
        missing = table[name].is_null().to_numpy()
        values = table[name].fill_null(0).to_numpy()
        if (missing & ~final if name in (ACTION, REWARD) else missing).any() or not np.isfinite(
            values
        ).all():
            raise ValueError(f"a value of {name} is missing")
        if count is not None:
            if not 0 <= values.min() <= values.max() < count:
                raise ValueError(f"a value of {name} is out of range")
            values = values.astype(narrowest(0, count), copy=False)
        return _padded(values, is_row)

    labels = {name: values and tuple(values) for name, values in header["observations"].items()}
    observations = [
        wide(_OBSERVATION_PREFIX + name, len(each) if each else None)
        for name, each in labels.items()
    ]
    masks = None
    if "action_mask" in table.column_names:
        column = table["action_mask"].drop_null().combine_chunks()
        if column.type != pa.binary(width := -(-len(header["actions"]) // 8)):
            raise ValueError("its masks do not fit its actions")
        packed = np.frombuffer(
            column.buffers()[1], np.uint8, len(column) * width, column.offset * width
        )
        masks = np.zeros((horizon, width, len(lengths)), np.uint8)
        masks[step[~final], :, episode[~final]] = packed.reshape(-1, width)
    return Trajectories(
        problem=header["problem"],
        observation_labels=labels,
        action_names=tuple(header["actions"]),
        discount=header["discount"],
        observations=np.stack(observations, axis=1),
        actions=wide(ACTION, len(header["actions"]))[:-1],
        rewards=wide(REWARD, None)[:-1].astype(float, copy=False),
        lengths=lengths.astype(narrowest(0, horizon)),
        terminated=terminated[final],
        action_masks=masks,
        has_final_observations=bool(header.get("final_observations", True)),
    )
