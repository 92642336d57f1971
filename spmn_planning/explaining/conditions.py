"""A set of a variable's values, in the user's own words."""

import itertools
from collections.abc import Collection

from spmn_planning.data.variable import Variable

_LEAST_RANGE_SIZE = 5
"""Fewer numbers than this are listed, not given as a range."""


def describe_values(variable: Variable, codes: Collection[int]) -> str:
    """For example `fever = yes`, `ward is not A or B`, or `38.5 < temperature <= 40`."""
    name, labels, low, high = variable.name, variable.labels, min(codes), max(codes)
    is_run = variable.is_ordered and len(codes) == high - low + 1
    if is_run and (variable.cuts or (len(codes) > 1 and len(labels) >= _LEAST_RANGE_SIZE)):
        # A number's range has its upper end, and a period its start.
        after, before = ("<", "<=") if variable.kind == "number" else ("<=", "<")
        if high == len(labels) - 1:
            return f"{name} {after.replace('<', '>')} {variable.above(low - 1)}"
        start = f"{variable.above(low - 1)} {after} " if low else ""
        return f"{start}{name} {before} {variable.above(high)}"
    if variable.cuts or (variable.is_quantity and len(codes) > _LEAST_RANGE_SIZE):
        ordered = sorted(codes)
        runs = itertools.groupby(ordered, lambda code: code - ordered.index(code))
        return f"({' or '.join(describe_values(variable, [*run]) for _, run in runs)})"
    if len(codes) == 1:
        return f"{name} = {labels[low]}"
    others = set(range(len(labels))).difference(codes)
    word, listed = ("is", codes) if len(codes) <= len(others) + 1 else ("is not", others)
    return f"{name} {word} " + " or ".join(str(labels[code]) for code in sorted(listed))
