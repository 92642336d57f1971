"""The ground expression graph: constants folded, and equal subexpressions stored once."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from spmn_envs.compiler import machine

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "<": operator.lt,
    "==": operator.eq,
    "/": lambda x, y: x / y if y else x * math.inf,
}


@functools.lru_cache(maxsize=1 << 16)
def evaluate(function: str, x: float, y: float = 0.0) -> float:
    """Apply an operator or one of the machine's functions to numbers."""
    if function in _OPERATORS:
        return float(_OPERATORS[function](x, y))
    return machine.call(machine.FUNCTIONS.index(function), x, y)


class Node(NamedTuple):
    """One operation. Truth values are 0 and 1, and an object is its index in its type."""

    kind: str
    """const, state, action, not, and, or, if, sum, apply, table, draw, categorical or sample."""
    args: tuple[int, ...] = ()
    detail: Any = None
    """The constant, the fluent's index, the function's name, the table or the random site."""


class Categorical(NamedTuple):
    """Distributions laid end to end. A draw from one gives the number of an entry."""

    first: tuple[int, ...]
    """Where each distribution starts, then the number of entries."""
    chances: tuple[float, ...]
    site: int


class Graph:
    """Nodes in topological order, referred to by index."""

    FALSE, TRUE = 0, 1

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._index: dict[Node, int] = {}
        self._constants: dict[float, int] = {}
        self._leaves: dict[int, int] = {}
        self._sites = 0
        self.constant(0)
        self.constant(1)

    def __getitem__(self, node: int) -> Node:
        return self.nodes[node]

    def add(self, kind: str, args: tuple[int, ...] = (), detail: Any = None) -> int:
        node = Node(kind, args, detail)
        index = self._index.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def constant(self, value: float) -> int:
        if value not in self._constants:
            self._constants[value] = self.add("const", detail=float(value))
        return self._constants[value]

    def value(self, node: int) -> float | None:
        """The node's value if it is a constant."""
        return self.nodes[node].detail if self.nodes[node].kind == "const" else None

    def negation(self, node: int) -> int:
        kind, args, detail = self.nodes[node]
        if kind == "const":
            return self.FALSE if detail else self.TRUE
        return args[0] if kind == "not" else self.add("not", (node,))

    def all_of(self, nodes: Iterable[int]) -> int:
        return self._connect("and", nodes, neutral=self.TRUE, absorbing=self.FALSE)

    def any_of(self, nodes: Iterable[int]) -> int:
        return self._connect("or", nodes, neutral=self.FALSE, absorbing=self.TRUE)

    def _connect(self, kind: str, nodes: Iterable[int], neutral: int, absorbing: int) -> int:
        operands = set()
        for node in nodes:
            if node == absorbing:
                return absorbing
            if node != neutral:
                operands.add(node)
        if len(operands) > 1:
            return self.add(kind, tuple(sorted(operands)))
        return operands.pop() if operands else neutral

    def choice(self, condition: int, then: int, otherwise: int) -> int:
        if condition == self.TRUE or then == otherwise:
            return then
        if condition == self.FALSE:
            return otherwise
        node = self.add("if", (condition, then, otherwise))
        if self.constant_leaves(then) and self.constant_leaves(otherwise):
            self._leaves[node] = self.constant_leaves(then) + self.constant_leaves(otherwise)
        return node

    def constant_leaves(self, node: int) -> int:
        """How many leaves it has, if it is a tree of choices among constants. Otherwise 0."""
        return 1 if self.nodes[node].kind == "const" else self._leaves.get(node, 0)

    def table(self, index: int, values: Iterable[float]) -> int:
        """The entry of `values` that a node picks."""
        entries, known = tuple(map(float, values)), self.value(index)
        if known is not None or len(set(entries)) == 1:
            return self.constant(entries[int(known or 0)])
        return self.add("table", (index,), entries)

    def total(self, nodes: Iterable[int]) -> int:
        operands, constant = [], 0.0
        for node in nodes:
            value = self.value(node)
            if value is None:
                operands.append(node)
            else:
                constant += value
        if constant or not operands:
            operands.append(self.constant(constant))
        return self.add("sum", tuple(sorted(operands))) if len(operands) > 1 else operands[0]

    def apply(self, function: str, *args: int) -> int:
        values = [self.value(arg) for arg in args]
        if None not in values:
            return self.constant(evaluate(function, *values))
        if function == "*":
            if self.FALSE in args:
                return self.FALSE
            if self.TRUE in args:
                return args[0] if args[1] == self.TRUE else args[1]
        return self.add("apply", args, function)

    def minus(self, node: int) -> int:
        return self.apply("*", self.constant(-1), node)

    def complement(self, chance: int) -> int:
        return self.total([self.TRUE, self.minus(chance)])

    def draw(self, chance: int) -> int:
        """A Bernoulli draw of its own."""
        if chance in (self.FALSE, self.TRUE):
            return chance
        self._sites += 1
        return self.add("draw", (chance,), self._sites)

    def categorical(self, which: int, first: Iterable[int], chances: Iterable[float]) -> int:
        """A draw from the distribution that a node picks."""
        self._sites += 1
        return self.add("categorical", (which,), Categorical((*first,), (*chances,), self._sites))

    def sample(self, distribution: str, *args: int) -> int:
        """A draw from a distribution whose outcomes cannot be listed."""
        self._sites += 1
        return self.add("sample", args, (distribution, self._sites))

    def beneath(self, roots: Iterable[int]) -> list[int]:
        """The roots and everything that they depend on, in topological order."""
        seen = set(roots)
        stack = list(seen)
        while stack:
            for arg in self.nodes[stack.pop()].args:
                if arg not in seen:
                    seen.add(arg)
                    stack.append(arg)
        return sorted(seen)

    def reads(self, node: int, kind: str) -> bool:
        return any(self.nodes[each].kind == kind for each in self.beneath([node]))

    def conjuncts(self, node: int) -> Iterator[int]:
        if self.nodes[node].kind == "and":
            for arg in self.nodes[node].args:
                yield from self.conjuncts(arg)
        else:
            yield node
