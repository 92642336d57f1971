"""Lifted RDDL expressions, whose types are checked, to functions that build their ground nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from spmn_common.errors import InputError
from spmn_envs.compiler import aggregates
from spmn_envs.compiler.aggregates import Binding
from spmn_envs.compiler.arithmetic import Arithmetic
from spmn_envs.compiler.distributions import Distributions
from spmn_envs.compiler.graph import Graph
from spmn_envs.typechecking import Scope

Builder = Callable[[Binding, int], int]
"""Builds a node from a binding and the guard under which the expression is reached."""


class UnsupportedError(InputError):
    """Valid RDDL that the compiler cannot take, though pyRDDLGym can."""


class Fluents(Protocol):
    """What expressions need from the grounder."""

    graph: Graph
    arithmetic: Arithmetic
    model: Any

    def node(self, name: str, objects: tuple[int, ...]) -> int: ...
    def distributions(self) -> Distributions: ...
    def nonzero(self, name: str) -> list[tuple[int, ...]]: ...


class _Term(NamedTuple):
    build: Builder
    is_truth: bool = False
    random: bool = False
    chance: Builder | None = None
    """For a boolean that amounts to one private Bernoulli draw, the chance that it is true."""


class Translator:
    """Walks each lifted expression once, however many groundings it has."""

    def __init__(self, fluents: Fluents) -> None:
        self._fluents = fluents
        self._graph = fluents.graph
        self._model = fluents.model
        self._terms = 0

    def translate(self, expression: Any, scope: Scope) -> Builder:
        return self._term(expression, scope).build

    def _term(self, expression: Any, scope: Scope) -> _Term:
        if isinstance(expression, str):
            return self._name(expression, [], scope)
        family, operator = expression.etype
        args = expression.args
        match family:
            case "constant":
                node = self._graph.constant(args)
                return _Term(lambda *_: node, isinstance(args, bool))
            case "pvar":
                return self._name(args[0], args[1] or [], scope)
            case "boolean":
                return self._logic(operator, [self._term(arg, scope) for arg in args])
            case "arithmetic" | "relational" | "func":
                return self._function(expression, [self._term(arg, scope) for arg in args])
            case "aggregation":
                return self._aggregate(expression, scope)
            case "control" if operator == "if":
                branches = [self._term(arg, scope) for arg in args[1:]]
                return self._conditional(self._term(args[0], scope), *branches)
            case "control":
                return self._switch(self._term(args[0], scope), args[1:], scope)
            case "randomvar":
                return self._random(operator, args, scope)
        raise UnsupportedError(f"it uses the operation '{expression[0]}'")

    def _name(self, name: str, parameters: Sequence[Any], scope: Scope) -> _Term:
        graph, model = self._graph, self._model
        if name.startswith("?"):
            return _Term(lambda binding, _: graph.constant(binding[name]))
        literal = name.removeprefix("@")
        if not parameters and literal in model.object_to_type:
            node = graph.constant(model.object_to_index[literal])
            return _Term(lambda *_: node)

        terms = [self._term(parameter, scope) for parameter in parameters]
        types = model.variable_params[name]
        fluent = self._fluents.node
        is_truth = model.variable_ranges[name] == "bool"
        if all(isinstance(parameter, str) and parameter in scope for parameter in parameters):
            return _Term(
                lambda binding, _: fluent(name, tuple([binding[p] for p in parameters])), is_truth
            )

        def look_up(nodes: list[int], objects: tuple[int, ...]) -> int:
            if len(objects) == len(nodes):
                return fluent(name, objects)
            count = len(model.type_to_objects[types[len(objects)]])
            return self._pick(nodes[len(objects)], count, lambda i: look_up(nodes, (*objects, i)))

        return _combine(terms, is_truth, lambda *nodes: look_up(list(nodes), ()))

    def _pick(self, index: int, count: int, option: Callable[[int], int]) -> int:
        """The option that a possibly state-dependent index selects."""
        graph = self._graph
        known = graph.value(index)
        if known is not None:
            return option(int(known))
        picked = option(count - 1)
        for each in range(count - 1):
            picked = graph.choice(
                graph.apply("==", index, graph.constant(each)), option(each), picked
            )
        return picked

    def _logic(self, operator: str, terms: list[_Term]) -> _Term:
        graph = self._graph
        if operator == "~":
            chance = terms[0].chance
            if chance:
                return self._bernoulli(
                    lambda binding, guard: graph.complement(chance(binding, guard))
                )
            return _combine(terms, True, graph.negation)
        if operator == "<=>":
            return self._equal(*terms)
        if operator == "=>":
            return self._logic("|", [self._logic("~", terms[:1]), terms[1]])
        first, second = sorted(terms, key=lambda term: term.random)
        settled = Graph.TRUE if operator == "|" else Graph.FALSE
        if second.random:
            known = _Term(lambda *_: settled, is_truth=True)
            branches = (known, second) if operator == "|" else (second, known)
            return self._conditional(first, *branches)
        connect = graph.any_of if operator == "|" else graph.all_of

        def build(binding: Binding, guard: int) -> int:
            node = first.build(binding, guard)
            return node if node == settled else connect((node, second.build(binding, guard)))

        return _Term(build, is_truth=True)

    def _equal(self, *terms: _Term) -> _Term:
        return _combine(terms, True, functools.partial(self._graph.apply, "=="))

    def _function(self, expression: Any, terms: list[_Term]) -> _Term:
        graph = self._graph
        _, name = expression.etype
        apply = functools.partial(self._fluents.arithmetic.apply, expression)
        negation = graph.negation
        comparisons: dict[str, Callable[..., int]] = {
            "<": lambda x, y: apply("<", x, y),
            ">": lambda x, y: apply("<", y, x),
            "<=": lambda x, y: negation(apply("<", y, x)),
            ">=": lambda x, y: negation(apply("<", x, y)),
            "==": lambda x, y: apply("==", x, y),
            "~=": lambda x, y: negation(apply("==", x, y)),
        }
        if name in comparisons:
            return _combine(terms, True, comparisons[name])
        formulas: dict[tuple[str, int], Callable[..., int]] = {
            ("+", 1): lambda x: x,
            ("-", 1): graph.minus,
            ("+", 2): lambda x, y: graph.total([x, y]),
            ("-", 2): lambda x, y: graph.total([x, graph.minus(y)]),
            ("fmod", 2): lambda x, y: apply("mod", x, y),
            ("log", 2): lambda x, y: apply("/", apply("ln", x), apply("ln", y)),
            ("gamma", 1): lambda x: apply("exp", apply("lngamma", x)),
        }
        formula = formulas.get((name, len(terms)), functools.partial(apply, name))
        return _combine(terms, False, formula)

    def _conditional(self, condition: _Term, then: _Term, otherwise: _Term) -> _Term:
        graph = self._graph
        random_branch = then.random or otherwise.random

        def branching(if_true: Builder, if_false: Builder) -> Builder:
            def build(binding: Binding, guard: int) -> int:
                test = condition.build(binding, guard)
                if test in (Graph.TRUE, Graph.FALSE):
                    return (if_true if test else if_false)(binding, guard)
                guards = [guard, guard]
                if random_branch:
                    guards = [graph.all_of((guard, side)) for side in (test, graph.negation(test))]
                return graph.choice(test, if_true(binding, guards[0]), if_false(binding, guards[1]))

            return build

        is_truth = then.is_truth and otherwise.is_truth
        chances = [term.chance if term.random else term.build for term in (then, otherwise)]
        if is_truth and random_branch and chances[0] and chances[1]:
            # One draw for the whole conditional is faster, and keeps transitions factored.
            return self._bernoulli(branching(chances[0], chances[1]))
        random = condition.random or random_branch
        return _Term(branching(then.build, otherwise.build), is_truth, random)

    def _switch(self, subject: _Term, cases: Sequence[Any], scope: Scope) -> _Term:
        # The subject is built once and passed through the binding, in case it is random.
        name = f"switch {len(scope)} {id(cases)}"
        held = _Term(lambda binding, _: binding[name], subject.is_truth)
        labelled = [case for kind, case in cases if kind == "case"]
        defaults = [case for kind, case in cases if kind == "default"]
        chain = self._term(defaults[0] if defaults else labelled.pop()[1], scope)
        for label, body in reversed(labelled):
            test = self._equal(held, self._term(label, scope))
            chain = self._conditional(test, self._term(body, scope), chain)

        def bound(build: Builder) -> Builder:
            return lambda binding, guard: build(
                {**binding, name: subject.build(binding, guard)}, guard
            )

        if chain.chance:
            return self._bernoulli(bound(chain.chance))
        return _Term(bound(chain.build), chain.is_truth, subject.random or chain.random)

    def _aggregate(self, expression: Any, scope: Scope) -> _Term:
        _, operator = expression.etype
        *declarations, body = expression.args
        variables = [variable for _, variable in declarations]
        term = self._term(body, scope | dict(variables))
        is_truth = operator in ("forall", "exists")
        apply = functools.partial(self._fluents.arithmetic.apply, expression)
        sizes = {name: len(self._model.type_to_objects[kind]) for name, kind in variables}
        found = aggregates.deciding_non_fluent(operator, body, self._model)
        deciding, parameters = found or ("", [])
        allowed = self._fluents.nonzero(deciding) if deciding else [()]
        bindings = aggregates.groundings(sizes, parameters, allowed, self._spend)

        def build(binding: Binding, guard: int) -> int:
            nodes = (term.build(each, guard) for each in bindings(binding))
            return aggregates.combine(self._graph, apply, operator, nodes)

        if term.random:
            return _Term(build, is_truth, random=True)
        # An aggregate often ignores some variables of its fluent, and is then built only once.
        free = sorted(aggregates.variables_in(body) & scope.keys())
        built: dict[tuple[int, ...], int] = {}

        def remembered(binding: Binding, guard: int) -> int:
            key = tuple([binding[name] for name in free])
            if key not in built:
                built[key] = build(binding, guard)
            return built[key]

        return _Term(remembered, is_truth)

    def _spend(self, terms: int) -> None:
        self._terms += terms
        aggregates.check_terms(self._terms)

    def _bernoulli(self, chance: Builder) -> _Term:
        def build(binding: Binding, guard: int) -> int:
            return self._fluents.distributions().bernoulli(chance(binding, guard), guard)

        return _Term(build, is_truth=True, random=True, chance=chance)

    def _random(self, name: str, args: Sequence[Any], scope: Scope) -> _Term:
        if name in ("KronDelta", "DiracDelta"):
            return self._term(args[0], scope)
        if "Discrete" in name:
            return self._discrete(name, args, scope)
        methods = {
            "Bernoulli": "probability",
            "Binomial": "binomial",
            "NegativeBinomial": "negative_binomial",
            "Geometric": "geometric",
            "Poisson": "poisson",
        }
        if name not in methods:
            raise UnsupportedError(f"it draws from the continuous distribution {name}")
        terms = [self._term(arg, scope) for arg in args]

        def build(binding: Binding, guard: int) -> int:
            parameters = [term.build(binding, guard) for term in terms]
            return getattr(self._fluents.distributions(), methods[name])(*parameters, guard)

        return self._bernoulli(build) if name == "Bernoulli" else _Term(build, random=True)

    def _discrete(self, name: str, args: Sequence[Any], scope: Scope) -> _Term:
        objects = self._model.type_to_objects
        if name.endswith("(p)"):
            variable, kind = args[0][1]
            weight = self._term(args[-1][0], scope | {variable: kind}).build

            def weights(binding: Binding, guard: int) -> list[int]:
                return [weight({**binding, variable: i}, guard) for i in range(len(objects[kind]))]
        else:
            kind = args[0][1]
            cases = {label.removeprefix("@"): body for _, (label, body) in args[1:]}
            builders = [self._term(cases[label], scope).build for label in objects[kind]]

            def weights(binding: Binding, guard: int) -> list[int]:
                return [build(binding, guard) for build in builders]

        def build(binding: Binding, guard: int) -> int:
            normalised = not name.startswith("Unnorm")
            return self._fluents.distributions().discrete(
                weights(binding, guard), normalised, guard
            )

        return _Term(build, random=True)


def _combine(terms: Sequence[_Term], is_truth: bool, operation: Callable[..., int]) -> _Term:
    builders = [term.build for term in terms]
    return _Term(
        lambda binding, guard: operation(*[build(binding, guard) for build in builders]),
        is_truth,
        any(term.random for term in terms),
    )
