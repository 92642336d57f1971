"""A template as a problem, by way of the compiler's graph."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from spmn_common.arrays import Ints, offsets
from spmn_envs.compiler.dynamics import Dynamics
from spmn_envs.compiler.graph import Graph
from spmn_envs.compiler.programs import Programs
from spmn_envs.models import Starts, States
from spmn_envs.problems import Problem
from spmn_envs.variables import BOOLEAN, Fluent
from spmn_planning.circuit.arrays import SUM, Circuit
from spmn_planning.data.questions import Question
from spmn_planning.data.variable import Variable
from spmn_planning.templates.template import Block, Template
from spmn_planning.templates.visits import Visits
from spmn_rollouts.trajectories import ENDED

_LARGEST_INTEGER = 2**31 - 1


class Compiled:
    """The state fluents are the observations, the registers and, if episodes can end, a flag.

    An action that the log avoids somewhere is illegal there, since nothing is known of it.
    """

    def __init__(self, template: Template, starts: Visits) -> None:
        scope = template.scope
        numbers = [_numbers(variable) for variable in scope.state]
        self._numbers = {index: each for index, each in enumerate(numbers) if each is not None}
        dynamics = _Translation(template, numbers).dynamics(starts.states[0])
        self._width = len(scope.state)
        self.can_end = dynamics.state_size > self._width
        actions = np.arange(len(scope.action.labels))[None]
        self._programs = Programs(dynamics, actions, dynamics.constraints, "the learned model")
        self._starts = Starts(self.states(starts.states), starts.counts / starts.counts.sum())
        self._action_labels = scope.action.labels

    def problem(self, name: str, horizon: int, discount: float) -> Problem:
        observed = tuple(range(self._width))
        labels = tuple(map(str, self._action_labels))
        return Problem(
            name, horizon, discount, observed, self._programs, self._starts, action_labels=labels
        )

    def states(self, codes: Ints, has_ended: bool = False) -> States:
        """The problem's states, from [rows, state variables] of the template's codes."""
        states = np.empty((len(codes), self._width + self.can_end), self._programs.layout.dtype)
        states[:, : self._width] = codes
        for index, numbers in self._numbers.items():
            states[:, index] = numbers[codes[:, index]]
        if self.can_end:
            states[:, -1] = has_ended
        return states

    def codes(self, states: States) -> Ints:
        """The inverse of `states`."""
        codes = states[:, : self._width].copy()
        for index, numbers in self._numbers.items():
            codes[:, index] = numbers.searchsorted(states[:, index])
        return codes


def _numbers(variable: Variable) -> Ints | None:
    """Its labels, if they are whole numbers other than its codes. Its fluent then holds those."""
    labels = variable.labels
    is_whole = all(type(each) is int and abs(each) <= _LARGEST_INTEGER for each in labels)
    is_numbers = is_whole and labels != (*range(len(labels)),) and [*labels] == sorted(labels)
    return np.array(labels) if is_numbers else None


class _Translation:
    def __init__(self, template: Template, numbers: Sequence[Ints | None]) -> None:
        self._template = template
        self._scope = template.scope
        self._numbers = numbers
        self._graph = graph = Graph()
        self._state = [graph.add("state", detail=index) for index in range(len(numbers))]
        self._tallies = [
            graph.total(self._state[each] for each in own) for own in self._scope.tallies
        ]
        self._given = [*self._state, graph.add("action", detail=0), *self._tallies]
        # Lists are read several times as fast as arrays, and large trees have many nodes.
        self._circuit = Circuit(*(each.tolist() for each in template.circuit))
        self._rows = template.rows_behind.tolist()
        self._test = functools.cache(self._new_test)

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
        names = dict.fromkeys(self._tallies, "tally") | {ending: "ending"}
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
            values = codes if (numbers := self._numbers[member]) is None else numbers[codes]
            if entry is None:
                sure = {leaf: graph.constant(values.item(own[0])) for leaf, own in supports.items()}
                node = self._tree(root, sure.__getitem__)
            else:
                node = graph.table(entry, values[np.concatenate([*supports.values()])].tolist())
            nodes.append(graph.choice(ending, self._state[member], node))
        return nodes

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
        if (
            low == high
            and variable < len(self._state)
            and self._scope.state[variable].labels == BOOLEAN
        ):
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
