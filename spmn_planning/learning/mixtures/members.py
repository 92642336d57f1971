"""Fitting one member of the ensemble: a mixture of junction trees that share their shape."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.selection import Selector
from spmn_planning.data.table import Table
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.mixtures.junction_tree import find_parents, to_circuit
from spmn_planning.learning.mixtures.parameters import Parameters

_BATCH_ROWS = 1 << 15
"""A larger table is seen through a fresh sample of this many rows at each step of EM."""
_STRUCTURE_WORK = 1e9
_MOST_STEPS, _PATIENCE, _LEAST_GAIN = 40, 2, 2e-5
_OVERSHOOT = 0.7
"""EM's steps are short, so each is carried this much further."""


@dataclass(frozen=True, order=True)
class Recipe:
    parent_values: int
    """The joint values that a variable's parents may have. At 1 it has none."""
    components: int


class Member(NamedTuple):
    bundle: Bundle
    log_likelihoods: Floats
    """Of the held-out rows, before the member saw them."""


class Workshop:
    """Makes members from one table. With `refit`, each ends by seeing the held-out rows too."""

    def __init__(self, train: Table, held_out: Table, refit: bool, rng: np.random.Generator):
        self._train, self._held_out, self._refit, self._rng = train, held_out, refit, rng
        self._schema = schema = train.schema
        self._may_branch = ~(train.has_gaps | held_out.has_gaps)
        sample = train.at_most(8 * _BATCH_ROWS, rng)
        counts = [
            np.bincount(codes.astype(np.intp) + 1, sample.counts, size + 1)[1:] + 0.5
            for codes, size in zip(sample.codes, schema.sizes, strict=True)
        ]
        self._marginals = np.concatenate([each / each.sum() for each in counts])
        self._usual_row = schema.commonest(self._marginals)

    @functools.cached_property
    def _factorised(self) -> Selector:
        return self._selector([[] for _ in self._schema.sizes])

    def _selector(self, parents: list[list[int]]) -> Selector:
        selector = Selector.of(to_circuit(parents, self._schema.sizes), self._usual_row)
        assert selector is not None
        return selector

    def make(
        self, recipe: Recipe, most_nodes: int, merit: Callable[[Floats], float], deadline: Deadline
    ) -> Member | None:
        """Run EM while the held-out rows' `merit` rises. None if nothing fits the budget."""
        selector = self._shape(recipe.parent_values)
        lanes = min(recipe.components, most_nodes // len(selector.circuit.kind))
        if not lanes:
            return None
        train, rng = self._train, self._rng
        batch = train.at_most(_BATCH_ROWS, rng)
        rows, held_out = selector.select(batch.codes), selector.select(self._held_out.codes)
        counts = batch.counts * (len(train) / len(batch))
        parameters = Parameters(selector, self._schema, self._marginals, rows, counts)
        chances = np.sqrt(batch.counts)
        seeds = rng.choice(len(chances), lanes, lanes > len(chances), chances / chances.sum())
        expected = parameters.seeded(selector.select(batch.codes[:, seeds]))
        sweep = parameters.sweep(expected)

        best, best_merit, stale = None, -np.inf, 0
        for step in range(_MOST_STEPS if lanes > 1 or batch is not train else 1):
            deadline.check()
            found = parameters.expect(rows, counts, sweep)
            if batch is train:
                overshoot = _OVERSHOOT * (step > 1)
                expected = np.maximum(found + overshoot * (found - expected), found / 2)
            else:
                rate = max((step + 1) ** -0.5, len(batch) / len(train))
                expected += np.float32(rate) * (found - expected)
                batch = train.at_most(_BATCH_ROWS, rng)
                rows, counts = (
                    selector.select(batch.codes),
                    batch.counts * (len(train) / len(batch)),
                )
            sweep = parameters.sweep(expected)
            scores = sweep.log_likelihoods(held_out)
            gain = (worth := merit(scores)) - best_merit
            if gain > 0:
                best, best_merit = (expected.copy(), sweep), worth
            stale = 0 if gain > _LEAST_GAIN * abs(worth) else stale + 1
            if (stale >= _PATIENCE and step > _PATIENCE) or recipe == Recipe(1, 1):
                break
        assert best is not None
        expected, sweep = best
        scores = sweep.log_likelihoods(held_out)
        if self._refit:
            expected += parameters.expect(held_out, self._held_out.counts * 1.0, sweep)
        return Member(parameters.bundle(expected), scores)

    def _shape(self, parent_values: int) -> Selector:
        if parent_values == 1:
            return self._factorised
        variables = len(self._usual_row)
        unusual = variables - self._marginals[self._schema.first_slot[:-1] + self._usual_row].sum()
        affordable = int(np.clip(_STRUCTURE_WORK / (variables * (unusual + 1)), 1000, _BATCH_ROWS))
        sample = self._train.at_most(affordable, self._rng)
        # A bootstrap makes the members' trees differ.
        counts = self._rng.poisson(sample.counts * min(1, 32 * _BATCH_ROWS / len(sample)))
        root = int(self._rng.integers(variables))
        parents = find_parents(
            sample, counts, self._factorised, self._may_branch, parent_values, root
        )
        return self._selector(parents)
