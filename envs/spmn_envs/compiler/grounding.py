"""pyRDDLGym's lifted model to one ground graph for a whole step."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from spmn_common.errors import InputError, TooLargeError
from spmn_envs import undefined
from spmn_envs.compiler.arithmetic import Arithmetic
from spmn_envs.compiler.distributions import Distributions
from spmn_envs.compiler.dynamics import Dynamics, Fault
from spmn_envs.compiler.expressions import Builder, Translator, UnsupportedError
from spmn_envs.compiler.graph import Graph
from spmn_envs.compiler.ranges import ANYTHING, Range
from spmn_envs.trees import walk
from spmn_envs.undefined import LARGEST_INTEGER
from spmn_envs.variables import Fluent, ground_fluents

MAX_GRAPH_NODES = 5_000_000

_Key = tuple[str, tuple[int, ...]]
"""A lifted fluent's name, and the indices of its objects."""


def ground(model: Any) -> Dynamics:
    """Ground a lifted model. Raises UnsupportedError if it is not discrete."""
    _require_discrete(model, [*model.state_fluents, *model.action_fluents, *model.observ_fluents])
    dynamics = _Grounder(model).dynamics()
    if dynamics.broken != Graph.FALSE:
        _Grounder(model).check_initial_state()
    return dynamics


def ground_actions(model: Any) -> Dynamics:
    """Ground only the actions and their constraints. The state may be real-valued."""
    _require_discrete(model, list(model.action_fluents))
    return _Grounder(model).actions_alone()


def _require_discrete(model: Any, names: list[str]) -> None:
    for name in names:
        if model.variable_ranges[name] == "real":
            raise UnsupportedError(f"its fluent {name} is real-valued")


def _has_power(expression: Any) -> bool:
    """A power of whole numbers counts as whole, but is not if its exponent is negative."""
    return any(each.etype == ("func", "pow") for each in walk(expression))


class _LocatedError(InputError):
    """An error whose message already says where it arose."""


