"""Ground expressions to machine operations.

Most numbers in RDDL take few values: counts of neighbours, enums, a probability picked by
conditions. Such a number is held as *cases*, one bit per value, so that arithmetic on it happens
here, at compile time, and only logic is left for the machine. Other numbers use real registers.
"""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_envs.compiler import machine as m
from spmn_envs.compiler.assembly import Assembler, Terms
from spmn_envs.compiler.graph import Categorical, Graph, evaluate

Cases = dict[float, int]
"""The bit that is set for each value. Exactly one is set in every lane."""
Value = Cases | int
"""Cases, or the operation that gives a real register."""

_MOST_CASES = 48
_MOST_CASE_PAIRS = 512
_NAN = float("nan")
_SAMPLERS = {"binomial": m.BINOMIAL, "negative binomial": m.NEGATIVE_BINOMIAL}


class Lowering:
    """Lowers nodes of a graph on demand.

    `inputs` gives the values of the graph's state and action nodes. It may also take over draws.
    """

    def __init__(
        self, graph: Graph, assembler: Assembler, inputs: Mapping[str, Callable[[int], Value]]
    ) -> None:
        self._graph = graph
        self._asm = assembler
        self._inputs = inputs
        self._values: dict[int, Value | None] = {}
        self._reals: dict[int, int] = {}

    def boolean(self, bit: int) -> Cases:
        return self._without_impossible({0.0: self._asm.not_(bit), 1.0: bit})

    def bit(self, node: int) -> int:
        """Whether the node is non-zero."""
        return self._asm.not_(self.equals(node, 0.0))

    def equals(self, node: int, number: float) -> int:
        cases = self.cases(node)
        if cases is None:
            return self._asm.add(m.COMPARE, (self.real(node), self._constant(number)), (0,))
        return cases.get(number, Assembler.ZERO)

    def cases(self, node: int) -> Cases | None:
        value = self._value(node)
        return value if isinstance(value, dict) else None

    def real(self, node: int) -> int:
        """The node in a real register."""
        if node not in self._reals:
            weights: dict[float, list[int]] = defaultdict(list)
            reals: list[int] = []
            constant = self._collect(node, 1.0, weights, reals)
            if weights or constant or not reals:
                reals.append(
                    self._asm.add(m.WEIGH, terms=self._counted(weights), constant=constant)
                )
            self._reals[node] = functools.reduce(lambda *pair: self._asm.add(m.ADD, pair), reals)
        return self._reals[node]

    def table(self, values: Ints, indicator: Callable[[Bools], int]) -> Cases:
        """An entry of `values`, given the bit that tells whether it is among chosen entries."""
        low, high = int(values.min()), int(values.max())
        if (low, high) == (0, 1):
            return self.boolean(indicator(values == 1))
        present = (value for value in range(low, high + 1) if (values == value).any())
        return {float(value): indicator(values == value) for value in present}

    def _value(self, root: int) -> Value | None:
        """The node's value, or None if it needs a real register and has none yet."""
        # An explicit stack, because chains of conditions can be thousands of nodes deep.
        stack = [root]
        while root not in self._values:
            waiting = [arg for arg in self._operands(stack[-1]) if arg not in self._values]
            if waiting:
                stack += waiting
            elif (node := stack.pop()) not in self._values:
                self._values[node] = self._lower(node)
        return self._values[root]

    def _operands(self, node: int) -> Sequence[int]:
        """What must be lowered before the node."""
        return () if self._graph.constant_leaves(node) > _MOST_CASES else self._graph[node].args

    def _lower(self, node: int) -> Value | None:
        asm = self._asm
        kind, args, detail = self._graph[node]
        if kind in self._inputs:
            return self._inputs[kind](node)
        match kind:
            case "if" if not self._operands(node):
                return self._descend(node)
            case "table":
                cases = self.cases(args[0])
                if cases is None:
                    return asm.consult(m.LOOK_UP, self.real(args[0]), detail)
                return self._map(cases, lambda index: detail[int(index)])
            case "categorical":
                return self._categorical(args[0], detail)
            case "const":
                return {detail: Assembler.ONE}
            case "not":
                return self.boolean(asm.not_(self.bit(args[0])))
            case "and":
                return self.boolean(functools.reduce(asm.and_, map(self.bit, args)))
            case "or":
                return self.boolean(asm.any_of(map(self.bit, args)))
            case "draw":
                return self.boolean(self._draw(args[0], detail))
            case "sample":
                level = asm.add(m.UNIFORM, (), (0, 0, detail[1]))
                return (
                    asm.add(_SAMPLERS[detail[0]], (*map(self.real, args), level)) if args else level
                )
        operands = [cases for arg in args if (cases := self.cases(arg)) is not None]
        result = self._fold(kind, detail, args, operands) if len(operands) == len(args) else None
        if result is not None or kind == "sum":
            return result
        if kind == "if":
            return asm.add(
                m.CHOOSE_REAL, (self.bit(args[0]), self.real(args[1]), self.real(args[2]))
            )
        if detail == "*" and any(self._graph.value(arg) is not None for arg in args):
            return None
        pair = (self.real(args[0]), self.real(args[-1]))
        if detail in ("<", "=="):
            return self.boolean(asm.add(m.COMPARE, pair, (int(detail == "<"),)))
        if detail == "*":
            return asm.add(m.MULTIPLY, pair)
        return asm.add(m.CALL, pair, (m.FUNCTIONS.index(detail),))

    def _descend(self, root: int) -> Cases:
        """A large tree of constants. Going up from its leaves would take time for each value."""
        asm, reached, waiting = self._asm, {root: Assembler.ONE}, [-root]
        cases: Cases = {}
        while waiting:
            # Parents have higher numbers, so a node comes up once every way to it is known.
            node = -heapq.heappop(waiting)
            kind, args, detail = self._graph[node]
            if kind == "const":
                cases[detail] = reached[node]
                continue
            test = self.bit(args[0])
            for branch, side in ((args[1], test), (args[2], asm.not_(test))):
                if branch not in reached:
                    heapq.heappush(waiting, -branch)
                way = asm.and_(reached[node], side)
                reached[branch] = asm.or_(reached.get(branch, Assembler.ZERO), way)
        return self._without_impossible(cases)

    def _categorical(self, which: int, table: Categorical) -> int:
        """Distribution n covers the stretch from n to n + 1 of one line of cumulative chances."""
        asm, first = self._asm, np.array(table.first)
        line = np.cumsum(table.chances)
        line[first[1:] - 1] = np.arange(1, len(first))
        # Without the margin, a sum could round up to the start of the next distribution.
        level = asm.add(m.UNIFORM, (), (0, 0, table.site))
        level = asm.add(m.MULTIPLY, (level, self._constant(1 - len(first) * 2.0**-51)))
        return asm.consult(m.SEARCH, asm.add(m.ADD, (self.real(which), level)), line.tolist())

    def _fold(
        self, kind: str, function: str, args: Sequence[int], operands: list[Cases]
    ) -> Cases | None:
        """Do an operation on cases, unless the result would have too many."""
        if kind == "if":
            result = self._choose(self.bit(args[0]), operands[1], operands[2])
            return result if len(result) <= _MOST_CASES else None
        if kind == "apply" and len(args) == 1:
            return self._map(operands[0], functools.partial(evaluate, function))
        if function in ("<", "==") and args[0] == args[1]:
            return self._map(operands[0], lambda x: evaluate(function, x, x))
        if len(args) > _MOST_CASES:
            return None
        if function == "==":
            few, many = sorted(operands, key=len)
            # However many cases there are, a constant picks out one.
            if len(few) == 1 and len(many) > _MOST_CASE_PAIRS and math.isfinite(*few):
                return self.boolean(many.get(next(iter(few)), Assembler.ZERO))
        result = operands[0]
        for operand in operands[1:]:
            if len(result) * len(operand) > _MOST_CASE_PAIRS:
                return None
            result = self._pairwise("+" if kind == "sum" else function, result, operand)
            if len(result) > _MOST_CASES:
                return None
        return result

    def _pairwise(self, function: str, left: Cases, right: Cases) -> Cases:
        if len(left) < len(right):
            small = left
            parts = [self._map(right, functools.partial(evaluate, function, x)) for x in left]
        else:
            small = right
            parts = [self._map(left, lambda x, y=y: evaluate(function, x, y)) for y in right]  # type: ignore[misc]
        guards = list(small.values())
        if len(parts) == 1:
            return parts[0]
        if len(parts) == 2:
            return self._choose(guards[1], parts[1], parts[0])
        merged: dict[float, list[int]] = defaultdict(list)
        for guard, part in zip(guards, parts, strict=True):
            for value, bit in part.items():
                merged[value].append(self._asm.and_(guard, bit))
        return self._merge(merged)

    def _map(self, cases: Cases, function: Callable[[float], float]) -> Cases:
        merged: dict[float, list[int]] = defaultdict(list)
        for value, bit in cases.items():
            result = function(value)
            merged[result if result == result else _NAN].append(bit)
        return self._merge(merged)

    def _merge(self, groups: dict[float, list[int]]) -> Cases:
        if len(groups) == 1:
            return dict.fromkeys(groups, Assembler.ONE)
        if len(groups) == 2:
            # Deriving the larger group from the smaller leaves its cases unused, and so unbuilt.
            few, many = sorted(groups, key=lambda value: (len(groups[value]), -value))
            bit = self._asm.any_of(groups[few])
            return self._without_impossible({many: self._asm.not_(bit), few: bit})
        return self._without_impossible({v: self._asm.any_of(bits) for v, bits in groups.items()})

    def _choose(self, condition: int, then: Cases, otherwise: Cases) -> Cases:
        def case(value: float) -> int:
            bits = then.get(value, Assembler.ZERO), otherwise.get(value, Assembler.ZERO)
            return self._asm.choose(condition, *bits)

        values = then | otherwise
        if values.keys() == {0.0, 1.0}:
            return self.boolean(case(1.0))
        return self._without_impossible({value: case(value) for value in values})

    @staticmethod
    def _without_impossible(cases: Cases) -> Cases:
        return {value: bit for value, bit in cases.items() if bit != Assembler.ZERO}

    def _draw(self, chance: int, site: int) -> int:
        asm = self._asm
        cases = self.cases(chance)
        if cases is None:
            level = asm.add(m.UNIFORM, (), (0, 0, site))
            return asm.add(m.COMPARE, (level, self.real(chance)), (1,))
        certain = cases.get(1.0, Assembler.ZERO)
        terms = tuple((bit, value) for value, bit in cases.items() if 0 < value < 1)
        return asm.or_(certain, asm.add(m.DRAW, (), (site,), terms)) if terms else certain

    def _constant(self, number: float) -> int:
        return self._asm.add(m.WEIGH, terms=(), constant=number)

    def _collect(
        self, node: int, scale: float, weights: dict[float, list[int]], reals: list[int]
    ) -> float:
        """Write scale * node as weighted bits plus reals, and return the constant left over."""
        kind, args, detail = self._graph[node]
        if kind == "sum":
            return sum(self._collect(arg, scale, weights, reals) for arg in args)
        if kind == "apply" and detail == "*":
            for factor, other in (args, args[::-1]):
                known = self._graph.value(factor)
                if known is not None:
                    return self._collect(other, scale * known, weights, reals)
        value = self._value(node)
        if isinstance(value, int):
            scaled = (value, self._constant(scale))
            reals.append(value if scale == 1 else self._asm.add(m.MULTIPLY, scaled))
            return 0.0
        assert value is not None
        if len(value) == 1:
            return scale * next(iter(value))
        for number, bit in value.items():
            if number:
                weights[scale * number].append(bit)
        return 0.0

    def _counted(self, weights: dict[float, list[int]]) -> Terms:
        """Count bits of equal weight with logic, which is far cheaper than adding floats."""
        return tuple(
            (digit, math.ldexp(weight, position))
            for weight, bits in weights.items()
            for position, digit in enumerate(self._asm.count(bits))
        )
