"""pyRDDLGym's lifted model to one ground graph for a whole step."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from spmn_common.errors import InputError, TooLargeError
from spmn_envs.compiler.distributions import Distributions
from spmn_envs.compiler.dynamics import Dynamics, Fault
from spmn_envs.compiler.expressions import Builder, Translator, UnsupportedError
from spmn_envs.compiler.graph import Graph
from spmn_envs.variables import BOOLEAN, Fluent

MAX_GRAPH_NODES = 5_000_000
_LARGEST_INTEGER = 2**31 - 1


def ground(model: Any) -> Dynamics:
    """Ground a lifted model. Raises UnsupportedError if it is not discrete."""
    return _Grounder(model).dynamics()


class _LocatedError(InputError):
    """An error whose message already says where it arose."""


class _Grounder:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.graph = Graph()
        self._translator = Translator(self)
        self._nodes: dict[tuple[str, tuple[int, ...]], int] = {}
        self._builders: dict[str, Builder] = {}
        self._tables: dict[str, Any] = {}
        self._faults: list[Fault] = []
        self._places: list[str] = []

    def dynamics(self) -> Dynamics:
        model, graph = self.model, self.graph
        states = self._declare(model.state_fluents, "state")
        actions = self._declare(model.action_fluents, "action")
        observations = self._declare(model.observ_fluents, None)
        next_values = [self.node(f"{name}'", objects) for name, objects in states]
        next_values += [self.node(name, objects) for name, objects in observations]
        fluents = (*states.values(), *observations.values())
        for fluent, value in zip(fluents, next_values, strict=True):
            if fluent.labels is None:
                huge = graph.apply("<", graph.constant(_LARGEST_INTEGER), graph.apply("abs", value))
                self._faults.append(Fault(huge, f"{fluent.name} outgrows a 32-bit integer"))

        rules = [*model.preconditions, *model.ast.domain.constraints]
        constraints = [
            conjunct
            for rule in rules
            for conjunct in graph.conjuncts(self._formula("a constraint", rule, "bool"))
            if graph.reads(conjunct, "action")
        ]
        endings = [self._formula("a termination", each, "bool") for each in model.terminations]
        invariants = [self._formula("an invariant", each, "bool") for each in model.invariants]
        terminal, broken = graph.any_of(endings), graph.negation(graph.all_of(invariants))
        if any(
            graph.reads(node, kind) for node in (terminal, broken) for kind in ("action", "draw")
        ):
            raise UnsupportedError("a termination or invariant reads more than the state")
        if any(graph.reads(node, "draw") for node in constraints):
            raise UnsupportedError("a constraint on actions is random")
        reward = self._formula("the reward", model.reward, "real")
        return Dynamics(
            graph=graph,
            fluents=fluents,
            state_size=len(states),
            action_fluents=tuple(actions.values()),
            max_concurrent_actions=model.max_allowed_actions,
            next_values=tuple(next_values),
            reward=reward,
            constraints=tuple(dict.fromkeys(constraints)),
            terminal=terminal,
            broken=broken,
            faults=tuple(self._faults),
        )

    def node(self, name: str, objects: tuple[int, ...]) -> int:
        """The node for a ground fluent, built on first use."""
        node = self._nodes.get((name, objects))
        if node is None:
            if self.model.variable_types[name] == "non-fluent":
                node = self.graph.constant(self._table(name)[objects])
            else:
                node = self._define(name, objects)
            self._nodes[name, objects] = node
        return node

    def distributions(self) -> Distributions:
        return Distributions(self.graph, self._faults, self._places[-1])

    def nonzero(self, name: str) -> list[tuple[int, ...]]:
        return list(map(tuple, np.argwhere(self._table(name)).tolist()))

    def _table(self, name: str) -> Any:
        if name not in self._tables:
            values = np.ravel(self.model.non_fluents[name])
            if self.model.variable_ranges[name] in self.model.type_to_objects:
                values = np.array([self.model.object_to_index[value] for value in values])
            self._tables[name] = np.asarray(values, dtype=float).reshape(self._shape(name))
        return self._tables[name]

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.model.object_counts(self.model.variable_params[name]))

    def _declare(
        self, values: dict[str, Any], kind: str | None
    ) -> dict[tuple[str, tuple[int, ...]], Fluent]:
        """List the groundings of these fluents, and make them inputs of the given kind."""
        declared: dict[tuple[str, tuple[int, ...]], Fluent] = {}
        for name, initial in values.items():
            fluent_range = self.model.variable_ranges[name]
            if fluent_range == "real":
                raise UnsupportedError(f"its fluent {name} is real-valued")
            objects = self.model.type_to_objects.get(fluent_range)
            labels = BOOLEAN if fluent_range == "bool" else objects and tuple(objects)
            for indices, ground_name, value in zip(
                itertools.product(*map(range, self._shape(name))),
                self.model.variable_groundings[name],
                initial if isinstance(initial, list) else [initial],
                strict=True,
            ):
                if kind:
                    self._nodes[name, indices] = self.graph.add(kind, detail=len(declared))
                default = Fluent(ground_name, labels).encode(value)
                declared[name, indices] = Fluent(ground_name, labels, default)
        return declared

    def _define(self, name: str, objects: tuple[int, ...]) -> int:
        model = self.model
        parameters, expression = model.cpfs[name]
        labels = [
            model.type_to_objects[t][i] for (_, t), i in zip(parameters, objects, strict=True)
        ]
        place = f"{name}({', '.join(labels)})" if labels else name
        if place in self._places:
            raise InputError(f"it depends on itself through {' and '.join(self._places)}")
        if len(self.graph.nodes) > MAX_GRAPH_NODES:
            raise TooLargeError(f"the problem grounds to over {MAX_GRAPH_NODES:,} operations")
        with self._inside(place):
            if name not in self._builders:
                self._builders[name] = self._translator.translate(
                    expression, dict(parameters), model.variable_ranges[name]
                )
            binding = {variable: i for (variable, _), i in zip(parameters, objects, strict=True)}
            return self._builders[name](binding, Graph.TRUE)

    def _formula(self, place: str, expression: Any, expected: str) -> int:
        with self._inside(place):
            return self._translator.translate(expression, {}, expected)({}, Graph.TRUE)

    @contextmanager
    def _inside(self, place: str) -> Iterator[None]:
        self._places.append(place)
        try:
            yield
        except (_LocatedError, UnsupportedError, TooLargeError):
            raise
        except InputError as error:
            raise _LocatedError(f"in {place}: {error}") from None
        finally:
            self._places.pop()
