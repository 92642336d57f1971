"""The mean of a random expression, as an expression of the state and the action."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from spmn_envs.compiler.graph import Graph

_DRAWS = ("draw", "categorical", "sample")


class MeanField:
    """Takes every two random operands to be independent. Where that is untrue, it is approximate.

    An operation that is not linear in its operands is applied to their means.
    """

    def __init__(self, graph: Graph, roots: Iterable[int]) -> None:
        self._graph = graph
        self._draws: dict[int, frozenset[int]] = {}
        """For each random node, the draws beneath it."""
        self._means: dict[int, int] = {}
        self.inexact: set[int] = set()
        """The nodes whose mean is approximate."""
        for node in graph.beneath(roots):
            kind, args, _ = graph[node]
            below = [self._draws[arg] for arg in args if arg in self._draws]
            if below or kind in _DRAWS:
                self._draws[node] = frozenset([node] * (kind in _DRAWS)).union(*below)
                self._means[node] = self._mean(node)
                if not (self.inexact.isdisjoint(args) and self._is_exact(node)):
                    self.inexact.add(node)

    def mean(self, node: int) -> int:
        return self._means.get(node, node)

    def exact_mean(self, node: int) -> int:
        """The node, with each of its terms replaced by its mean where that is exact.

        A reward that reads the next state then does not force the solver to list next states.
        """
        kind, args, detail = self._graph[node]
        if node not in self.inexact:
            return self.mean(node)
        if kind == "sum":
            return self._graph.total(map(self.exact_mean, args))
        if detail == "*" and sum(arg in self._draws for arg in args) == 1:
            return self._product(map(self.exact_mean, args))
        if kind == "if" and args[0] not in self._draws:
            return self._graph.choice(args[0], *map(self.exact_mean, args[1:]))
        return node

    def chance(self, root: int, label: int) -> int:
        """That a node takes this value."""
        graph = self._graph

        @functools.cache
        def of(node: int) -> int:
            kind, args, detail = graph[node]
            if kind == "if" and node in self._draws:
                return self._mixture(args[0], of(args[1]), of(args[2]))
            if kind == "table" and graph[args[0]].kind == "categorical":
                return self._over_entries(args[0], np.equal(detail, label))
            return graph.apply("==", self.mean(node), graph.constant(label))

        return of(root)

    def _mean(self, node: int) -> int:
        graph = self._graph
        kind, args, detail = graph[node]
        means = [self.mean(arg) for arg in args]
        match kind:
            case "draw":
                return means[0]
            case "not":
                return graph.complement(means[0])
            case "and":
                return self._all(args, self.mean, lambda arg: arg)
            case "or":
                fails = self._all(
                    args, lambda arg: graph.complement(self.mean(arg)), graph.negation
                )
                return graph.complement(fails)
            case "sum":
                return graph.total(means)
            case "if":
                return self._mixture(args[0], means[1], means[2])
            case "categorical":
                return self._over_entries(node, np.arange(len(detail.chances)))
            case "table" if graph[args[0]].kind == "categorical":
                return self._over_entries(args[0], np.array(detail))
            case "table":
                return graph.table(graph.apply("round", means[0]), detail)
            case "sample" if detail[0] == "binomial":
                return self._product(means)
            case "sample" if detail[0] == "negative binomial":
                odds = graph.apply("/", graph.complement(means[1]), means[1])
                return self._product([means[0], odds])
            case "sample":
                return graph.constant(0.5)
        if detail == "poisson":
            return means[0]
        if (label := self._compared_label(node)) is not None:
            return self.chance(*label)
        return graph.apply(detail, *means)

    def _is_exact(self, node: int) -> bool:
        kind, args, detail = self._graph[node]
        own = [self._draws.get(arg, frozenset()) for arg in args]
        if kind in ("draw", "not", "sum"):
            return True
        if kind == "if":
            return own[0].isdisjoint(own[1] | own[2])
        if kind in ("and", "or") or detail == "*":
            return sum(map(len, own)) == len(self._draws[node])
        if kind == "table":
            return self._graph[args[0]].kind == "categorical"
        return kind == "categorical" and not own[0]

    def _compared_label(self, node: int) -> tuple[int, int] | None:
        """For `choice == constant`, the choice and the constant."""
        _, args, detail = self._graph[node]
        for choice, other in (args, args[::-1]) if detail == "==" else ():
            known = self._graph.value(other)
            if known is not None and known % 1 == 0 and self._graph[choice].kind == "if":
                return choice, int(known)
        return None

    def _all(
        self, args: Iterable[int], chance: Callable[[int], int], truth: Callable[[int], int]
    ) -> int:
        """The chance that all operands hold. Logic joins the certain ones, cheaply."""
        certain = self._graph.all_of(truth(arg) for arg in args if arg not in self._draws)
        product = self._product(chance(arg) for arg in args if arg in self._draws)
        return self._graph.choice(certain, product, Graph.FALSE)

    def _mixture(self, condition: int, then: int, otherwise: int) -> int:
        graph = self._graph
        if condition not in self._draws or then == otherwise:
            return graph.choice(condition, then, otherwise)
        chance = self.mean(condition)
        parts = [(chance, then), (graph.complement(chance), otherwise)]
        return graph.total(map(self._product, parts))

    def _over_entries(self, draw: int, values: np.ndarray) -> int:
        """The mean of a number that is given for each entry of a categorical draw."""
        _, (which,), table = self._graph[draw]
        return self._graph.table(
            self.mean(which), np.add.reduceat(values * np.array(table.chances), table.first[:-1])
        )

    def _product(self, nodes: Iterable[int]) -> int:
        return functools.reduce(functools.partial(self._graph.apply, "*"), nodes)
