"""From expected counts to a bundle's weights: the M step."""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.arrays import NONE
from spmn_planning.circuit.bundles import Bundle
from spmn_planning.circuit.selection import Selection, Selector
from spmn_planning.circuit.sweep import Sweep
from spmn_planning.data.schema import Schema
from spmn_planning.learning.statistics import prior_rows, smooth

_LANE_PRIOR_ROWS = 2.0
"""How many rows' worth of belief a lane takes from the whole table."""
_SEED_ROWS = 0.3
_LEAST_SMOOTH_SIZE = 9
_MOST_BELL_ROWS = 20
"""For each value of a quantity."""


def _adder(group: Ints, groups: int) -> sparse.csr_array:
    """Adds up the entries of each group, and leaves out those of group NONE."""
    entries = np.flatnonzero(group != NONE)
    ones = np.ones(len(entries), np.float32)
    return sparse.csr_array((ones, (group[entries], entries)), (groups, len(group)))


class Parameters:
    """Works on the slots of one circuit, for any number of lanes, in single precision."""

    def __init__(
        self, selector: Selector, schema: Schema, marginals: Floats, rows: Selection, counts: Floats
    ) -> None:
        circuit = selector.circuit
        self.selector, self._owners = selector, circuit.owners()
        self._slots = len(self._owners)
        self._by_variable = _adder(selector.variable, len(schema.variables))
        self._by_node = _adder(self._owners, len(circuit.kind))
        variable = selector.variable[: self._slots]
        self._is_fixed = variable == NONE
        code = np.arange(self._slots) - circuit.first[self._owners]
        value = np.where(self._is_fixed, 0, schema.first_slot[variable] + code)

        everywhere = self.expect(
            rows, counts, Sweep(np.zeros((len(selector.variable) + 1, 1), "f4"))
        )
        pooled = everywhere[: self._slots]
        self._prior = smooth(pooled, self._totals(pooled), marginals[value, None]).astype("f4")
        is_smooth = np.array([each.is_quantity for each in schema.variables])
        is_smooth &= schema.sizes >= _LEAST_SMOOTH_SIZE
        smoothed = np.flatnonzero(is_smooth[variable] & ~self._is_fixed)
        self._bells = None
        if len(smoothed):
            below = marginals.cumsum() - np.arange(len(schema.sizes)).repeat(schema.sizes)
            scores = ndtri(np.clip(below - marginals / 2, 1e-9, 1 - 1e-9))
            self._bells = _Bells(
                smoothed,
                self._owners[smoothed],
                variable[smoothed],
                scores[value[smoothed]],
                marginals[value[smoothed]],
            )

    def expect(self, rows: Selection, counts: Floats, sweep: Sweep) -> Floats:
        """The E step: the rows that each lane expects at each slot, and lastly in all."""
        return self._with_usual(sweep.expected(rows, counts))

    def seeded(self, rows: Selection) -> Floats:
        """Counts under which each lane leans a little towards one row."""
        lanes = len(rows.starts) - 1
        expected = np.zeros((len(self.selector.variable) + 1, lanes), np.float32)
        expected[rows.slots, np.arange(lanes).repeat(np.diff(rows.starts))] = _SEED_ROWS
        expected[-1] = _SEED_ROWS
        return self._with_usual(expected)

    def sweep(self, expected: Floats) -> Sweep:
        weights, shares = self._maximise(expected)
        return Sweep(self.selector.differences(np.log(weights), np.log(shares)))

    def bundle(self, expected: Floats) -> Bundle:
        weights, shares = self._maximise(expected.astype(float))
        return Bundle.in_shape_of(self.selector.circuit, weights, shares)

    def _maximise(self, expected: Floats) -> tuple[Floats, Floats]:
        counts = expected[: self._slots]
        weights = counts + _LANE_PRIOR_ROWS * self._prior
        if self._bells:
            weights[self._bells.slots] += self._bells.prior_counts(counts)
        weights /= self._totals(weights)
        weights[self._is_fixed] = 1
        shares = expected[-1] + 0.1
        return weights, shares / shares.sum()

    def _totals(self, counts: Floats) -> Floats:
        return (self._by_node @ counts)[self._owners]

    def _with_usual(self, expected: Floats) -> Floats:
        others = self._by_variable @ expected[:-1]
        expected[self.selector.usual] = np.maximum(expected[-1] - others, 0)
        return expected


class _Bells:
    """Neighbouring values of a quantity share strength, through a bell curve fitted to each leaf.

    The curve lies over the values' normal scores, so it suits a skewed quantity too. It counts for
    as many rows as the counts' scatter about it warrants.
    """

    def __init__(
        self, slots: Ints, owners: Ints, variable: Ints, scores: Floats, marginals: Floats
    ) -> None:
        self.slots = slots
        _, first, self._node = np.unique(owners, return_index=True, return_inverse=True)
        self._variable = variable[first]
        self._by_node = _adder(self._node, len(first))
        self._most_rows = _MOST_BELL_ROWS * np.bincount(self._node)
        self._scores = scores[:, None].astype(np.float32)
        self._widths = (marginals * np.exp(scores**2 / 2))[:, None].astype(np.float32)

    def prior_counts(self, counts: Floats) -> Floats:
        counts, add, node = counts[self.slots], self._by_node, self._node
        rows = add @ counts
        mean = add @ (counts * self._scores) / (rows + 0.5)
        squares = (self._scores - mean[node]) ** 2
        variance = (add @ (counts * squares) + 0.5) / (rows + 0.5)
        bell = self._widths * np.exp(np.maximum(squares / (-2 * variance)[node], -30))
        bell /= (add @ bell)[node]

        errors = add @ (counts - rows[node] * bell) ** 2
        strength = prior_rows(self._variable[:, None], errors, rows, add @ bell**2)[self._variable]
        return np.minimum(strength, self._most_rows)[node, None] * bell
