"""Aggregates over objects: which groundings count, and how their nodes are combined."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from spmn_common.errors import TooLargeError
from spmn_envs.compiler.graph import Graph

MAX_TERMS = 10_000_000

Binding = dict[str, int]
"""The index of the object that each free variable stands for."""

# For each aggregate, the operators through which one zero factor makes the body count for nothing.
_ZERO_PASSES = {"sum": ("^", "&", "*"), "exists": ("^", "&"), "forall": ("=>",)}
_FOLDS = {"prod": "*", "minimum": "min", "maximum": "max"}


def combine(graph: Graph, apply: Callable[..., int], operator: str, nodes: Iterator[int]) -> int:
    """Aggregate the nodes with `apply`. A logical aggregate stops reading once it is settled."""
    match operator:
        case "forall":
            return graph.all_of(nodes)
        case "exists":
            return graph.any_of(nodes)
        case "sum":
            return graph.total(nodes)
        case "avg":
            listed = list(nodes)
            return graph.apply("/", graph.total(listed), graph.constant(len(listed)))
        case "argmin" | "argmax":
            leader, index = next(nodes), Graph.FALSE
            for position, node in enumerate(nodes, start=1):
                pair = (leader, node) if operator == "argmax" else (node, leader)
                better = apply("<", *pair)
                leader = graph.choice(better, node, leader)
                index = graph.choice(better, graph.constant(position), index)
            return index
    return functools.reduce(functools.partial(apply, _FOLDS[operator]), nodes)


def deciding_non_fluent(operator: str, body: Any, model: Any) -> tuple[str, list[str]] | None:
    """A non-fluent that must be non-zero for the body to count, with its variables."""
    family, symbol = body.etype
    if family == "pvar" and operator in ("sum", "exists"):
        parameters = body.args[1] or []
        plain = all(isinstance(each, str) and each.startswith("?") for each in parameters)
        constant = model.variable_types.get(symbol) == "non-fluent"
        return (symbol, parameters) if constant and plain and parameters else None
    if family == "pvar" or symbol not in _ZERO_PASSES.get(operator, ()):
        return None
    factors = body.args[:1] if symbol == "=>" else body.args
    found = [each for factor in factors if (each := deciding_non_fluent("sum", factor, model))]
    return max(found, key=lambda each: len(each[1]), default=None)


def check_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise TooLargeError(f"its sums and quantifiers have over {MAX_TERMS:,} terms")


def groundings(
    sizes: Mapping[str, int],
    parameters: list[str],
    allowed: Iterable[tuple[int, ...]],
    spend: Callable[[int], None],
) -> Callable[[Binding], Iterator[Binding]]:
    """Extends a binding over the variables in `sizes`, where `parameters` take allowed values.

    `spend` is told of each extension's size before it is made.
    """
    outer = [name for name in parameters if name not in sizes]
    others = [name for name in sizes if name not in parameters]
    matches: dict[tuple[int, ...], list[Binding]] = {}
    for objects in allowed:
        match = dict(zip(parameters, objects, strict=True))
        if tuple(match[name] for name in parameters) == objects:
            matches.setdefault(tuple(match[name] for name in outer), []).append(match)
    check_terms(math.prod(sizes[name] for name in others))
    combinations = [
        dict(zip(others, objects, strict=True))
        for objects in itertools.product(*(range(sizes[name]) for name in others))
    ]

    def extend(binding: Binding) -> Iterator[Binding]:
        own = matches.get(tuple([binding[name] for name in outer]), ())
        spend(len(own) * len(combinations))
        return ({**binding, **match, **each} for match in own for each in combinations)

    return extend


def variables_in(tree: Any) -> set[str]:
    if isinstance(tree, str):
        return {tree} if tree.startswith("?") else set()
    if hasattr(tree, "etype"):
        return variables_in(tree.args)
    return set().union(*map(variables_in, tree)) if isinstance(tree, list | tuple) else set()
