"""The standard errors of a network's choices, as further rows arrive.

A choice's squared error has three parts. Over its rows, they are the variance of the utility gained
before the next decision, and that of the next context's value. The third is what it inherits from
those values' own errors. The network gives the last two at any time, so the first can be read off
the stored error and pooled with the new rows, and a model file needs nothing more.
"""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, MAX, NONE, PRODUCT, UTILITY, Circuit


class _Outlook(NamedTuple):
    """[nodes]: what lies between each node and the next decision."""

    gain: Floats
    """The mean utility gained on the way."""
    future: Floats
    """The mean value of the next decision's context."""
    spread: Floats
    """The variance of that value."""
    inherited: Floats
    """The squared error that `future` takes over from those values."""


class ChoiceNoise:
    """The mean and the variance of what each choice gains before the next decision."""

    def __init__(self, circuit: Circuit) -> None:
        self.slots = slots = np.flatnonzero(circuit.kind[circuit.owners()] == MAX)
        ahead = _outlook(circuit, np.zeros(0))
        child = circuit.child[slots]
        rows = circuit.support[slots]
        sampling = circuit.error[slots] ** 2 - ahead.inherited[child]
        variance = np.maximum(sampling * np.maximum(rows, 1) - ahead.spread[child], 0)
        self._centre = ahead.gain[child] + circuit.weight[slots]
        # As in the values themselves, the prior counts as one more row.
        self._rows = rows + 1.0
        self._deviations = np.zeros(len(slots))
        self._squares = variance * self._rows

    def add(self, slots: Ints, gains: Floats) -> None:
        """Both are [rows, decisions]. A slot may be NONE."""
        is_known = slots != NONE
        choice = np.searchsorted(self.slots, slots[is_known])
        deviation = gains[is_known] - self._centre[choice]
        np.add.at(self._rows, choice, 1.0)
        np.add.at(self._deviations, choice, deviation)
        np.add.at(self._squares, choice, deviation**2)

    def store_errors(self, circuit: Circuit) -> None:
        """For the circuit as it is once it has learned from the rows."""
        variance = np.zeros(len(circuit.child))
        variance[self.slots] = self._squares / self._rows - (self._deviations / self._rows) ** 2
        _outlook(circuit, np.maximum(variance, 0))


@kernel
def _outlook(circuit: Circuit, gain_variance: Floats) -> _Outlook:
    """Unless `gain_variance` is empty, it gives that of each slot, whose error is set from it."""
    kind, _, _, _, first, child, weight, support, error = circuit
    count = len(kind)
    ahead = _Outlook(np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count))
    gain, future, spread, inherited = ahead
    for node in range(count):
        slots = range(first[node], first[node + 1])
        if kind[node] == UTILITY:
            gain[node] = weight[first[node]]
        elif kind[node] == MAX:
            future[node] = -np.inf
            for slot in slots:
                below = child[slot]
                if len(gain_variance):
                    sampling = (gain_variance[slot] + spread[below]) / max(support[slot], 1)
                    error[slot] = np.sqrt(sampling + inherited[below])
                value = weight[slot] + gain[below] + future[below]
                if support[slot] and value > future[node]:
                    future[node] = value
                    inherited[node] = error[slot] ** 2
        elif kind[node] != LEAF:
            # A product's weights are 1, and only one of its children leads to a decision.
            for slot in slots:
                gain[node] += weight[slot] * gain[child[slot]]
                future[node] += weight[slot] * future[child[slot]]
                inherited[node] += weight[slot] ** 2 * inherited[child[slot]]
            for slot in slots:
                gap = 0.0 if kind[node] == PRODUCT else future[child[slot]] - future[node]
                spread[node] += weight[slot] * (spread[child[slot]] + gap**2)
    return ahead
