"""Cutting a numeric column with many values into ranges."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.schema import Variable

MOST_EXACT_NUMBERS = 64
_RANGES = 64
_STEP_DEPTH = 3
_STEP_EVIDENCE = 25.0
"""How many times the noise's variance a step must explain."""
_MOST_CHOICES = 32


def measurement(
    name: str, numbers: Floats, counts: Ints, steps: Iterable[int] = (), ranges: int = _RANGES
) -> Variable:
    """Ranges of equal mass over sorted, distinct numbers, cut also after the positions `steps`."""
    shares = np.cumsum(counts) / counts.sum()
    ends = np.searchsorted(shares, np.arange(1, ranges) / ranges)
    # A value that many rows share, such as zero, gets a range to itself.
    before_heavy = np.flatnonzero(counts > 2 * counts.sum() / ranges) - 1
    ends = np.union1d(np.concatenate([ends, before_heavy]), np.fromiter(steps, np.int64))
    ends = ends[(ends >= 0) & (ends < len(numbers) - 1)]
    cuts = [_roundest(numbers[end], numbers[end + 1]) for end in ends]
    starts = np.concatenate([[0], ends + 1])
    means = np.add.reduceat(numbers * counts, starts) / np.add.reduceat(counts, starts)
    labels = [*(f"up to {cut:.15g}" for cut in cuts), f"over {cuts[-1]:.15g}"]
    return Variable(name, tuple(labels), cuts=tuple(cuts), means=tuple(means.tolist()))


def numeric_variable(
    name: str, seen: Floats, most_whole: int = 0, ranges: int = _RANGES
) -> Variable:
    """A label for each number if they are few, or whole and up to `most_whole`. Else ranges."""
    numbers, counts = np.unique(seen, return_counts=True)
    is_whole = bool((numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53)
    if len(numbers) <= max(MOST_EXACT_NUMBERS, most_whole * is_whole):
        return Variable(name, tuple((numbers.astype(np.int64) if is_whole else numbers).tolist()))
    return measurement(name, numbers.astype(float), counts, ranges=ranges)


def with_steps(variable: Variable, values: Floats, choice: Ints, utility: Floats) -> Variable:
    """Cut also where the utility of a choice steps, so that a threshold can fall right there."""
    known = ~np.isnan(values)
    numbers, entry, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    choice, utility = choice[known], utility[known]
    steps: list[int] = []
    for each in np.argsort(-np.bincount(choice), kind="stable")[:_MOST_CHOICES]:
        if (chosen := choice == each).any():
            centred = utility[chosen] - utility[chosen].mean()
            moments = [np.bincount(entry[chosen], centred**n, len(numbers)) for n in range(3)]
            steps += _steps(np.array(moments), 0, _STEP_DEPTH)
    return measurement(variable.name, numbers, counts, steps)


def _steps(moments: Floats, offset: int, depth: int) -> Iterator[int]:
    """The splits of a regression tree, from the count, sum and sum of squares at each position."""
    rows, total, squares = moments.sum(axis=1)
    left, left_total = moments[:2].cumsum(axis=1)
    balance = left * (rows - left)
    gain = rows * (left_total - left * total / rows) ** 2 / np.where(balance > 0, balance, np.inf)
    best = int(gain.argmax())
    noise = max(squares - total**2 / rows - gain[best], 1e-9 * squares) / rows
    if gain[best] > _STEP_EVIDENCE * noise > 0:
        # The step lies anywhere between this choice's two nearest rows.
        following = best + 1 + int(np.argmax(moments[0, best + 1 :] > 0))
        yield offset + (best + following - 1) // 2
        if depth > 1:
            yield from _steps(moments[:, : best + 1], offset, depth - 1)
            yield from _steps(moments[:, best + 1 :], offset + best + 1, depth - 1)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not including, `high`."""
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high))))
    for digits in range(coarsest, coarsest + 16):
        for point in (low / 2 + high / 2, low):
            if low <= (cut := round(float(point), digits)) < high:
                return cut + 0.0
    return float(low)
