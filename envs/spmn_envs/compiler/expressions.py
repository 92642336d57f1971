"""Lifted RDDL expressions to functions that build their ground graph nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from spmn_common.errors import InputError, unknown_name
from spmn_envs.compiler import aggregates, machine
from spmn_envs.compiler.aggregates import Binding
from spmn_envs.compiler.distributions import Distributions
from spmn_envs.compiler.graph import Graph

Builder = Callable[[Binding, int], int]
"""Builds a node from a binding and the guard under which the expression is reached."""
Scope = dict[str, str]
"""The type of each free variable."""


class UnsupportedError(InputError):
    """Valid RDDL that the compiler cannot take, though pyRDDLGym can."""


class Fluents(Protocol):
    """What expressions need from the grounder."""

    graph: Graph
    model: Any

    def node(self, name: str, objects: tuple[int, ...]) -> int: ...
    def distributions(self) -> Distributions: ...
    def nonzero(self, name: str) -> list[tuple[int, ...]]: ...


class _Term(NamedTuple):
    build: Builder
    type: str
    """bool, number, or the name of an object type."""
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

    def translate(self, expression: Any, scope: Scope, expected: str) -> Builder:
        """A builder for the expression, whose type must fit the RDDL range `expected`."""
        term = self._term(expression, scope)
        wanted = _type_of(expected)
        if term.type != wanted and (term.type, wanted) != ("bool", "number"):
            raise InputError(f"the expression gives {term.type} where {expected} is needed")
        return term.build

    def _term(self, expression: Any, scope: Scope) -> _Term:
        if isinstance(expression, str):
            return self._name(expression, [], scope)
        family, operator = expression.etype
        args = expression.args
        match family:
            case "constant":
                node = self._graph.constant(args)
                return _Term(lambda *_: node, "bool" if isinstance(args, bool) else "number")
            case "pvar":
                return self._name(args[0], args[1] or [], scope)
            case "boolean":
                return self._logic(operator, [self._truth(arg, scope) for arg in args])
            case "arithmetic" | "relational" | "func":
                return self._function(operator, [self._term(arg, scope) for arg in args])
            case "aggregation":
                return self._aggregate(operator, [arg[1] for arg in args[:-1]], args[-1], scope)
            case "control" if operator == "if":
                branches = [self._term(arg, scope) for arg in args[1:]]
                return self._conditional(self._truth(args[0], scope), *branches)
            case "control":
                return self._switch(self._term(args[0], scope), args[1:], scope)
            case "randomvar":
                return self._random(operator, args, scope)
        raise UnsupportedError(f"it uses the operation '{expression[0]}'")

    def _truth(self, expression: Any, scope: Scope) -> _Term:
        term = self._term(expression, scope)
        if term.type != "bool":
            raise InputError(f"a condition must be boolean, and this one gives {term.type}")
        return term

    def _name(self, name: str, parameters: Sequence[Any], scope: Scope) -> _Term:
        graph, model = self._graph, self._model
        if name.startswith("?"):
            if name not in scope:
                raise InputError(f"the variable {name} is not bound")
            return _Term(lambda binding, _: graph.constant(binding[name]), scope[name])
        literal = name.removeprefix("@")
        if not parameters and literal in model.object_to_type:
            node = graph.constant(model.object_to_index[literal])
            return _Term(lambda *_: node, model.object_to_type[literal])
        if name not in model.variable_params:
            raise unknown_name("name", name, [*model.variable_params, *model.object_to_type])

        terms = [self._term(parameter, scope) for parameter in parameters]
        types = model.variable_params[name]
        if [term.type for term in terms] != types:
            given = ", ".join(term.type for term in terms)
            raise InputError(f"{name} takes ({', '.join(types)}) but is given ({given})")
        fluent, result = self._fluents.node, _type_of(model.variable_ranges[name])
        if all(isinstance(parameter, str) and parameter in scope for parameter in parameters):
            return _Term(
                lambda binding, _: fluent(name, tuple([binding[p] for p in parameters])), result
            )

        def look_up(nodes: list[int], objects: tuple[int, ...]) -> int:
            if len(objects) == len(nodes):
                return fluent(name, objects)
            count = len(model.type_to_objects[types[len(objects)]])
            return self._pick(nodes[len(objects)], count, lambda i: look_up(nodes, (*objects, i)))

        return _combine(terms, result, lambda *nodes: look_up(list(nodes), ()))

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
            return _combine(terms, "bool", graph.negation)
        if operator == "<=>":
            return self._function("==", terms)
        if operator == "=>":
            return self._logic("|", [self._logic("~", terms[:1]), terms[1]])
        first, second = sorted(terms, key=lambda term: term.random)
        settled = Graph.TRUE if operator == "|" else Graph.FALSE
        if second.random:
            known = _Term(lambda *_: settled, "bool")
            branches = (known, second) if operator == "|" else (second, known)
            return self._conditional(first, *branches)
        connect = graph.any_of if operator == "|" else graph.all_of

        def build(binding: Binding, guard: int) -> int:
            node = first.build(binding, guard)
            return node if node == settled else connect((node, second.build(binding, guard)))

        return _Term(build, "bool")

    def _function(self, name: str, terms: list[_Term]) -> _Term:
        graph = self._graph
        apply, negation = graph.apply, graph.negation
        comparisons: dict[str, Callable[..., int]] = {
            "<": lambda x, y: apply("<", x, y),
            ">": lambda x, y: apply("<", y, x),
            "<=": lambda x, y: negation(apply("<", y, x)),
            ">=": lambda x, y: negation(apply("<", x, y)),
            "==": lambda x, y: apply("==", x, y),
            "~=": lambda x, y: negation(apply("==", x, y)),
        }
        if name in comparisons:
            return _combine(terms, "bool", comparisons[name])
        formulas: dict[tuple[str, int], Callable[..., int]] = {
            ("+", 1): lambda x: x,
            ("-", 1): graph.minus,
            ("+", 2): lambda x, y: graph.total([x, y]),
            ("-", 2): lambda x, y: graph.total([x, graph.minus(y)]),
            ("fmod", 2): lambda x, y: apply("mod", x, y),
            ("log", 2): lambda x, y: apply("/", apply("ln", x), apply("ln", y)),
            ("gamma", 1): lambda x: apply("exp", apply("lngamma", x)),
        }
        if (name, len(terms)) in formulas:
            return _combine(terms, "number", formulas[name, len(terms)])
        known = {1: machine.UNARY_FUNCTIONS, 2: ("*", *machine.BINARY_FUNCTIONS)}
        if name not in known.get(len(terms), ()):
            raise InputError(f"there is no function {name} of {len(terms)} argument(s)")
        return _combine(terms, "number", functools.partial(apply, name))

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

        result = then.type if then.type == otherwise.type else "number"
        chances = [term.chance if term.random else term.build for term in (then, otherwise)]
        if result == "bool" and random_branch and chances[0] and chances[1]:
            # One draw for the whole conditional is faster, and keeps transitions factored.
            return self._bernoulli(branching(chances[0], chances[1]))
        random = condition.random or random_branch
        return _Term(branching(then.build, otherwise.build), result, random)

    def _switch(self, subject: _Term, cases: Sequence[Any], scope: Scope) -> _Term:
        # The subject is built once and passed through the binding, in case it is random.
        name = f"switch {len(scope)} {id(cases)}"
        held = _Term(lambda binding, _: binding[name], subject.type)
        labelled = [case for kind, case in cases if kind == "case"]
        defaults = [case for kind, case in cases if kind == "default"]
        if not defaults and len(labelled) < len(self._model.type_to_objects.get(subject.type, "")):
            raise InputError(f"a switch on {subject.type} misses a case and has no default")
        chain = self._term(defaults[0] if defaults else labelled.pop()[1], scope)
        for label, body in reversed(labelled):
            test = self._function("==", [held, self._term(label, scope)])
            chain = self._conditional(test, self._term(body, scope), chain)

        def bound(build: Builder) -> Builder:
            return lambda binding, guard: build(
                {**binding, name: subject.build(binding, guard)}, guard
            )

        if chain.chance:
            return self._bernoulli(bound(chain.chance))
        return _Term(bound(chain.build), chain.type, subject.random or chain.random)

    def _aggregate(
        self, operator: str, variables: list[tuple[str, str]], body: Any, scope: Scope
    ) -> _Term:
        inner = self._extend(scope, variables)
        logical = operator in ("forall", "exists")
        term = self._truth(body, inner) if logical else self._term(body, inner)
        result = "bool" if logical else variables[0][1] if operator.startswith("arg") else "number"
        sizes = {name: len(self._model.type_to_objects[kind]) for name, kind in variables}
        found = aggregates.deciding_non_fluent(operator, body, self._model)
        deciding, parameters = found or ("", [])
        allowed = self._fluents.nonzero(deciding) if deciding else [()]
        bindings = aggregates.groundings(sizes, parameters, allowed, self._spend)

        def build(binding: Binding, guard: int) -> int:
            nodes = (term.build(each, guard) for each in bindings(binding))
            return aggregates.combine(self._graph, operator, nodes)

        if term.random:
            return _Term(build, result, random=True)
        # An aggregate often ignores some variables of its fluent, and is then built only once.
        free = sorted(aggregates.variables_in(body) & scope.keys())
        built: dict[tuple[int, ...], int] = {}

        def remembered(binding: Binding, guard: int) -> int:
            key = tuple([binding[name] for name in free])
            if key not in built:
                built[key] = build(binding, guard)
            return built[key]

        return _Term(remembered, result)

    def _spend(self, terms: int) -> None:
        self._terms += terms
        aggregates.check_terms(self._terms)

    def _extend(self, scope: Scope, variables: list[tuple[str, str]]) -> Scope:
        for _, kind in variables:
            if kind not in self._model.type_to_objects:
                raise unknown_name("type", kind, self._model.type_to_objects)
        return {**scope, **dict(variables)}

    def _bernoulli(self, chance: Builder) -> _Term:
        def build(binding: Binding, guard: int) -> int:
            return self._fluents.distributions().bernoulli(chance(binding, guard), guard)

        return _Term(build, "bool", True, chance)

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

        return self._bernoulli(build) if name == "Bernoulli" else _Term(build, "number", True)

    def _discrete(self, name: str, args: Sequence[Any], scope: Scope) -> _Term:
        objects = self._model.type_to_objects
        if name.endswith("(p)"):
            variable, kind = args[0][1]
            weight = self._term(args[-1][0], self._extend(scope, [(variable, kind)])).build

            def weights(binding: Binding, guard: int) -> list[int]:
                return [weight({**binding, variable: i}, guard) for i in range(len(objects[kind]))]
        else:
            kind = args[0][1]
            cases = {label.removeprefix("@"): body for _, (label, body) in args[1:]}
            if cases.keys() != set(objects.get(kind, ())):
                raise InputError(f"{name} must give one probability for each value of {kind}")
            builders = [self._term(cases[label], scope).build for label in objects[kind]]

            def weights(binding: Binding, guard: int) -> list[int]:
                return [build(binding, guard) for build in builders]

        def build(binding: Binding, guard: int) -> int:
            normalised = not name.startswith("Unnorm")
            return self._fluents.distributions().discrete(
                weights(binding, guard), normalised, guard
            )

        return _Term(build, kind, random=True)


def _type_of(rddl_range: str) -> str:
    return "number" if rddl_range in ("int", "real") else rddl_range


def _combine(terms: Sequence[_Term], result: str, operation: Callable[..., int]) -> _Term:
    builders = [term.build for term in terms]
    return _Term(
        lambda binding, guard: operation(*[build(binding, guard) for build in builders]),
        result,
        any(term.random for term in terms),
    )