class _Grounder:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.graph = Graph()
        self.arithmetic = Arithmetic(self.graph)
        self._translator = Translator(self)
        self._nodes: dict[_Key, int] = {}
        self._builders: dict[str, Builder] = {}
        self._may_be_fractions: set[str] = set()
        self._tables: dict[str, Any] = {}
        self._faults: list[Fault] = []
        self._places: list[str] = []

    def dynamics(self) -> Dynamics:
        model, graph = self.model, self.graph
        states = self._inputs(model.state_fluents, "state")
        actions = self._inputs(model.action_fluents, "action")
        observations = self._groundings(model.observ_fluents)
        next_values = [self.node(f"{name}'", objects) for name, objects in states]
        next_values += [self.node(name, objects) for name, objects in observations]
        fluents = (*states.values(), *observations.values())
        for fluent, value in zip(fluents, next_values, strict=True):
            if fluent.labels is None:
                self._check_integer(fluent.name, value)

        constraints = self._constraints()
        on_actions = []
        for node, rule in constraints.items():
            if graph.reads(node, "action"):
                on_actions.append(node)
            else:
                self._faults.append(Fault(graph.negation(node), undefined.unmet(rule)))
        endings = [self._formula("a termination", each) for each in model.terminations]
        invariants = [self._formula("an invariant", each) for each in model.invariants]
        terminal = graph.any_of(endings)
        broken = graph.negation(graph.all_of(invariants))
        if any(
            graph.reads(node, kind)
            for node in (terminal, broken)
            for kind in ("action", "draw", "sample")
        ):
            raise InputError("a termination or invariant reads more than the state")
        reward = self._formula("the reward", model.reward)

        results = {
            "a termination": terminal,
            "an invariant": broken,
            "a constraint": graph.all_of(constraints),
            **{fluent.name: node for fluent, node in zip(fluents, next_values, strict=True)},
            "the reward": reward,
        }
        # An undefined value comes first, because it can set off any other fault.
        faults = [*self._undefined_results(results), *self._faults]
        return Dynamics(
            graph=graph,
            fluents=fluents,
            state_size=len(states),
            action_fluents=tuple(actions.values()),
            max_concurrent_actions=model.max_allowed_actions,
            next_values=tuple(next_values),
            reward=reward,
            constraints=self._allowing_undefined(on_actions),
            terminal=self._where_defined(terminal),
            broken=self._where_defined(broken),
            faults=tuple(fault for fault in faults if fault.condition != Graph.FALSE),
        )

    def actions_alone(self) -> Dynamics:
        states = self._inputs(self.model.state_fluents, "state")
        actions = self._inputs(self.model.action_fluents, "action")
        return Dynamics(
            graph=self.graph,
            fluents=tuple(states.values()),
            state_size=len(states),
            action_fluents=tuple(actions.values()),
            max_concurrent_actions=self.model.max_allowed_actions,
            next_values=(),
            reward=Graph.FALSE,
            constraints=self._allowing_undefined(list(self._constraints())),
            terminal=Graph.FALSE,
            broken=Graph.FALSE,
            faults=(),
        )

    def check_initial_state(self) -> None:
        """With the state as constants, each invariant folds to its value."""
        self._inputs(self.model.action_fluents, "action")
        for key, fluent in self._groundings(self.model.state_fluents).items():
            self._nodes[key] = self.graph.constant(fluent.default)
        for invariant in self.model.invariants:
            if self._formula("an invariant", invariant) == Graph.FALSE:
                raise InputError(undefined.broken_at_start(invariant))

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

    def _groundings(self, names: Mapping[str, Any]) -> dict[_Key, Fluent]:
        found: dict[_Key, Fluent] = {}
        for name in names:
            indices = itertools.product(*map(range, self._shape(name)))
            for objects, fluent in zip(indices, ground_fluents(self.model, [name]), strict=True):
                found[name, objects] = fluent
        return found

    def _inputs(self, names: Mapping[str, Any], kind: str) -> dict[_Key, Fluent]:
        """List the groundings of these fluents, and make them inputs of the given kind."""
        found = self._groundings(names)
        for index, ((name, objects), fluent) in enumerate(found.items()):
            node = self._nodes[name, objects] = self.graph.add(kind, detail=index)
            if fluent.labels:
                values = Range(0, len(fluent.labels) - 1)
            elif self.model.variable_ranges[name] == "int":
                values = Range(-LARGEST_INTEGER, LARGEST_INTEGER)
            else:
                values = ANYTHING
            self.arithmetic.ranges.declare(node, values)
        return found

    def _check_integer(self, name: str, value: int) -> None:
        graph = self.graph
        if self.arithmetic.ranges[value].magnitude > LARGEST_INTEGER:
            huge = graph.apply("<", graph.constant(LARGEST_INTEGER), graph.apply("abs", value))
            self._faults.append(Fault(huge, f"{name} {undefined.OUTGROWN}"))

    def _constraints(self) -> dict[int, Any]:
        """Each part of the preconditions that may be false, and the rule that it comes from."""
        graph = self.graph
        found: dict[int, Any] = {}
        for rule in self.model.preconditions:
            whole = self._formula("a constraint", rule)
            if whole == Graph.FALSE:
                raise InputError(undefined.unmet(rule))
            if graph.reads(whole, "draw") or graph.reads(whole, "sample"):
                raise UnsupportedError("a constraint on actions is random")
            found |= {node: rule for node in graph.conjuncts(whole) if node != Graph.TRUE}
        return found

    def _undefined_results(self, results: Mapping[str, int]) -> Iterator[Fault]:
        found = self.arithmetic.undefined(results.values())
        for name, node in results.items():
            for cause, condition in found.get(node, {}).items():
                yield Fault(condition, cause.message(name))
            yield Fault(self.arithmetic.non_finite(node), f"{name} {undefined.NOT_FINITE}")

    # Faults are met in a step. So an undefined rule neither ends the episode nor bars the action.

    def _allowing_undefined(self, constraints: list[int]) -> tuple[int, ...]:
        found = self.arithmetic.undefined(constraints)
        return tuple(
            self.graph.any_of([node, *found.get(node, {}).values()]) for node in constraints
        )

    def _where_defined(self, truth: int) -> int:
        graph = self.graph
        conditions = self.arithmetic.undefined([truth]).get(truth, {})
        return graph.all_of([truth, graph.negation(graph.any_of(conditions.values()))])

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
                if model.variable_ranges[name] == "int" and _has_power(expression):
                    self._may_be_fractions.add(name)
                self._builders[name] = self._translator.translate(expression, dict(parameters))
            binding = {variable: i for (variable, _), i in zip(parameters, objects, strict=True)}
            node = self._builders[name](binding, Graph.TRUE)
        if name in self._may_be_fractions:
            fraction = self.graph.apply("<", self.graph.apply("floor", node), node)
            self._faults.append(Fault(fraction, f"{place} is an int, and is given a fraction"))
        return node

    def _formula(self, place: str, expression: Any) -> int:
        with self._inside(place):
            return self._translator.translate(expression, {})({}, Graph.TRUE)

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
