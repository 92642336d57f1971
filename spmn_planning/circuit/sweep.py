"""Adding up the selected slots of many lanes at once: likelihoods, and the counts that EM needs."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import vector_kernel
from spmn_planning.circuit.selection import Selection

_CHUNK = 16
"""Lanes that are added by one vector operation."""
_NEGLIGIBLE = -40.0
_CONSTANTS = np.array([_NEGLIGIBLE, 1 / 64, *(1 / math.factorial(n) for n in range(1, 8)), 0])


class Sweep:
    """Holds `Selector.differences` as [chunks, slots, lanes of a chunk]."""

    def __init__(self, differences: Floats) -> None:
        slots, self._lanes = differences.shape
        padded = np.zeros((slots, -(-self._lanes // _CHUNK) * _CHUNK), differences.dtype)
        padded[-1] = -1e30
        padded[:, : self._lanes] = differences
        chunks = padded.reshape(slots, -1, _CHUNK).swapaxes(0, 1)
        self._table = _aligned_zeros(chunks)
        self._table[:] = chunks
        self._constants = _CONSTANTS.astype(differences.dtype)

    def log_likelihoods(self, rows: Selection) -> Floats:
        nothing = self._table[:0]
        return _sweep(rows.starts, rows.slots, self._table, np.zeros(0), nothing, self._constants)

    def expected(self, rows: Selection, counts: Floats) -> Floats:
        """The rows that each lane expects at each unusual slot, and lastly in all."""
        found = _aligned_zeros(self._table)
        _sweep(rows.starts, rows.slots, self._table, counts, found, self._constants)
        return found.swapaxes(0, 1).reshape(found.shape[1], -1)[:, : self._lanes]


def _aligned_zeros(like: Floats) -> Floats:
    """So that no chunk straddles more cache lines than it must."""
    room = np.zeros(like.size + _CHUNK, like.dtype)
    start = -room.ctypes.data % 64 // like.itemsize
    return room[start : start + like.size].reshape(like.shape)


@intrinsic
def _add_chunk(_: Any, target: Any, to: Any, source: Any, origin: Any) -> Any:
    """`target.flat[to : to + _CHUNK] += source.flat[origin : origin + _CHUNK]`.

    The compiler's own vector loops spend longer getting ready than adding so few numbers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_data_type(target.dtype), _CHUNK).as_pointer()
        there, here = (
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [at]), vector
            )
            for kind, array, at in ((target, *arguments[:2]), (source, *arguments[2:]))
        )
        total = builder.fadd(builder.load(there, align=4), builder.load(here, align=4))
        builder.store(total, there, align=4)

    return types.void(target, types.int64, source, types.int64), emit


@vector_kernel
def _sweep(
    starts: Ints, slots: Ints, table: Floats, counts: Floats, expected: Floats, constants: Floats
) -> Floats:
    floor, shrink, c1, c2, c3, c4, c5, c6, c7, zero = constants
    chunks, size = table.shape[:2]
    lanes, usual = chunks * _CHUNK, (size - 1) * _CHUNK
    result, value = np.empty(len(starts) - 1), np.empty(lanes, table.dtype)
    scale = np.empty(1, table.dtype)
    for row in range(len(result)):
        for lane in range(lanes):
            value[lane] = 0
        for chunk in range(chunks):
            here, base = chunk * _CHUNK, chunk * size * _CHUNK
            _add_chunk(value, here, table, base + usual)
            for at in range(starts[row], starts[row + 1]):
                _add_chunk(value, here, table, base + slots[np.uint64(at)] * _CHUNK)
        most, total = value[0], zero
        for lane in range(lanes):
            most = value[lane] if value[lane] > most else most
        for lane in range(lanes):
            # exp(x) as the 64th power of a series. Unlike a call to the C library, it vectorises.
            x = max(value[lane] - most, floor) * shrink
            y = c1 + x * (c1 + x * (c2 + x * (c3 + x * (c4 + x * (c5 + x * (c6 + x * c7))))))
            for _ in range(6):
                y *= y
            value[lane] = y
            total += y
        result[row] = most + np.log(total)
        if len(counts):
            scale[0] = counts[row] / total
            factor = scale[0]
            for lane in range(lanes):
                value[lane] *= factor
            for chunk in range(chunks):
                here, base = chunk * _CHUNK, chunk * size * _CHUNK
                _add_chunk(expected, base + usual, value, here)
                for at in range(starts[row], starts[row + 1]):
                    _add_chunk(expected, base + slots[np.uint64(at)] * _CHUNK, value, here)
    return result
