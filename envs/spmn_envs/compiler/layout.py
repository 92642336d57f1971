"""Where each fluent lives in the machine's memory, and moving states in and out of it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from spmn_common.arrays import Floats, Ints, offsets
from spmn_common.errors import InputError
from spmn_common.kernels import kernel
from spmn_envs.compiler.assembly import Memory
from spmn_envs.compiler.machine import ACTIVE_PLANE, WORD
from spmn_envs.models import States
from spmn_envs.variables import Fluent

TERMINATED_PLANE, RESULT_PLANE, FIRST_FLUENT_PLANE = 1, 2, 3
ACTION_ROW = 0
REWARD_ROW, FIRST_FLUENT_ROW = 0, 1

# The columns of a layout's table. A fluent's planes or row end where the next one's start.
_PLANE, _ROW, _LABELS = range(3)
_VALID = -1


class Layout:
    """A boolean has one plane, and an enum one for each value. A number has a row of reals."""

    def __init__(self, fluents: Sequence[Fluent], as_numbers: Collection[int] = ()) -> None:
        """`as_numbers` lists labelled fluents that are to be held as numbers all the same."""
        self._fluents = fluents
        labels = [len(fluent.labels or ()) for fluent in fluents]
        planes = [
            0 if index in as_numbers else 1 if fluent.is_boolean else labels[index]
            for index, fluent in enumerate(fluents)
        ]
        self._table = np.column_stack(
            [
                FIRST_FLUENT_PLANE + offsets(planes),
                FIRST_FLUENT_ROW + offsets([not count for count in planes]),
                [*labels, 0],
            ]
        )
        self.plane_count: int = self._table.item(-1, _PLANE)
        self.row_count: int = self._table.item(-1, _ROW)
        is_small = all(0 < count <= np.iinfo(np.int8).max for count in labels)
        self.dtype = np.dtype(np.int8 if is_small else np.int32)
        """The smallest type that holds any state."""

    def planes_of(self, fluent: int) -> range:
        return range(*self._table[fluent : fluent + 2, _PLANE])

    def row_of(self, fluent: int) -> int:
        return self._table.item(fluent, _ROW)

    def load(self, states: States, planes: int = 0, integers: int = 0, reals: int = 0) -> Memory:
        """Memory with one active lane for each state, and with so many rows to spare.

        The states may stop short of the last fluents, which are then not set.
        """
        lanes = len(states)
        memory = Memory(
            np.zeros((self.plane_count + planes, -(-lanes // WORD)), np.uint64),
            np.empty((ACTION_ROW + 1 + integers, lanes), np.int32),
            np.empty((self.row_count + reals, lanes)),
        )
        columns = np.ascontiguousarray(states.T)
        if (invalid := _load(columns, self._table, memory.planes, memory.reals)) != _VALID:
            fluent = self._fluents[invalid]
            most = len(fluent.labels or ()) - 1
            raise InputError(f"In a state, {fluent.name} must be from 0 to {most}.")
        return memory

    def unload(self, memory: Memory, dtype: np.dtype | type) -> States:
        """[lanes, fluents]. Each column is contiguous."""
        columns = np.zeros((len(self._fluents), memory.reals.shape[1]), dtype)
        _unload(memory.planes, memory.reals, self._table, columns)
        return columns.T

    def unload_one(self, memory: Memory) -> Ints:
        """The fluents of a memory with one lane, as int64."""
        values = np.zeros(len(self._fluents), np.int64)
        _unload(memory.planes, memory.reals, self._table, values[:, None])
        return values


def _word_at(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    """A pointer to 64 entries of a contiguous array, as one vector."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), WORD)
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WORD), None)
    first = builder.insert_element(empty, value, ir.Constant(ir.IntType(32), 0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(ir.IntType(32), WORD), None)
    )


# As loops, these two take ten times as long: LLVM does not find the processor's mask instructions.
@intrinsic
def _where_equal(_: Any, array: Any, start: Any, value: Any) -> Any:
    """One bit for each of 64 entries."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_word_at(context, builder, array, *args[:2]), align=1)
        equal = builder.icmp_unsigned("==", vector, _repeated(builder, args[2]))
        return builder.bitcast(equal, ir.IntType(WORD))

    return types.uint64(array, types.int64, array.dtype), build


@intrinsic
def _set_where(_: Any, array: Any, start: Any, word: Any, value: Any) -> Any:
    """Set those of 64 entries whose bit is set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _word_at(context, builder, array, *args[:2])
        chosen = builder.bitcast(args[2], ir.VectorType(ir.IntType(1), WORD))
        vector = builder.select(chosen, _repeated(builder, args[3]), builder.load(place, align=1))
        builder.store(vector, place, align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.uint64, array.dtype), build


@kernel
def _load(columns: Ints, table: Ints, planes: Ints, reals: Floats) -> int:
    """Returns a fluent that has a value outside its labels, if there is one."""
    lanes = columns.shape[1]
    whole_words = np.uint64(lanes // WORD)
    for word in range(planes.shape[1]):
        planes[ACTIVE_PLANE, word] = ~np.uint64(0) >> np.uint64(max(0, (word + 1) * WORD - lanes))
    for fluent in range(len(columns)):
        first, stop = table[fluent, _PLANE], table[fluent + 1, _PLANE]
        labels = table[fluent, _LABELS]
        least, most = columns.dtype.type(0), columns.dtype.type(0)
        for lane in range(np.uint64(lanes)):
            least = min(least, columns[np.uint64(fluent), lane])
            most = max(most, columns[np.uint64(fluent), lane])
        if labels and (least < 0 or most >= labels):
            return fluent
        for lane in range(lanes if first == stop else 0):
            reals[table[fluent, _ROW], lane] = columns[fluent, lane]
        for plane in range(np.uint64(first), np.uint64(stop)):
            # Counted from the end, a boolean's only plane is that of its second label.
            label = labels - (stop - np.int64(plane))
            for word in range(whole_words):
                start = fluent * lanes + np.int64(word) * WORD
                planes[plane, word] = _where_equal(columns, start, label)
            for lane in range(lanes - lanes % WORD, lanes):
                is_set = np.uint64(columns[fluent, lane] == label)
                planes[plane, whole_words] |= is_set << np.uint64(lane % WORD)
    return _VALID


@kernel
def _unload(planes: Ints, reals: Floats, table: Ints, columns: Ints) -> None:
    lanes = columns.shape[1]
    whole_words = np.uint64(lanes // WORD)
    for fluent in range(len(columns)):
        first, stop = table[fluent, _PLANE], table[fluent + 1, _PLANE]
        for lane in range(lanes if first == stop else 0):
            columns[fluent, lane] = reals[table[fluent, _ROW], lane]
        for plane in range(np.uint64(first), np.uint64(stop)):
            label = table[fluent, _LABELS] - (stop - np.int64(plane))
            for word in range(whole_words):
                start = fluent * lanes + np.int64(word) * WORD
                _set_where(columns, start, planes[plane, word], label)
            for lane in range(lanes - lanes % WORD, lanes):
                if planes[plane, whole_words] >> np.uint64(lane % WORD) & np.uint64(1):
                    columns[fluent, lane] = label
