"""For programs with one action per lane: what the actions alone settle is worked out ahead."""

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.assembly import Assembler, Program, Terms, pack_bits

_LOGIC = {
    m.AND: np.bitwise_and,
    m.OR: np.bitwise_or,
    m.XOR: np.bitwise_xor,
    m.AND_NOT: lambda first, second: first & ~second,
    m.NOT: np.invert,
}


class ActionAssembler(Assembler):
    """The planes that describe the actions are numbered from `first_plane`."""

    def __init__(self, first_plane: int) -> None:
        self._first_plane = first_plane
        self._planes: list[Ints] = []
        self._known: dict[int, Ints] = {}
        self._folded: dict[tuple[int, tuple[int, ...]], int] = {}
        super().__init__()

    def indicator(self, matches: Bools) -> int:
        return self._plane(pack_bits(matches))

    def add(
        self,
        code: int,
        inputs: tuple[int, ...] = (),
        immediates: tuple[int, ...] = (),
        terms: Terms | None = None,
        constant: float = 0.0,
    ) -> int:
        if code not in _LOGIC or not all(each in self._known for each in inputs):
            return super().add(code, inputs, immediates, terms, constant)
        if (code, inputs) not in self._folded:
            words = _LOGIC[code](*(self._known[each] for each in inputs))  # type: ignore[operator]
            self._folded[code, inputs] = self._plane(words)
        return self._folded[code, inputs]

    def with_planes(self) -> tuple[Program, Ints]:
        """The program, and [planes, words] of those that it reads, and one to give the width."""
        program = self.program()
        code = program.code
        reads = (code[:, 0] == m.LOAD_PLANE) & (code[:, 2] >= self._first_plane)
        used, numbers = np.unique(code[reads, 2] - self._first_plane, return_inverse=True)
        code[reads, 2] = self._first_plane + numbers
        return program, np.array([self._planes[each] for each in (*used, 0)])

    def _plane(self, words: Ints) -> int:
        bit = super().add(m.LOAD_PLANE, (), (self._first_plane + len(self._planes),))
        self._planes.append(words)
        self._known[bit] = words
        return bit
