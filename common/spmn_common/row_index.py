"""A hash table that numbers distinct rows of 64-bit words."""

import functools

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.kernels import kernel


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
            _add(known, self._rows, self._slots, 0)
        numbers, self._count = _add(
            np.ascontiguousarray(rows), self._rows, self._slots, self._count
        )
        return numbers

    def find(self, rows: Ints) -> Ints:
        """The number of each row, or -1. It writes nothing, as Ray's arrays are read-only."""
        return _find(np.ascontiguousarray(rows), self._rows, self._slots)


@functools.partial(kernel, inline="always")
def _slot(rows: Ints, row: int, known: Ints, slots: Ints) -> int:
    """The slot that holds this row's number, or else the free one where it belongs."""
    words, last_slot, digest = rows.shape[1], len(slots) - 1, np.uint64(0)
    for word in range(words):
        digest ^= rows[row, word]
        digest = (digest ^ digest >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    slot, word = int(np.int64(digest >> np.uint64(33))) & last_slot, 0
    while word < words and slots[slot] >= 0:
        if known[slots[slot], word] == rows[row, word]:
            word += 1
        else:
            slot, word = (slot + 1) & last_slot, 0
    return slot


@kernel
def _find(rows: Ints, known: Ints, slots: Ints) -> Ints:
    numbers = np.empty(len(rows), np.int32)
    for row in range(len(rows)):
        numbers[row] = slots[_slot(rows, row, known, slots)]
    return numbers


@kernel
def _add(rows: Ints, known: Ints, slots: Ints, count: int) -> tuple[Ints, int]:
    numbers = np.empty(len(rows), np.int32)
    for row in range(len(rows)):
        slot = _slot(rows, row, known, slots)
        if slots[slot] < 0:
            for word in range(rows.shape[1]):
                known[count, word] = rows[row, word]
            slots[slot] = count
            count += 1
        numbers[row] = slots[slot]
    return numbers, count
