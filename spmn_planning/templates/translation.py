"""A template, said in the compiler's graph."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from spmn_common.arrays import Ints, offsets
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.graph import Graph
from spmn_envs.variables import BOOLEAN, Fluent
from spmn_planning.circuit.arrays import NONE, SUM, Circuit
from spmn_planning.data.questions import Question
from spmn_planning.templates.actions import ActionPart
from spmn_planning.templates.template import Block, Template
from spmn_planning.templates.trends import Factor, Trend
from spmn_rollouts.trajectories import ENDED


class Translation:
    def __init__(self, template: Template, numbers: Sequence[Ints | None]) -> None:
        self._template = template
        self._scope = template.scope
        self._numbers = numbers
        self._graph = graph = Graph()
        self._state = [graph.add("state", detail=index) for index in range(len(numbers))]
        self._tallies = [
            graph.total(self._state[each] for each in own) for own in self._scope.tallies
        ]
        # Lists are read several times as fast as arrays, and large trees have many nodes.
        self._circuit = Circuit(*(each.tolist() for each in template.circuit))
        self._rows = template.rows_behind.tolist()
        self._test = functools.cache(self._new_test)
        self._given = [*self._state, graph.add("action", detail=0)]
        self._given += [*map(self._part, self._scope.parts)]
        self._trends = [*map(self._trend, self._scope.trends)]
        self._given += [*self._trends, *self._tallies]

    def dynamics(self, start: Ints) -> Dynamics:
        graph = self._graph
        scope = self._scope
        roots = self._template.roots
        ending_chance = self._tree(int(roots.goes_on), lambda leaf: self._chance(leaf, 0))
        ending = graph.draw(ending_chance)
        next_values: dict[int, int] = {}
        for block, root in zip(scope.blocks, roots.blocks.tolist(), strict=True):
            next_values |= dict(zip(block.members, self._block(block, root, ending), strict=True))
        values = [next_values[index] for index in range(len(scope.state))]
        fluents = [
            Fluent(variable.name, BOOLEAN if variable.labels == BOOLEAN else variable.labels, code)  # type: ignore[arg-type]
            if numbers is None
            else Fluent(variable.name, None, numbers.item(code))
            for variable, numbers, code in zip(
                scope.state, self._numbers, start.tolist(), strict=True
            )
        ]
        terminal = Graph.FALSE
        if ending != Graph.FALSE:
            terminal = graph.add("state", detail=len(fluents))
            fluents.append(Fluent(ENDED, BOOLEAN))
            values.append(ending)
        allowed = self._tree(int(roots.logged), self._logged_actions)
        names = dict.fromkeys(self._tallies, "tally") | dict.fromkeys(self._trends, "trend")
        names[ending] = "ending"
        return Dynamics(
            graph=graph,
            fluents=tuple(fluents),
            state_size=len(fluents),
            action_fluents=(Fluent(scope.action.name, tuple(range(len(scope.action.labels)))),),
            max_concurrent_actions=1,
            next_values=tuple(values),
            reward=graph.total(self._tree(root, self._amount) for root in roots.terms.tolist()),
            constraints=() if allowed == Graph.TRUE else (allowed,),
            terminal=terminal,
            broken=Graph.FALSE,
            faults=(),
            doubt=self._doubt(ending_chance),
            is_learned=True,
            names=names,
        )

    def _block(self, block: Block, root: int, ending: int) -> list[int]:
        """The members' next values. An episode that ends stays in its state."""
        graph = self._graph
        first = block.members[0]
        if len(block.members) == 1 and self._scope.state[first].labels == BOOLEAN:
            chance = self._tree(root, lambda leaf: self._chance(leaf, 1))
            return [graph.draw(graph.choice(ending, self._state[first], chance))]
        leaves = self._leaves(root)
        supports = {leaf: np.flatnonzero(self._chances(leaf)) for leaf in leaves}
        entry = None
        if any(len(each) > 1 for each in supports.values()):
            number = {leaf: index for index, leaf in enumerate(leaves)}
            entry = graph.categorical(
                self._tree(root, lambda leaf: graph.constant(number[leaf])),
                offsets([len(each) for each in supports.values()]).tolist(),
                np.concatenate(
                    [self._chances(leaf)[own] for leaf, own in supports.items()]
                ).tolist(),
            )
        nodes = []
        for member, codes in zip(block.members, block.values.T, strict=True):
            numbers = self._numbers[member]
            values = codes if numbers is None or block.trend != NONE else numbers[codes]
            if entry is None:
                sure = {leaf: graph.constant(values.item(own[0])) for leaf, own in supports.items()}
                node = self._tree(root, sure.__getitem__)
            else:
                node = graph.table(entry, values[np.concatenate([*supports.values()])].tolist())
            if block.trend != NONE:
                node = self._on_scale(member, graph.total([self._trends[block.trend], node]))
            nodes.append(graph.choice(ending, self._state[member], node))
        return nodes

    def _part(self, part: ActionPart) -> int:
        graph = self._graph
        action = len(self._state)

        def has(code: int) -> int:
            actions = np.flatnonzero(part.codes == code).tolist()
            return graph.any_of(self._test(Question(action, each, each)) for each in actions)

        codes = range(1, len(part.variable.labels))
        return graph.total(graph.apply("*", graph.constant(code), has(code)) for code in codes)

    def _trend(self, trend: Trend) -> int:
        graph = self._graph
        times = functools.partial(graph.apply, "*")
        terms = (
            functools.reduce(times, map(self._factor, factors), graph.constant(amount))
            for amount, factors in trend.terms
        )
        return graph.apply("round", self._clipped(graph.total(terms), 0, trend.size - 1))

    def _factor(self, factor: Factor) -> int:
        graph = self._graph
        variable, low, high, is_ramp = factor
        if not is_ramp:
            return self._test(Question(variable, low, high))
        code = self._given[variable]
        if variable < len(self._state) and (numbers := self._numbers[variable]) is not None:
            code = graph.total([code, graph.constant(-numbers.item(0))])
            code = graph.apply("*", graph.constant(1 / np.ptp(numbers[:2])), code)
        if (low, high) == (0, len(self._scope.given[variable].labels) - 1):
            return code
        return graph.total([self._clipped(code, low, high), graph.constant(-low)])

    def _on_scale(self, member: int, code: int) -> int:
        """The fluent's value, for a code that may be out of bounds."""
        graph = self._graph
        node = self._clipped(code, 0, len(self._scope.state[member].labels) - 1)
        if (numbers := self._numbers[member]) is not None:
            node = graph.apply("*", graph.constant(np.ptp(numbers[:2])), node)
            node = graph.total([node, graph.constant(numbers.item(0))])
        return graph.apply("round", node)

    def _clipped(self, node: int, low: int, high: int) -> int:
        graph = self._graph
        return graph.apply(
            "min", graph.apply("max", node, graph.constant(low)), graph.constant(high)
        )

    def _doubt(self, ending_chance: int) -> int:
        """That of the thinnest leaf that bears on a step."""
        graph = self._graph
        roots = self._template.roots

        def of(root: int) -> int:
            return self._tree(root, lambda leaf: graph.constant(1 / (self._rows[leaf] + 1)))

        larger = functools.partial(graph.apply, "max")
        ending = of(int(roots.goes_on))
        thinnest = functools.reduce(larger, map(of, roots.blocks.tolist()), ending)
        return graph.choice(graph.apply("==", ending_chance, Graph.TRUE), ending, thinnest)

    def _logged_actions(self, leaf: int) -> int:
        is_logged = self._chances(leaf) > 0
        lists_logged = np.count_nonzero(is_logged) <= len(is_logged) / 2
        action = len(self._state)
        listed = np.flatnonzero(is_logged == lists_logged).tolist()
        node = self._graph.any_of(self._test(Question(action, code, code)) for code in listed)
        return node if lists_logged else self._graph.negation(node)

    def _tree(self, root: int, at_leaf: Callable[[int], int]) -> int:
        kind, variable, low, high, first, child = self._circuit[:6]
        nodes: dict[int, int] = {}
        for node in self._beneath(root):
            if kind[node] == SUM:
                test = self._test(Question(variable[node], low[node], high[node]))
                then, otherwise = child[first[node] : first[node] + 2]
                nodes[node] = self._graph.choice(test, nodes[then], nodes[otherwise])
            else:
                nodes[node] = at_leaf(node)
        return nodes[root]

    def _beneath(self, root: int) -> list[int]:
        """Children first."""
        circuit = self._circuit
        found = set[int]()
        waiting = [root]
        while waiting:
            if (node := waiting.pop()) not in found and circuit.kind[node] == SUM:
                waiting += circuit.child[circuit.first[node] : circuit.first[node + 1]]
            found.add(node)
        return sorted(found)

    def _leaves(self, root: int) -> list[int]:
        return [node for node in self._beneath(root) if self._circuit.kind[node] != SUM]

    def _new_test(self, question: Question) -> int:
        graph, (variable, low, high) = self._graph, question
        given = self._given[variable]
        last = len(self._scope.given[variable].labels) - 1
        numbers = self._numbers[variable] if variable < len(self._state) else None

        def value(code: int) -> int:
            return graph.constant(code if numbers is None else numbers.item(code))

        low, high = max(low, 0), min(high, last)
        if low > high:
            return Graph.FALSE
        is_flag = variable < len(self._state) and self._scope.state[variable].labels == BOOLEAN
        if low == high and (is_flag or self._graph[given].kind == "or"):
            return given if low else graph.negation(given)
        if low == high:
            return graph.apply("==", given, value(low))
        above = graph.apply("<", value(low - 1), given) if low else Graph.TRUE
        below = graph.negation(graph.apply("<", value(high), given)) if high < last else Graph.TRUE
        return graph.all_of([above, below])

    def _chances(self, leaf: int) -> np.ndarray:
        return self._template.chances[self._circuit.first[leaf] : self._circuit.first[leaf + 1]]

    def _chance(self, leaf: int, value: int) -> int:
        return self._graph.constant(self._template.chances.item(self._circuit.first[leaf] + value))

    def _amount(self, node: int) -> int:
        return self._graph.constant(self._circuit.weight[self._circuit.first[node]])
