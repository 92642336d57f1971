"""The value of an afterstate: a perceptron with two hidden layers."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import vector_kernel
from spmn_envs.compiler.afterstates import Afterstates, Forecaster

CLOCK_FEATURES = 3
_ROWS_AT_ONCE = 256
"""So many rows of the first hidden layer stay in the processor's cache."""


class Weights(NamedTuple):
    """Of float32. The inputs are an afterstate's features, then those of the clock."""

    first: Floats
    """[inputs, first units]"""
    first_bias: Floats
    second: Floats
    """[first units, second units]"""
    second_bias: Floats
    last: Floats
    """[second units, 1]"""
    last_bias: Floats


def clock_features(horizon: int) -> Floats:
    """[steps left, CLOCK_FEATURES]: the share that is left, and how near the end is, twice over."""
    steps = np.arange(horizon + 1)
    features = [2 * steps / horizon - 1, np.exp(-steps / 2), np.exp(-steps / 6)]
    return 2 * np.stack(features, axis=1, dtype=np.float32)


class Evaluator:
    """Weights, laid out for the afterstates of one forecaster."""

    def __init__(self, weights: Weights, forecaster: Forecaster, horizon: int) -> None:
        first = weights.first
        self._arrays = (
            first[forecaster.term_feature] * forecaster.term_value[:, None],
            first[forecaster.real_feature],
            weights.first_bias + clock_features(horizon) @ first[-CLOCK_FEATURES:],
            weights.second,
            weights.second_bias,
            weights.last.ravel(),
            weights.last_bias[0],
        )

    def __call__(
        self, afterstates: Afterstates, first: Ints, steps_left: Ints
    ) -> tuple[Floats, Ints]:
        """Each pair's value, and a number that it shares with its state's first if alike."""
        return _evaluate(afterstates.terms, afterstates.reals, first, steps_left, *self._arrays)


@vector_kernel
def _evaluate(
    terms: Ints,
    reals: Floats,
    first: Ints,
    steps_left: Ints,
    term_weights: Floats,
    real_weights: Floats,
    clock_bias: Floats,
    second: Floats,
    second_bias: Floats,
    last: Floats,
    last_bias: float,
) -> tuple[Floats, Ints]:
    """An action changes few features, so the first layer starts from that of the state's first."""
    pairs = len(terms)
    units = len(second)
    one = np.uint64(1)
    rows = min(pairs, _ROWS_AT_ONCE)
    hidden = np.empty((rows, units), np.float32)
    deeper = np.empty((rows, len(last)), np.float32)
    usual = np.empty(units, np.float32)
    sums = np.empty(units, np.float32)
    distinct = np.empty(pairs, np.int64)
    values = np.empty(pairs, np.float32)
    waiting = done = 0
    for state in range(len(first) - 1):
        base = first[state]
        for unit in range(units):
            usual[unit] = clock_bias[steps_left[state], unit]
        for pair in range(base, first[state + 1]):
            differs = pair == base
            for unit in range(units):
                sums[unit] = usual[unit]
            for word in range(terms.shape[1]):
                bits = terms[pair, word]
                changes = bits if pair == base else bits ^ terms[base, word]
                while changes:
                    bit = trailing_zeros(changes)
                    changes &= changes - one
                    term = np.uint64(64 * word) + bit
                    sign = np.float32(1) if bits >> bit & one else np.float32(-1)
                    differs = True
                    for unit in range(units):
                        sums[unit] += sign * term_weights[term, unit]
            for row in range(len(reals)):
                change = np.float32(reals[row, pair] - (0 if pair == base else reals[row, base]))
                if change:
                    differs = True
                    for unit in range(units):
                        sums[unit] += change * real_weights[row, unit]
            for unit in range(units if pair == base else 0):
                usual[unit] = sums[unit]
            distinct[pair] = done + waiting if differs else distinct[base]
            if differs:
                for unit in range(units):
                    hidden[waiting, unit] = max(sums[unit], np.float32(0))
                waiting += 1
            if waiting == rows or (waiting and pair == pairs - 1):
                np.dot(hidden[:waiting], second, deeper[:waiting])
                for row in range(waiting):
                    total = np.float32(last_bias)
                    for unit in range(len(last)):
                        total += (
                            max(deeper[row, unit] + second_bias[unit], np.float32(0)) * last[unit]
                        )
                    values[done + row] = total
                done += waiting
                waiting = 0
    return values[distinct], distinct
