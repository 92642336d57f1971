"""RDDL's distributions as graph nodes. Whatever has few outcomes becomes Bernoulli draws."""

import math
from collections.abc import Sequence

from spmn_envs.compiler.dynamics import Fault
from spmn_envs.compiler.graph import Graph

_MOST_UNROLLED_TRIALS = 16
_SUM_TOLERANCE = 1e-5


class Distributions:
    """Builds draws for one fluent. `guard` is the condition under which a draw is reached."""

    def __init__(self, graph: Graph, faults: list[Fault], fluent: str) -> None:
        self._graph = graph
        self._faults = faults
        self._fluent = fluent

    def probability(self, chance: int, guard: int) -> int:
        """`chance` itself, with a check that it lies in [0, 1]."""
        self._require(self._within(chance, 0, 1), guard, "a probability outside [0, 1]")
        return chance

    def bernoulli(self, chance: int, guard: int) -> int:
        # Zero chance where the draw is not reached spares the exact solver its outcomes.
        return self._graph.draw(self._graph.choice(guard, chance, Graph.FALSE))

    def discrete(self, weights: Sequence[int], normalised: bool, guard: int) -> int:
        """Draw an index, by asking of each in turn whether it is the one."""
        graph = self._graph
        remaining = list(weights)
        for index in reversed(range(len(weights) - 1)):
            remaining[index] = graph.total([weights[index], remaining[index + 1]])
        for weight in weights:
            self._require(
                self._within(weight, 0, None), guard, "a negative or infinite probability"
            )
        if normalised:
            whole = self._within(remaining[0], 1 - _SUM_TOLERANCE, 1 + _SUM_TOLERANCE)
            self._require(whole, guard, "probabilities that do not sum to 1")
        else:
            self._require(graph.apply("<", Graph.FALSE, remaining[0]), guard, "only zero weights")

        draws = []
        for weight, rest in zip(weights[:-1], remaining, strict=False):
            possible = graph.apply("<", Graph.FALSE, weight)
            share = graph.choice(possible, graph.apply("/", weight, rest), Graph.FALSE)
            draws.append(self.bernoulli(share, guard))
            guard = graph.all_of([guard, graph.negation(draws[-1])])
        outcome = graph.constant(len(draws))
        for index in reversed(range(len(draws))):
            outcome = graph.choice(draws[index], graph.constant(index), outcome)
        return outcome

    def binomial(self, trials: int, chance: int, guard: int) -> int:
        self.probability(chance, guard)
        self._require(self._within(trials, 0, None), guard, "a negative number of trials")
        known = self._graph.value(trials)
        if known is not None and known <= _MOST_UNROLLED_TRIALS:
            return self._graph.total(self.bernoulli(chance, guard) for _ in range(int(known)))
        return self._graph.sample("binomial", trials, chance)

    def negative_binomial(self, successes: int, chance: int, guard: int) -> int:
        self.probability(chance, guard)
        for parameter in (successes, chance):
            positive = self._graph.apply("<", Graph.FALSE, parameter)
            self._require(positive, guard, "a parameter that is not positive")
        return self._graph.sample("negative binomial", successes, chance)

    def geometric(self, chance: int, guard: int) -> int:
        return self._graph.total([Graph.TRUE, self.negative_binomial(Graph.TRUE, chance, guard)])

    def poisson(self, rate: int, guard: int) -> int:
        self._require(self._within(rate, 0, None), guard, "a negative or infinite Poisson rate")
        return self._graph.apply("poisson", rate, self._graph.sample("uniform"))

    def _within(self, node: int, low: float, high: float | None) -> int:
        graph = self._graph
        outside = [graph.apply("<", node, graph.constant(low))]
        if high is None:
            is_number = graph.apply("<", node, graph.constant(math.inf))
        else:
            outside.append(graph.apply("<", graph.constant(high), node))
            is_number = graph.apply("==", node, node)
        return graph.all_of([is_number, graph.negation(graph.any_of(outside))])

    def _require(self, condition: int, guard: int, complaint: str) -> None:
        broken = self._graph.all_of([guard, self._graph.negation(condition)])
        if broken != Graph.FALSE:
            self._faults.append(Fault(broken, f"{self._fluent} is drawn with {complaint}"))
