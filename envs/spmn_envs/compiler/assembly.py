"""Machine operations, shared and simplified as they are added, then laid out as a program."""

import functools
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_envs.compiler import machine as m

Terms = tuple[tuple[int, float], ...]
"""Pairs of a bit and a number."""

# fmt: off
_GIVES_BIT = {
    m.AND, m.OR, m.AND_NOT, m.NOT, m.XOR, m.CHOOSE, m.FILL, m.LOAD_PLANE, m.LOAD_DIGIT, m.DRAW,
    m.COMPARE, m.GATHER,
}
# fmt: on
_registers = threading.local()


class Operation(NamedTuple):
    code: int
    inputs: tuple[int, ...] = ()
    """Earlier operations, which become the leading fields of the instruction."""
    immediates: tuple[int, ...] = ()
    """The remaining fields."""
    terms: Terms | None = None
    constant: float = 0.0


class Memory(NamedTuple):
    """What a program reads and writes, with one row per variable and one column per lane."""

    planes: Ints
    """64 lanes to a word."""
    integers: Ints
    reals: Floats


def pack_bits(flags: np.ndarray) -> Ints:
    """Pack the last axis into words, 64 lanes to each."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // m.WORD) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack_bits(words: Ints, lanes: int) -> np.ndarray:
    """The inverse of `pack_bits`."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=lanes, bitorder="little").view(bool)


@dataclass(frozen=True)
class Program:
    """Instructions for the machine. It is a few small arrays, so it pickles cheaply."""

    code: Ints
    terms: Ints
    numbers: Floats
    bit_registers: int
    real_registers: int
    faults: tuple[str, ...]

    def run(self, memory: Memory, first_word: int = 0, key: int = 0, step: int = 0) -> None:
        bits, floats = getattr(_registers, "held", _NO_REGISTERS)
        if len(bits) < self.bit_registers or len(floats) < self.real_registers:
            bits = np.zeros((max(len(bits), self.bit_registers), m.BLOCK_WORDS), np.uint64)
            floats = np.zeros((max(len(floats), self.real_registers), m.BLOCK_LANES))
            _registers.held = bits, floats
        planes, integers, reals = memory
        lanes = reals.shape[1]
        # fmt: off
        fault = m.run(
            self.code, self.terms, self.numbers, bits, floats, planes, integers, reals,
            None if lanes == 1 else lanes, first_word, key, step,
        )
        # fmt: on
        if fault >= 0:
            raise InputError(self.faults[fault])


_NO_REGISTERS = np.zeros((0, m.BLOCK_WORDS), np.uint64), np.zeros((0, m.BLOCK_LANES))


