"""The nodes of a learned graph as RDDL expressions."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.export.actions import Actions
from spmn_envs.export.spelling import Spelt, Vocabulary, joined

_BOOL = Spelt("", (), None, "bool", 0)
_INT = _BOOL._replace(range="int")
_CHANCE_DIGITS, _AMOUNT_DIGITS = 7, 13
_LONGEST_CHAIN = 8
"""A longer list of alternatives is halved, to keep the nesting shallow."""
_WIDTH = 90


class Intermediate(NamedTuple):
    name: str
    range: str
    expression: str


class Printer:
    """A draw that several expressions read, and any node with a name, is an intermediate fluent."""

    def __init__(
        self, dynamics: Dynamics, state: Sequence[Spelt], actions: Actions, vocabulary: Vocabulary
    ) -> None:
        self._graph = graph = dynamics.graph
        self._state = state
        self._actions = actions
        self._vocabulary = vocabulary
        self._names = dict(dynamics.names)
        self.intermediates: dict[int, Intermediate] = {}
        nodes = graph.beneath([*dynamics.next_values, dynamics.reward])
        uses = Counter([*dynamics.next_values, *(arg for n in nodes for arg in graph[n].args)])
        self._tables: dict[int, list[tuple[float, ...]]] = {}
        """For each categorical draw, what its readers make of each entry."""
        for node in nodes:
            kind, args, detail = graph[node]
            if kind == "table":
                self._tables.setdefault(args[0], []).extend([detail] * uses[node])
            if kind == "draw" and uses[node] > 1:
                self._names.setdefault(node, "draw")
            if kind == "apply" and "action" in (graph[arg].kind for arg in args):
                action = int(sum(graph.value(arg) or 0 for arg in args))
                if detail == "==" and " " in actions.is_taken(action).replace(", ", ""):
                    self._names[node] = f"doing {actions.names[action]}"
        self.is_inline = False
        """Preconditions cannot read intermediate fluents."""

    def print(self, node: int, like: Spelt | None = None) -> str:
        """Constants are written as values of `like`, or else as numbers."""
        kind = self._graph[node].kind
        if self.is_inline or node not in self._names or kind in ("const", "state"):
            return self._written_out(node, like)
        if node not in self.intermediates:
            name = self._vocabulary.fresh(self._names[node])
            own = "int" if kind == "sum" or self._graph[node].detail == "round" else "bool"
            self.intermediates[node] = Intermediate(name, own, self._written_out(node, None))
        return self.intermediates[node].name

    def truth(self, node: int) -> str:
        return self.print(node, _BOOL)

    def _written_out(self, node: int, like: Spelt | None) -> str:
        kind, args, detail = self._graph[node]
        match kind:
            case "const":
                return like.value(detail) if like else _number(detail, _AMOUNT_DIGITS)
            case "state":
                return str(self._state[detail])
            case "not":
                return f"~{self._operand(args[0])}"
            case "and" | "or":
                return joined("^" if kind == "and" else "|", [*map(self._operand, args)])
            case "sum":
                terms = [self._operand(arg, None) for arg in args]
                return joined("+", terms, " " if sum(map(len, terms)) < _WIDTH else "\n")
            case "if":
                return self._choice(node, lambda leaf: self.print(leaf, like))
            case "draw":
                return self._choice(args[0], self._bernoulli)
            case "table":
                return self._table(args[0], detail, like or _INT)
            case "apply" if detail == "*":
                return " * ".join(self._operand(arg, None) for arg in args)
            case "apply" if detail in ("min", "max", "round"):
                return f"{detail}[{_indented(', '.join(map(self.print, args)), 2)}]"
        return self._comparison(detail, *args)

    def _choice(self, node: int, leaf: Callable[[int], str]) -> str:
        kind, args, _ = self._graph[node]
        if kind != "if":
            return leaf(node)
        test, then, otherwise = args
        if self._graph[test].kind == "not":
            test, then, otherwise = self._graph[test].args[0], otherwise, then
        tests = [test]
        while self._graph[then].kind == "if" and self._graph[then].args[2] == otherwise:
            test, then, _ = self._graph[then].args
            tests.append(test)
        condition = joined("^", [*map(self._operand, tests)]) if tests[1:] else self.truth(test)
        return _if(condition, self._choice(then, leaf), self._choice(otherwise, leaf))

    def _bernoulli(self, chance: int) -> str:
        known = self._graph.value(chance)
        if known is None or known in (0, 1):
            return self.truth(chance)
        return f"Bernoulli({_number(known, _CHANCE_DIGITS)})"

    def _operand(self, node: int, like: Spelt | None = _BOOL) -> str:
        text = self.print(node, like)
        is_plain = " " not in text.replace(", ", "") and not text.startswith(("-", "~"))
        is_negation = text.startswith("~") and self._graph[node].kind == "not" and like
        return text if is_plain or is_negation else f"({_indented(text, 1)})"

    def _comparison(self, operator: str, left: int, right: int) -> str:
        is_flipped = self._graph[left].kind == "const"
        subject, bound = (right, left) if is_flipped else (left, right)
        kind, _, index = self._graph[subject]
        value = self._graph[bound].detail
        if kind == "action" or (kind == "state" and self._state[index].labels):
            count = len(
                self._actions.names if kind == "action" else self._state[index].labels or ()
            )
            codes = (
                [int(value)]
                if operator == "=="
                else range(int(value) + 1, count)
                if is_flipped
                else range(int(value))
            )
            if kind == "action":
                return joined("|", [self._actions.is_taken(code) for code in codes])
            return joined(
                "|", [f"{self._state[index]} == {self._state[index].value(c)}" for c in codes]
            )
        operator = ">" if is_flipped and operator == "<" else operator
        return f"{self._operand(subject, None)} {operator} {int(value)}"

    def _table(self, draw: int, values: tuple[float, ...], like: Spelt) -> str:
        readers = self._tables[draw]
        if len(readers) == 1:
            return self._categorical(draw, [like.value(each) for each in values])
        _, first, outcome = np.unique(readers, True, True, axis=1)
        if draw not in self.intermediates:
            name = self._vocabulary.fresh(self._names.get(draw, "outcome"))
            drawn = self._categorical(draw, [*map(str, outcome.ravel())])
            self.intermediates[draw] = Intermediate(name, "int", drawn)
        return _by_number(self.intermediates[draw].name, 0, [like.value(values[n]) for n in first])

    def _categorical(self, draw: int, values: list[str]) -> str:
        _, (which,), table = self._graph[draw]

        def distribution(leaf: int) -> str:
            entries = slice(*table.first[int(self._graph[leaf].detail) :][:2])
            return _drawn(values[entries], table.chances[entries])

        return self._choice(which, distribution)


def _drawn(values: Sequence[str], chances: Sequence[float]) -> str:
    """Each Bernoulli's chance is that of its branch, given that it is reached."""
    if len(set(values)) == 1:
        return values[0]
    cut = 1 if len(values) <= _LONGEST_CHAIN else len(values) // 2
    test = f"Bernoulli({_number(sum(chances[:cut]) / sum(chances), _CHANCE_DIGITS)})"
    return _if(test, _drawn(values[:cut], chances[:cut]), _drawn(values[cut:], chances[cut:]))


