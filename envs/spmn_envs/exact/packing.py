"""States packed into words."""

from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Ints
from spmn_envs.variables import Fluent

_INTEGER_BITS = 32


class Packing:
    """Where each fluent's bits lie in a row of 64-bit words."""

    def __init__(self, fluents: Sequence[Fluent]) -> None:
        self._widths = [
            (len(fluent.labels) - 1).bit_length() if fluent.labels else _INTEGER_BITS
            for fluent in fluents
        ]
        self.positions: list[int] = []
        position = 0
        for width in self._widths:
            if position % 64 + width > 64:
                position += -position % 64
            self.positions.append(position if width else 0)
            position += width
        self.words = max(1, -(-position // 64))

    def pack(self, states: Ints) -> Ints:
        packed = np.zeros((self.words, len(states)), np.uint64)
        for column, position in zip(states.T, self.positions, strict=True):
            packed[position // 64] |= column.astype(np.uint32).astype(np.uint64) << np.uint64(
                position % 64
            )
        return np.ascontiguousarray(packed.T)

    def unpack(self, packed: Ints) -> Ints:
        states = np.empty((len(self._widths), len(packed)), np.uint32)
        for column, position, width in zip(states, self.positions, self._widths, strict=True):
            column[:] = packed[:, position // 64] >> np.uint64(position % 64) & np.uint64(
                2**width - 1
            )
        return states.view(np.int32).T
