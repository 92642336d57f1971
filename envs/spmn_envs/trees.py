"""Reading pyRDDLGym's expression trees."""

import textwrap
from collections.abc import Iterator
from typing import Any

from spmn_envs import upstream

_LONGEST_QUOTE = 100


def operands(expression: Any) -> list[Any]:
    """The expressions directly inside this one, in the order written."""
    found = []
    waiting = [expression.args]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list | tuple):
            waiting += reversed(part)
        elif hasattr(part, "etype"):
            found.append(part)
    return found


def walk(expression: Any) -> Iterator[Any]:
    """The expression, and every one inside it."""
    waiting = [expression]
    while waiting:
        yield (latest := waiting.pop())
        waiting += operands(latest)


def names_in(expression: Any) -> set[str]:
    """The fluents that it reads, and any variables and objects that it takes as values."""
    return {each.args[0] for each in walk(expression) if each.is_pvariable_expression()}


def conjuncts(expression: Any) -> list[Any]:
    if expression.etype in (("boolean", "^"), ("boolean", "&")):
        return [part for side in expression.args for part in conjuncts(side)]
    return [expression]


def quote(expression: Any) -> str:
    """The start of an expression, as RDDL."""
    written = upstream.RDDLDecompiler().decompile_expr(expression)
    return textwrap.shorten(written, _LONGEST_QUOTE, placeholder=" ...")
