"""States packed into words."""

from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_envs.variables import Fluent

_INTEGER_BITS = 32


class Packing:
    """Where each fluent's bits lie in a row of 64-bit words."""

    def __init__(self, fluents: Sequence[Fluent]) -> None:
        self._widths = np.array(
            [
                (len(each.labels) - 1).bit_length() if each.labels else _INTEGER_BITS
                for each in fluents
            ],
            np.int64,
        )
        self.positions = np.zeros(len(fluents), np.int64)
        position = 0
        for index, width in enumerate(self._widths.tolist()):
            # The top bit of each word stays free, to mark a value that does not fit.
            if position % 64 + width > 63:
                position += -position % 64
            self.positions[index] = position if width else 0
            position += width
        self.words = max(1, -(-position // 64))

    def pack(self, states: States) -> Ints:
        """A value that its bits cannot hold gives a row that no state has."""
        return _pack(states, self.positions, self._widths, self.words)

    def unpack(self, packed: Ints) -> States:
        states = np.empty((len(self._widths), len(packed)), np.uint32)
        for column, position, width in zip(states, self.positions, self._widths, strict=True):
            shifted = packed[:, position // 64] >> np.uint64(position % 64)
            column[:] = shifted & np.uint64(2**width - 1)
        return states.view(np.int32).T


@kernel
def _pack(states: States, positions: Ints, widths: Ints, words: int) -> Ints:
    packed = np.zeros((len(states), words), np.uint64)
    for fluent in range(len(positions)):
        word = positions[fluent] // 64
        shift = np.uint64(positions[fluent] % 64)
        for row in range(len(states)):
            value = np.uint64(np.uint32(states[row, fluent]))
            packed[row, word] |= (
                ~np.uint64(0) if value >> np.uint64(widths[fluent]) else value << shift
            )
    return packed