class Assembler:
    """Collects operations, referred to by index. Only those that reach an effect are kept."""

    ZERO, ONE = 0, 1

    def __init__(self) -> None:
        self._operations: list[Operation] = []
        self._index: dict[Operation, int] = {}
        self._checks: list[tuple[int, str]] = []
        self._stores: list[tuple[int, Operation]] = []
        self._tables: list[Ints] = []
        self._numbers: list[float] = []
        self.add(m.FILL, (), (0,))
        self.add(m.FILL, (), (1,))

    def add(
        self,
        code: int,
        inputs: tuple[int, ...] = (),
        immediates: tuple[int, ...] = (),
        terms: Terms | None = None,
        constant: float = 0.0,
    ) -> int:
        operation = Operation(code, inputs, immediates, terms, constant)
        index = self._index.setdefault(operation, len(self._operations))
        if index == len(self._operations):
            self._operations.append(operation)
        return index

    def store(self, code: int, row: int, value: int) -> None:
        self._stores.append((row, Operation(code, (value,))))

    def consult(self, code: int, real: int, numbers: Sequence[float]) -> int:
        """LOOK_UP or SEARCH, in numbers that are kept with the program."""
        self._numbers += numbers
        return self.add(code, (real,), (len(self._numbers) - len(numbers), len(numbers)))

    def embed(self, table: np.ndarray) -> int:
        """Keep a truth table with the program, and return where it starts."""
        self._tables.append(pack_bits(table).view(np.uint32))
        return sum(map(len, self._tables[:-1]))

    def check(self, broken: int, message: str) -> None:
        if broken != self.ZERO:
            self._checks.append((broken, message))

    def _negated(self, bit: int) -> int | None:
        operation = self._operations[bit]
        return operation.inputs[0] if operation.code == m.NOT else None

    def not_(self, bit: int) -> int:
        if bit <= self.ONE:
            return self.ONE - bit
        plain = self._negated(bit)
        return self.add(m.NOT, (bit,)) if plain is None else plain

    def and_(self, a: int, b: int) -> int:
        a, b = min(a, b), max(a, b)
        if a <= self.ONE or a == b:
            return b if a else self.ZERO
        not_a, not_b = self._negated(a), self._negated(b)
        if not_b == a:
            return self.ZERO
        if not_a is not None and not_b is not None:
            return self.not_(self.or_(not_a, not_b))
        if not_a is not None:
            return self.add(m.AND_NOT, (b, not_a))
        return self.add(m.AND, (a, b)) if not_b is None else self.add(m.AND_NOT, (a, not_b))

    def or_(self, a: int, b: int) -> int:
        a, b = min(a, b), max(a, b)
        if a <= self.ONE or a == b:
            return a if a else b
        if self._negated(a) is not None or self._negated(b) is not None:
            return self.not_(self.and_(self.not_(a), self.not_(b)))
        return self.add(m.OR, (a, b))

    def xor(self, a: int, b: int) -> int:
        return self.ZERO if a == b else self.add(m.XOR, (min(a, b), max(a, b)))

    def any_of(self, bits: Iterable[int]) -> int:
        return functools.reduce(self.or_, bits, self.ZERO)

    def choose(self, condition: int, then: int, otherwise: int) -> int:
        if condition <= self.ONE or then == otherwise:
            return then if condition else otherwise
        plain = self._negated(condition)
        if plain is not None:
            return self.choose(plain, otherwise, then)
        if then <= self.ONE:
            return (
                self.or_(condition, otherwise)
                if then
                else self.and_(self.not_(condition), otherwise)
            )
        if otherwise <= self.ONE:
            return self.or_(self.not_(condition), then) if otherwise else self.and_(condition, then)
        return self.add(m.CHOOSE, (condition, then, otherwise))

    def count(self, bits: Sequence[int]) -> list[int]:
        """The binary digits, lowest first, of how many of the bits are set."""
        digits, column = [], list(bits)
        while column:
            carries = []
            while len(column) > 1:
                a, b = column.pop(), column.pop()
                differ = self.xor(a, b)
                if column:
                    c = column.pop()
                    carries.append(self.choose(differ, c, a))
                    column.append(self.xor(differ, c))
                else:
                    carries.append(self.and_(a, b))
                    column.append(differ)
            digits.append(column[0])
            column = carries
        return digits

    def program(self) -> Program:
        """Order the operations and give them registers. Stores go last, to allow in-place steps."""
        effects = [(i, Operation(m.FAULT, (bit,))) for i, (bit, _) in enumerate(self._checks)]
        effects += self._stores
        order = self._schedule([read for _, effect in effects for read in _reads(effect)])
        lines = [(index, self._operations[index]) for index in order] + effects
        last_use = {read: line for line, (_, each) in enumerate(lines) for read in _reads(each)}

        register: dict[int, int] = {}
        free: dict[bool, list[int]] = {True: [], False: []}
        used = {True: 0, False: 0}
        code: list[list[int]] = []
        terms: list[tuple[int, float]] = []
        for line, (target, operation) in enumerate(lines):
            fields = [register[read] for read in operation.inputs]
            if operation.terms is not None:
                fields = [len(terms), len(terms) + len(operation.terms)]
                terms += [(register[bit], number) for bit, number in operation.terms]
            if operation.code == m.WEIGH:
                fields.append(len(terms))
                terms.append((0, operation.constant))
            if line < len(order):
                # The target never shares a register with an input: that would stop vectorisation.
                is_bit = operation.code in _GIVES_BIT
                if not free[is_bit]:
                    free[is_bit].append(used[is_bit])
                    used[is_bit] += 1
                register[target] = free[is_bit].pop()
                target = register[target]
            code.append([operation.code, target, *fields, *operation.immediates, 0, 0, 0][:5])
            for read in set(_reads(operation)):
                if last_use[read] == line:
                    free[self._operations[read].code in _GIVES_BIT].append(register[read])

        instructions = np.array(code, np.uint32).reshape(-1, 5)
        instructions[np.isin(instructions[:, 0], (m.GATHER, m.LOOK_UP, m.SEARCH)), 3] += len(terms)
        numbers = np.array([*(number for _, number in terms), *self._numbers], np.float64)
        for _, _, start, stop, _ in instructions[instructions[:, 0] == m.DRAW]:
            # A draw reads its chances as 64-bit binary fractions.
            numbers.view(np.uint64)[start:stop] = [int(p * 2.0**64) for p in numbers[start:stop]]
        return Program(
            code=instructions,
            terms=np.concatenate([np.array([bit for bit, _ in terms], np.uint32), *self._tables]),
            numbers=numbers,
            bit_registers=used[True],
            real_registers=used[False],
            faults=tuple(message for _, message in self._checks),
        )

    def _schedule(self, roots: list[int]) -> list[int]:
        """Depth first, so that few registers are live at a time and they stay in cache."""
        order: list[int] = []
        seen: set[int] = set()
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            index, ready = stack.pop()
            if ready:
                order.append(index)
            elif index not in seen:
                seen.add(index)
                stack.append((index, True))
                stack += [(read, False) for read in _reads(self._operations[index])]
        return order


def _reads(operation: Operation) -> Sequence[int]:
    return operation.inputs if operation.terms is None else [bit for bit, _ in operation.terms]
