"""The default series of SPNs. Each iteration fits one more member, and keeps it if it helps."""

import functools
from collections.abc import Iterator

import numpy as np

from spmn_common.arrays import dot
from spmn_planning.circuit.network import Network
from spmn_planning.data.table import Table
from spmn_planning.learning.anytime import Split, Step
from spmn_planning.learning.limits import UNLIMITED, Deadline
from spmn_planning.learning.mixtures.ensemble import Ensemble
from spmn_planning.learning.mixtures.members import Recipe, Workshop

_MOST_HELD_OUT_ROWS = 1 << 14
_ROWS_PER_PARAMETER = 64
_MOST_PARENT_VALUES, _MOST_COMPONENTS = 128, 512
_MOST_WEIGHTS = 1 << 21
"""In one member."""


def mixture_steps(
    split: Split, most_nodes: int | None, seed: int | None, deadline: Deadline
) -> Iterator[Step]:
    rng, budget = np.random.default_rng(seed), most_nodes or UNLIMITED
    held_out = split.held_out.at_most(_MOST_HELD_OUT_ROWS, rng)
    workshop = Workshop(split.train, held_out, split.whole is not split.train, rng)
    counts = held_out.counts * 1.0
    first = workshop.make(Recipe(1, 1), UNLIMITED, functools.partial(dot, counts), deadline)
    assert first is not None
    ensemble = Ensemble.of([(Recipe(1, 1), first)], counts)
    model = Network(ensemble.bundles, held_out.schema, rows=len(split.whole))
    yield Step(model, Recipe(1, 1), ensemble.log_likelihood, is_best=True, may_stop=False)

    menu = _Menu(split.train)
    while True:
        recipe, is_best = menu.choose(ensemble), False
        if member := workshop.make(recipe, budget - 1, ensemble.merit, deadline):
            larger = Ensemble.of([*ensemble.members, (recipe, member)], counts)
            larger = larger.pruned(counts, budget)
            is_best = larger.log_likelihood > ensemble.log_likelihood + 1e-9
            if is_best:
                ensemble, model = (
                    larger,
                    Network(larger.bundles, held_out.schema, rows=len(split.whole)),
                )
        menu.record(recipe, is_best)
        yield Step(model, recipe, ensemble.log_likelihood, is_best, may_stop=not menu.openers)


class _Menu:
    """Chooses recipes: a few that rise in size, then those near the members that matter most."""

    def __init__(self, table: Table) -> None:
        sizes = table.schema.sizes
        self._largest = max(1, _MOST_WEIGHTS // int(sizes.sum()))
        affordable = len(table) / _ROWS_PER_PARAMETER
        size = 2 ** round(np.log2(np.clip(affordable, 16, max(16, min(256, self._largest)))))
        plans = [(1, size // 8), (16, 1), (1, size // 2), (4, size // 8), (32, size // 32)]
        self.openers = [Recipe(values, max(1, components)) for values, components in plans]
        self._tries: dict[Recipe, int] = {Recipe(1, 1): UNLIMITED}
        self._failures: dict[Recipe, int] = {}

    def choose(self, ensemble: Ensemble) -> Recipe:
        if self.openers:
            return self.openers.pop(0)
        worth: dict[Recipe, float] = {}
        for (recipe, _), weight in zip(ensemble.members, ensemble.weights, strict=True):
            for near in self._near(recipe):
                worth[near] = max(worth.get(near, 0), weight * (1 if near == recipe else 0.8))
        return max(
            worth,
            key=lambda each: (
                worth[each] / (1 + self._tries.get(each, 0) / 4) / 4 ** self._failures.get(each, 0)
            ),
        )

    def record(self, recipe: Recipe, has_helped: bool) -> None:
        self._tries[recipe] = self._tries.get(recipe, 0) + 1
        self._failures[recipe] = self._failures.get(recipe, 0) + (not has_helped)

    def _near(self, recipe: Recipe) -> list[Recipe]:
        values, components = recipe.parent_values, recipe.components
        moves = [(1, 1), (1, 2), (2, 1), (2, 0.5), (0.5, 2), (1, 0.5)]
        nearby = [Recipe(int(values * wider), int(components * more)) for wider, more in moves]
        return [recipe] + [
            each
            for each in nearby
            if 0 < each.parent_values <= _MOST_PARENT_VALUES
            and 0 < each.components <= _MOST_COMPONENTS
            and each.parent_values * each.components <= self._largest
        ]
