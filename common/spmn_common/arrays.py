"""Array types, and the few array helpers that several layers need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[Any]
"""An array of integers of any width."""
Floats = NDArray[Any]
"""An array of float64. NumPy's stubs get the type of too many results wrong to say so."""
Bools = NDArray[Any]


def offsets(sizes: Any) -> Ints:
    """Where each run starts when runs of these sizes are laid end to end, then the total."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """The ranges with these starts and sizes, laid end to end."""
    places = offsets(sizes)
    return np.arange(places[-1]) + (starts - places[:-1]).repeat(sizes)


def narrowest(low: int, high: int) -> np.dtype:
    """The smallest signed integer type that holds `low` to `high`."""
    return np.min_scalar_type(min(int(low), -int(high) - 1))


def log_sum_exp(terms: Floats, axis: int) -> Floats:
    """SciPy's is several times slower, and slow to import."""
    most = np.maximum(terms.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(terms - most).sum(axis=axis)) + most.squeeze(axis)


def dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """A dot product without BLAS, whose idle threads spin and starve Ray's workers."""
    return float(np.sum(first * second))
