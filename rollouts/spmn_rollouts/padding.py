"""Episodes of different lengths, each held at the full length."""

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import TooLargeError, require_at_most

MAX_BYTES = 8 << 30
"""Trajectories are held in memory."""
MAX_HORIZON = 10_000_000
_STEP_BYTES = 9
"""An action and a reward."""


def check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(
            f"{what} would take {size >> 30:,} GB of memory, and the limit is {MAX_BYTES >> 30} GB."
        )


def check_episodes(episodes: int, horizon: int, observation_bytes: int) -> None:
    require_at_most(MAX_HORIZON, horizon=horizon)
    size = (horizon + 1) * episodes * (observation_bytes + _STEP_BYTES)
    check_size(size, f"{episodes:,} episodes of up to {horizon:,} steps")


def rows_in_use(lengths: Ints, horizon: int) -> Bools:
    """[episodes, T + 1]"""
    return np.arange(horizon + 1) <= lengths[:, None]


def padded(values: np.ndarray, is_row: Bools) -> np.ndarray:
    """Episodes laid end to end, to an array by step first and by episode last."""
    wide = np.zeros((*is_row.shape, *values.shape[1:]), values.dtype)
    wide.reshape(is_row.size, *values.shape[1:])[is_row.ravel()] = values
    return np.ascontiguousarray(np.moveaxis(wide, 0, -1))
