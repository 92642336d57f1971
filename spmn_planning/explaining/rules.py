"""A policy as rules that give exactly its choices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError, require_at_least
from spmn_planning.circuit.arrays import MAX, NONE, PRODUCT
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.routing import best_group
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Label
from spmn_planning.explaining.conditions import describe_values

_SAMPLED_CASES, _SAMPLED_CELLS = 200_000, 1_000_000
"""Shares are counted in so many drawn cases, or in fewer of a wide table but at least a tenth."""
_RECENT_REGIONS = 50

Codes = frozenset[int]
Region = dict[int, Codes]
"""The values that each variable may have. One that is not listed may have any."""


@dataclass(frozen=True)
class Rule:
    """Where all of its conditions hold, the policy picks one of `choices` at random."""

    decision: str
    conditions: tuple[str, ...]
    choices: tuple[Label, ...]
    share: float
    """Of the cases that the policy meets, those that it covers. No two rules cover the same."""

    def __str__(self) -> str:
        choices = " or ".join(map(str, self.choices))
        premise = f"if {' and '.join(self.conditions)}" if self.conditions else "always"
        return f"{premise}: {self.decision} = {choices}"


def rules(model: Any, most: int = 12) -> list[Rule]:
    """For each decision in turn, up to `most` rules, those that cover the most cases first.

    Every rule is exact. For a first decision, shares are those of the table. They add up to
    less than 1 if `most` cuts the list short.
    """
    require_at_least(1, most=most)
    model = getattr(model, "unrolled", model)
    if not isinstance(model, Network):
        raise InputError("Only a learned model has rules.")
    schema = model.schema
    if not schema.decisions:
        raise InputError("The model has no decisions, so it gives no policy.")
    nothing = np.full((1, len(schema.variables)), MISSING, np.int16)
    count = np.clip(_SAMPLED_CELLS // nothing.size, _SAMPLED_CASES // 10, _SAMPLED_CASES)
    cases = model.queries.sample(nothing, np.array([count]), np.random.default_rng(0))
    found = []
    for stage, index in enumerate(schema.decisions):
        decision, diagram = schema.variables[index], _Diagram(model, stage)
        own = []
        for region, choices, share in diagram.cover(cases, most):
            words = [_condition(schema, each, region[each]) for each in sorted(region)]
            labels = tuple(decision.labels[code] for code in sorted(choices))
            own.append(Rule(decision.name, tuple(words), labels, share))
        found += sorted(own, key=lambda rule: -rule.share)
    return found


def drivers(model: Any) -> dict[str, tuple[str, ...]]:
    """For each decision whose rules rest on a learned score, what drives that."""
    if not isinstance(model, Network):
        return {}
    pairs = enumerate(model.schema.scores)
    return {
        score.decision: score.drivers
        for stage, score in pairs
        if _Diagram(model, stage).asks(model.schema.scored)
    }


def _condition(schema: Schema, variable: int, codes: Codes) -> str:
    if variable + 1 in schema.optional:
        return f"{schema.names[variable + 1]} is {'not ' * (1 in codes)}reached"
    if variable in schema.blank_flags.values():
        return f"{schema.names[variable - 1]} is {'not ' * (0 in codes)}blank"
    if variable in schema.scored and not schema.variables[variable].is_ordered:
        return "the score advises " + " or ".join(
            str(schema.variables[variable].labels[each]) for each in sorted(codes)
        )
    return describe_values(schema.variables[variable], codes)


class _Test(NamedTuple):
    """A node of the diagram. An end has no variable, and one side that holds the choices."""

    variable: int
    sides: tuple[tuple[Codes, int], ...]


class _Diagram:
    """One decision as a function of the history, without the tests that change nothing."""

    def __init__(self, model: Network, stage: int) -> None:
        self._sizes = model.schema.sizes
        self._tests: list[_Test] = []
        self._numbers: dict[_Test, int] = {}
        circuit, decision = model.circuit, model.schema.decisions[stage]
        contexts = np.flatnonzero((circuit.kind == MAX) & (circuit.variable == decision))
        best = best_group(model.routes.scores(stage), model.routes.groups[stage])
        reduced = {
            node: self._numbered(_Test(NONE, ((frozenset(np.flatnonzero(row).tolist()), NONE),)))
            for node, row in zip(contexts.tolist(), best, strict=True)
        }
        kind, variable, low, high, first, child = (each.tolist() for each in circuit[:6])
        for node in np.flatnonzero(model.routes.first_decision <= decision).tolist():
            below = [reduced.get(each) for each in child[first[node] : first[node + 1]]]
            if node in reduced:
                continue
            if kind[node] == PRODUCT:
                reduced[node] = next(each for each in below if each is not None)
                continue
            if kind[node] != MAX:
                codes = range(self._sizes[variable[node]])
                below = [below[not low[node] <= code <= high[node]] for code in codes]
            reduced[node] = self._choice(variable[node], below)  # type: ignore[arg-type]
        self._root = reduced[len(kind) - 1]

    def cover(self, cases: Ints, most: int) -> Iterator[tuple[Region, Codes, float]]:
        """The commonest paths. No case follows two, and those that make one region are joined."""
        found: list[tuple[Region, int, int]] = []
        waiting: list[tuple[Region, int, Ints]] = [({}, self._root, np.arange(len(cases)))]
        while waiting:
            region, node, rows = waiting.pop()
            test = self._tests[node]
            if test.variable == NONE:
                _add(found, region, node, len(rows), self._sizes)
                continue
            for codes, target in test.sides:
                if len(own := rows[np.isin(cases[rows, test.variable], list(codes))]):
                    narrower = region | {test.variable: codes & region.get(test.variable, codes)}
                    waiting.append((narrower, target, own))
        for region, end, count in sorted(found, key=lambda each: -each[2])[:most]:
            yield region, self._tests[end].sides[0][0], count / len(cases)

    def asks(self, variables: frozenset[int]) -> bool:
        return any(each.variable in variables for each in self._tests)

    def _numbered(self, test: _Test) -> int:
        if test not in self._numbers:
            self._numbers[test] = len(self._tests)
            self._tests.append(test)
        return self._numbers[test]

    def _choice(self, variable: int, targets: list[int]) -> int:
        """The node that leads each of a variable's values to its target."""
        sides: dict[int, set[int]] = {}
        for code, target in enumerate(targets):
            if self._tests[target].variable == variable:
                target = next(each for codes, each in self._tests[target].sides if code in codes)
            sides.setdefault(target, set()).add(code)
        if len(sides) == 1:
            return next(iter(sides))
        return self._numbered(
            _Test(variable, tuple((frozenset(codes), target) for target, codes in sides.items()))
        )


def _add(
    found: list[tuple[Region, int, int]], region: Region, end: int, count: int, sizes: Ints
) -> None:
    """Join it to a recent region with the same end, if the two differ in just one variable."""
    for index in range(len(found))[::-1][:_RECENT_REGIONS]:
        other, other_end, other_count = found[index]
        differing = [
            each for each in region.keys() | other.keys() if region.get(each) != other.get(each)
        ]
        if other_end == end and len(differing) == 1:
            (variable,) = differing
            joined = region | {variable: region[variable] | other[variable]}
            if len(joined[variable]) == sizes[variable]:
                del joined[variable]
            del found[index]
            _add(found, joined, end, count + other_count, sizes)
            return
    found.append((region, end, count))