def _by_number(name: str, first: int, values: Sequence[str]) -> str:
    if len(set(values)) == 1:
        return values[0]
    cut = len(values) // 2
    lower = _by_number(name, first, values[:cut])
    upper = _by_number(name, first + cut, values[cut:])
    return _if(f"{name} < {first + cut}", lower, upper)


def by_object(variable: str, branches: Sequence[tuple[str, str]]) -> str:
    """pyRDDLGym has no `switch` on a variable."""
    if len(branches) == 1:
        return branches[0][1]
    cut = 1 if len(branches) <= 3 * _LONGEST_CHAIN else len(branches) // 2
    test = joined("|", [f"{variable} == @{name}" for name, _ in branches[:cut]])
    return _if(test, by_object(variable, branches[:cut]), by_object(variable, branches[cut:]))


def _if(test: str, then: str, otherwise: str) -> str:
    then = f"({_indented(then, 1)})" if then.startswith("if ") else then
    line = f"if ({test}) then {then} else {otherwise}"
    if "\n" not in line and len(line) <= _WIDTH:
        return line
    is_short = "\n" not in then and len(test) + len(then) < _WIDTH
    then = f" {then}" if is_short else _indented(f"\n{then}", 2)
    return f"if ({test}) then{then}\nelse {otherwise}"


def _indented(text: str, spaces: int) -> str:
    """All but its first line."""
    return text.replace("\n", "\n" + " " * spaces)


def _number(value: float, digits: int) -> str:
    """RDDL has no exponents."""
    return np.format_float_positional(value, digits, fractional=False, trim="0")
