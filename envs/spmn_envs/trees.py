"""Reading pyRDDLGym's expression trees."""

import textwrap
from collections.abc import Iterator
from typing import Any

from spmn_envs import upstream

# Enough to recognise an expression by, in a message of a line or two.
_LONGEST_QUOTE = 100
_DEEPEST_QUOTE = 5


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
    written = upstream.RDDLDecompiler().decompile_expr(_pruned(expression, _DEEPEST_QUOTE))
    return textwrap.shorten(written, _LONGEST_QUOTE, placeholder=" ...")


def _pruned(part: Any, depth: int) -> Any:
    if isinstance(part, list | tuple):
        return type(part)(_pruned(each, depth) for each in part)
    if not hasattr(part, "etype"):
        return part
    content = _pruned((part[0], part[1]), depth - 1) if depth else ("pvar_expr", ("...", None))
    return type(part)(content)
