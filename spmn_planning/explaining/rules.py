"""A policy as rules that give exactly its choices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import InputError, require_at_least
from spmn_planning.circuit.arrays import MAX, NONE, PRODUCT
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.routing import best_group
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Label
from spmn_planning.explaining.conditions import describe_values

_SAMPLED_CASES = 20_000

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
    """Of the cases that the policy meets, those that this rule covers and no earlier one does."""

    def __str__(self) -> str:
        choices = " or ".join(map(str, self.choices))
        premise = f"if {' and '.join(self.conditions)}" if self.conditions else "always"
        return f"{premise}: {self.decision} = {choices}"


def rules(model: Any, most: int = 12) -> list[Rule]:
    """For each decision in turn, up to `most` rules, those that cover the most cases first.

    Every rule is exact. Shares are estimated from cases that the network itself draws, and add up
    to less than 1 if `most` cuts the list short.
    """
    require_at_least(1, most=most)
    model = getattr(model, "unrolled", model)
    if not isinstance(model, Network):
        raise InputError("Only a learned model has rules.")
    schema = model.schema
    if not schema.decisions:
        raise InputError("The model has no decisions, so it gives no policy.")
    nothing = np.full((1, len(schema.variables)), MISSING, np.int16)
    cases = model.queries.sample(nothing, np.array([_SAMPLED_CASES]), np.random.default_rng(0))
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


def _condition(schema: Schema, variable: int, codes: Codes) -> str:
    if variable + 1 in schema.optional:
        return f"{schema.names[variable + 1]} is {'not ' * (1 in codes)}reached"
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
        """Widen the path of the commonest case that is not yet covered, again and again."""
        left = cases
        while len(left) and most:
            region, end = self._commonest_path(left)
            for variable in sorted(region):
                region = self._widened(region, variable, end)
            covered = _within(left, region)
            yield region, self._tests[end].sides[0][0], covered.sum().item() / len(cases)
            left, most = left[~covered], most - 1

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

    def _commonest_path(self, cases: Ints) -> tuple[Region, int]:
        region: Region = {}
        node = self._root
        while (test := self._tests[node]).variable != NONE:
            follow = [np.isin(cases[:, test.variable], list(codes)) for codes, _ in test.sides]
            side = int(np.argmax([each.sum() for each in follow]))
            codes, node = test.sides[side]
            region[test.variable] = codes & region.get(test.variable, codes)
            cases = cases[follow[side]]
        return region, node

    def _widened(self, region: Region, variable: int, end: int) -> Region:
        """Let a variable take every value that still leads to the same end."""
        rest = {other: codes for other, codes in region.items() if other != variable}
        everything = frozenset(range(self._sizes[variable]))
        harmful: dict[int, Codes] = {}

        def leading_astray(node: int) -> Codes:
            test = self._tests[node]
            if test.variable == NONE:
                return frozenset() if node == end else everything
            if node not in harmful:
                harmful[node] = frozenset().union(
                    *(
                        leading_astray(target)
                        & (codes if test.variable == variable else everything)
                        for codes, target in test.sides
                        if codes & rest.get(test.variable, codes)
                    )
                )
            return harmful[node]

        safe = everything - leading_astray(self._root)
        if safe == everything:
            return rest
        # Grow a range outwards only, so that it stays one range.
        own = region[variable]
        if len(everything) > 8 and len(own) == max(own) - min(own) + 1:
            low = max((code for code in everything - safe if code < min(own)), default=-1)
            high = min(
                (code for code in everything - safe if code > max(own)), default=len(everything)
            )
            safe = frozenset(range(low + 1, high))
        return rest | {variable: safe | own}


def _within(cases: Ints, region: Region) -> Bools:
    inside = np.ones(len(cases), bool)
    for variable, codes in region.items():
        inside &= np.isin(cases[:, variable], list(codes))
    return inside
