"""Summing out empty cells for the grower, whose splits need every value.

Each cell is drawn from its distribution given the rest of its row, under a mixture that EM fits
with the gaps summed out exactly.
"""

import dataclasses
import itertools

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.data.schema import Schema
from spmn_planning.data.table import Table, group_rows
from spmn_planning.data.variable import MISSING, Variable
from spmn_planning.learning.anytime import Split
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.mixtures.search import mixture_steps

_ITERATIONS, _MOST_CELLS, _NODES_PER_VARIABLE = 8, 1 << 18, 400
"""The mixture is kept modest, since the first iteration waits for it."""
_MOST_RANGES, _MOST_OUTCOMES = 8, 32


def without_gaps(split: Split, seed: int | None) -> Split:
    tables = list({id(table): table for table in split}.values())
    if not any(table.has_gaps.any() for table in tables):
        return split
    outcome = _Outcomes(split.whole)
    rng = np.random.default_rng(seed)
    rows = max(1_000, _MOST_CELLS // len(split.whole.codes))
    sample = outcome.folded_into(split.whole.at_most(rows, rng))
    budget = _NODES_PER_VARIABLE * len(sample.codes)
    steps = mixture_steps(Split.of(sample, None, seed), budget, seed, Deadline())
    *_, last = itertools.islice(steps, _ITERATIONS)

    def filled(table: Table) -> Table:
        rows = outcome.folded_into(table).rows
        is_gapped = (rows == MISSING).any(axis=1)
        if not is_gapped.any():
            return table
        gapped, whole = np.flatnonzero(is_gapped), np.flatnonzero(~is_gapped)
        drawn = last.model.queries.sample(rows[gapped], table.counts[gapped], rng)
        source = np.concatenate([whole, gapped.repeat(table.counts[gapped])])
        codes = table.codes[:, source]
        codes = np.where(codes == MISSING, np.vstack([rows[whole], drawn]).T, codes)
        counts = np.where(is_gapped, 1, table.counts)[source]
        kind, example = group_rows([source, *codes], len(source))
        return dataclasses.replace(
            table.take(source[example], np.bincount(kind, counts).astype(np.int64)),
            codes=codes.take(example, axis=1),
        )

    done = {id(table): filled(table) for table in tables}
    return Split(*(done[id(table)] for table in split))


class _Outcomes:
    """Turns each decision into an observation of its choice and the utility's range together.

    An observation that matters only through the two of them then shows in a single pair.
    """

    def __init__(self, table: Table) -> None:
        schema, total = table.schema, table.utilities.sum(axis=0)
        self._cuts = []
        variables = [dataclasses.replace(each, is_decision=False) for each in schema.variables]
        for decision in schema.decisions:
            ranges = int(np.clip(_MOST_OUTCOMES // schema.sizes[decision], 2, _MOST_RANGES))
            levels = np.arange(1, ranges) / ranges
            cuts = np.quantile(total, levels, weights=table.counts, method="inverted_cdf")
            self._cuts.append(np.unique(cuts))
            size = schema.sizes[decision] * (len(self._cuts[-1]) + 1)
            variables[decision] = Variable(variables[decision].name, tuple(map(str, range(size))))
        self._schema = Schema(tuple(variables))

    def folded_into(self, table: Table) -> Table:
        codes: Ints = table.codes.astype(np.int16)
        for decision, cuts in zip(table.schema.decisions, self._cuts, strict=True):
            codes[decision] *= len(cuts) + 1
            codes[decision] += cuts.searchsorted(table.utilities.sum(axis=0))
        return Table(self._schema, codes, table.utilities[:0], table.counts)
