"""Partial orders as users write them: `a, b < D < c`."""

from collections.abc import Sequence
from typing import NamedTuple

from spmn_common.errors import InputError
from spmn_planning.data.words import match_name

Names = str | Sequence[str] | None
"""A list of names, or one string of them with commas between."""
Order = str | Sequence[Names] | None


class Roles(NamedTuple):
    """What a table's columns are for. Columns are given by position."""

    variables: list[int]
    """Observations and decisions, in order."""
    decisions: set[int]
    utilities: list[tuple[int, int]]
    """Each with the number of decisions before it."""
    costs: set[int]
    """The utilities that are subtracted."""


def assign_roles(
    columns: Sequence[str], order: Order, decisions: Names, utility: Names, cost: Names
) -> Roles:
    """Check an order against a table's columns. With nothing given, all are observations."""

    def positions(names: Names) -> list[int]:
        listed = names.split(",") if isinstance(names, str) else list(names or ())
        listed = [names] if isinstance(names, str) and names in columns else listed
        if any(not str(name).strip() for name in listed):
            raise InputError(
                f"A name is missing in '{order if isinstance(order, str) else names}'."
            )
        return [match_name("column", str(name).strip(), columns) for name in listed]

    chosen, gains, costs = set(positions(decisions)), positions(utility), positions(cost)
    valued = list(dict.fromkeys(gains + costs))
    if twice := set(gains).intersection(costs):
        raise InputError(f"'{columns[twice.pop()]}' cannot be both a utility and a cost.")
    if order is None and not chosen and not valued:
        if len(set(columns)) < len(columns):
            raise InputError("Some columns have the same name. Is the table's first row a header?")
        return Roles(list(range(len(columns))), set(), [], set())
    for missing, what in (
        (order is None, "an order"),
        (not chosen, "decisions"),
        (not valued, "a utility or a cost"),
    ):
        if missing and (chosen or valued):
            raise InputError(
                f"A policy needs an order, decisions and a utility, and was not given {what}. "
                'For example: --order "a, b < D < c" --decisions D --utility U.'
            )
    if both := chosen.intersection(valued):
        raise InputError(f"'{columns[both.pop()]}' cannot be both a decision and a utility.")

    variables: list[int] = []
    stages: dict[int, int] = {}
    for group in map(positions, order.split("<") if isinstance(order, str) else order or ()):
        deciding = [column for column in group if column in chosen]
        if 0 < len(deciding) < len(group):
            other = next(column for column in group if column not in chosen)
            raise InputError(
                f"The order does not say whether '{columns[other]}' is known before the decision "
                f"'{columns[deciding[0]]}'. Put '<' between them."
            )
        for column in group:
            if column in variables or column in stages:
                raise InputError(f"'{columns[column]}' appears twice in the order.")
            if column in valued:
                stages[column] = max(1, len(chosen.intersection(variables)))
            else:
                variables.append(column)
    if absent := chosen.difference(variables):
        raise InputError(f"The decision '{columns[min(absent)]}' is not in the order.")
    staged = [(column, stages.get(column, len(chosen))) for column in valued]
    return Roles(variables, chosen, staged, set(costs))
