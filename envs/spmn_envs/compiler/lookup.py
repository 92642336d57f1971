"""Machine operations that read a truth table at an index held in an integer row."""

import numpy as np

from spmn_common.arrays import Bools
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.assembly import Assembler

_MOST_ENTRIES_AS_LOGIC = 8192


def look_up(asm: Assembler, row: int, table: Bools) -> int:
    """The bit `table[integers[row]]`. A small table becomes logic on the index's digits."""
    if len(table) > _MOST_ENTRIES_AS_LOGIC:
        return asm.add(m.GATHER, (), (row, asm.embed(table)))

    def decide(entries: bytes, digits: int) -> int:
        if b"\0" not in entries or b"\1" not in entries:
            return entries[0]
        half = 1 << digits - 1
        low = decide(entries[:half], digits - 1)
        if len(entries) <= half:
            return low
        digit = asm.add(m.LOAD_DIGIT, (), (row, digits - 1))
        return asm.choose(digit, decide(entries[half:], digits - 1), low)

    return decide(np.asarray(table, bool).tobytes(), (len(table) - 1).bit_length())
