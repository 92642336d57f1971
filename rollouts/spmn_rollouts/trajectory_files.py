"""The Parquet format of trajectories."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from spmn_common.arrays import narrowest, offsets
from spmn_common.errors import InputError
from spmn_common.files import PathLike, atomic_write, check_format
from spmn_rollouts.padding import check_episodes, check_size, padded, rows_in_use

if TYPE_CHECKING:
    import pyarrow as pa

    from spmn_rollouts.trajectories import Trajectories

FORMAT, VERSION = "spmn-trajectories", 2
ACTION, REWARD, CHANCE, MASK = "action", "reward", "action_chance", "action_mask"
_METADATA_KEY = b"spmn"
_OBSERVATION_PREFIX = "obs."

_Labels = Annotated[tuple[str | bool | int | float, ...], Meta(min_length=1)]


class Header(msgspec.Struct):
    """All of `Trajectories` but the arrays."""

    problem: str
    observations: dict[str, _Labels | None]
    actions: _Labels
    discount: Annotated[float, Meta(ge=0, le=1)]
    horizon: Annotated[int, Meta(ge=1)]
    final_observations: bool = True
    columns: dict[str, Any] | None = None
    preconditions: str | None = None

    def __post_init__(self) -> None:
        for labels in filter(None, [self.actions, *self.observations.values()]):
            if len(set(labels)) < len(labels):
                raise ValueError("a label appears twice")

    @classmethod
    def of(cls, data: "Trajectories") -> "Header":
        return cls(
            data.problem,
            dict(data.observation_labels),
            data.action_names,
            float(data.discount),
            data.horizon,
            data.has_final_observations,
            data.columns,
            data.preconditions,
        )

    def fields(self) -> dict[str, Any]:
        """As `Trajectories` takes them."""
        return {
            "problem": self.problem,
            "observation_labels": self.observations,
            "action_names": self.actions,
            "discount": self.discount,
            "has_final_observations": self.final_observations,
            "columns": self.columns,
            "preconditions": self.preconditions,
        }


def write(data: "Trajectories", path: PathLike) -> None:
    import pyarrow.parquet as pq

    table = to_arrow(data)
    with atomic_write(path) as stream:
        pq.write_table(
            table,
            stream,
            compression="zstd",
            use_dictionary=table.column_names[1:],
            column_encoding={"episode": "DELTA_BINARY_PACKED"},
            write_page_checksum=True,
        )


def to_arrow(data: "Trajectories") -> "pa.Table":
    import pyarrow as pa

    present = rows_in_use(data.lengths, data.horizon)
    episode, step = (index.astype(np.int32) for index in np.nonzero(present))
    final = step == data.lengths[episode]

    def long(values: np.ndarray) -> np.ndarray:
        by_episode = np.zeros(present.shape, values.dtype)
        by_episode[:, : len(values)] = values.T
        return by_episode.ravel()[present.ravel()]

    columns = {"episode": episode, "step": step}
    for index, name in enumerate(data.observation_labels):
        columns[_OBSERVATION_PREFIX + name] = long(data.observations[:, index])
    columns[ACTION] = pa.array(long(data.actions), mask=final)
    columns[REWARD] = pa.array(long(data.rewards), mask=final)
    columns["terminated"] = final & data.terminated[episode]
    columns["truncated"] = final & ~data.terminated[episode]
    if data.action_chances is not None:
        chances = long(data.action_chances)
        columns[CHANCE] = pa.array(chances, mask=final | np.isnan(chances))
    if data.action_masks is not None:
        packed = data.action_masks[np.minimum(step, data.horizon - 1), :, episode]
        buffers = [pa.array(~final).buffers()[1], pa.py_buffer(np.ascontiguousarray(packed))]
        columns[MASK] = pa.Array.from_buffers(pa.binary(packed.shape[1]), len(step), buffers)
    header = {"format": FORMAT, "version": VERSION, "order": data.order}
    header |= msgspec.to_builtins(Header.of(data))
    return pa.table(columns, metadata={_METADATA_KEY: json.dumps(header)})


def holds_trajectories(path: PathLike) -> bool:
    """Whether a Parquet file was written by `Trajectories.save`."""
    import pyarrow.parquet as pq

    return _METADATA_KEY in (pq.read_schema(path).metadata or {})


def read(path: PathLike, rows: int | None) -> Iterator[dict[str, Any]]:
    """The fields of `Trajectories`: for the whole file, or for parts of about this many rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path, page_checksum_verification=True)
        stored = json.loads((file.schema_arrow.metadata or {}).get(_METADATA_KEY, "null"))
        check_format(path, stored, FORMAT, VERSION)
        header = msgspec.convert(stored, Header)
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


def _from_arrow(table: "pa.Table", header: Header) -> dict[str, Any]:
    import pyarrow as pa

    step = table["step"].to_numpy()
    terminated = table["terminated"].to_numpy()
    truncated = table["truncated"].to_numpy()
    if step.dtype.kind != "i" or not terminated.dtype == truncated.dtype == bool:
        raise ValueError("a step or an ending is missing")
    final = terminated | truncated
    lengths = np.diff(np.flatnonzero(final), prepend=-1) - 1
    episode = np.repeat(np.arange(len(lengths)), lengths + 1)
    if not np.array_equal(step, np.arange(len(episode)) - offsets(lengths + 1)[episode]):
        raise ValueError("its rows are not whole episodes in order")
    if not len(lengths) or lengths.max() > header.horizon:
        raise ValueError("it has no episode, or one longer than its horizon")
    check_episodes(len(lengths), header.horizon, len(header.observations))
    is_row = rows_in_use(lengths, header.horizon)

    def wide(name: str, count: int | None) -> np.ndarray:
        """A column by step and episode. Its values must be below `count`, if that is given."""
        missing = table[name].is_null().to_numpy()
        values = table[name].fill_null(0).to_numpy()
        is_needed = ~final if name in (ACTION, REWARD) else True
        if (missing & is_needed).any() or not np.isfinite(values).all():
            raise ValueError(f"a value of {name} is missing")
        if count is not None:
            if not 0 <= values.min() <= values.max() < count:
                raise ValueError(f"a value of {name} is out of range")
            values = values.astype(narrowest(0, count), copy=False)
        return padded(values, is_row)

    observations = [
        wide(_OBSERVATION_PREFIX + name, len(labels) if labels else None)
        for name, labels in header.observations.items()
    ]
    arrays = {
        "observations": np.stack(observations, axis=1),
        "actions": wide(ACTION, len(header.actions))[:-1],
        "rewards": wide(REWARD, None)[:-1].astype(float, copy=False),
        "lengths": lengths.astype(narrowest(0, header.horizon)),
        "terminated": terminated[final],
    }
    if CHANCE in table.column_names:
        chances = table[CHANCE].to_numpy().astype(float, copy=False)[~final]
        if ((chances <= 0) | (chances > 1)).any():
            raise ValueError("the chance of an action is out of range")
        arrays["action_chances"] = padded(chances, is_row[:, 1:])
    if MASK in table.column_names:
        column = table[MASK].drop_null().combine_chunks()
        width = -(-len(header.actions) // 8)
        if column.type != pa.binary(width):
            raise ValueError("its masks do not fit its actions")
        packed = np.frombuffer(
            column.buffers()[1], np.uint8, len(column) * width, column.offset * width
        )
        arrays["action_masks"] = padded(packed.reshape(-1, width), is_row[:, 1:])
    return header.fields() | arrays
