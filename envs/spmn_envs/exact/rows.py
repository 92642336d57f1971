"""States packed into words, and a hash table that numbers distinct rows of words."""

from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.kernels import kernel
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


class RowIndex:
    """Numbers rows in the order in which they are first added."""

    def __init__(self, words: int) -> None:
        self._rows = np.empty((0, words), np.uint64)
        self._slots = np.full(1, -1, np.int32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> Ints:
        return self._rows[: self._count]

    def add(self, rows: Ints) -> Ints:
        """The number of each row, after adding those that are new."""
        if self._count + len(rows) > len(self._rows):
            known = self.rows
            capacity = 1 << (self._count + len(rows)).bit_length()
            self._rows = np.empty((capacity, rows.shape[1]), np.uint64)
            self._slots = np.full(2 * capacity, -1, np.int32)
            _number(known, self._rows, self._slots, 0, True)
        numbers, self._count = _number(
            np.ascontiguousarray(rows), self._rows, self._slots, self._count, True
        )
        return numbers

    def find(self, rows: Ints) -> Ints:
        """The number of each row, or -1."""
        return _number(np.ascontiguousarray(rows), self._rows, self._slots, self._count, False)[0]


@kernel
def _number(rows: Ints, known: Ints, slots: Ints, count: int, add: bool) -> tuple[Ints, int]:
    numbers = np.empty(len(rows), np.int32)
    words, last_slot = rows.shape[1], len(slots) - 1
    for row in range(len(rows)):
        digest = np.uint64(0)
        for word in range(words):
            digest ^= rows[row, word]
            digest = (digest ^ digest >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(digest >> np.uint64(33)) & last_slot
        while slots[slot] >= 0:
            word = 0
            while word < words and known[slots[slot], word] == rows[row, word]:
                word += 1
            if word == words:
                break
            slot = (slot + 1) & last_slot
        if slots[slot] < 0 and add:
            for word in range(words):
                known[count, word] = rows[row, word]
            slots[slot] = count
            count += 1
        numbers[row] = slots[slot]
    return numbers, count
