"""The one rule by which numbers, dates and times become a variable."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.cells import Kind, read_cells, spell
from spmn_planning.data.dates import DAY, roundest_moment
from spmn_planning.data.variable import Label, Variable

MOST_EXACT_NUMBERS = 64
"""Up to this many are each a value: they take no more room than a table's ranges would."""
_ROWS_PER_STATE = 20
"""A whole number that recurs this often has the rows to be learned about on its own."""
_STEP_DEPTH = 3
"""Up to seven steps for each choice."""
_STEP_EVIDENCE = 25.0
"""How many times the noise's variance a step must explain: five standard errors."""
_MOST_CHOICES = 32
"""Steps are sought for the commonest choices only, since each takes a pass over the rows."""


class Outcomes(NamedTuple):
    """[rows]: the choice that was made next, and the utility."""

    choice: Ints
    utility: Floats


@dataclass(frozen=True)
class Binning:
    """Few numbers are each a value, and many are cut into ranges of equal mass.

    The variable that comes of it turns numbers into codes: see `Variable.bins`.
    """

    ranges: int = 64
    most_states: int = 0
    """Up to this many whole numbers are each a value too if they keep recurring, as a grid's do."""

    def fit(
        self,
        name: str,
        numbers: Floats,
        counts: Ints,
        kind: Kind = "number",
        steps: Iterable[int] = (),
    ) -> Variable:
        """From sorted, distinct numbers. A range also ends at each of the positions `steps`."""
        numbers = numbers.astype(float)
        if len(numbers) > MOST_EXACT_NUMBERS and not (
            kind == "number" and self._are_states(numbers, counts)
        ):
            return _in_ranges(name, numbers, counts, kind, self._ends(counts, steps))
        if kind == "number":
            return Variable(name, tuple(map(as_label, numbers.tolist())))
        labels = tuple(spell(each, kind) for each in numbers.tolist())
        if len(labels) == 1:
            return Variable(name, labels)
        each_alone = _in_ranges(name, numbers, counts, kind, np.arange(len(numbers) - 1))
        return dataclasses.replace(each_alone, labels=labels)

    def fit_observed(self, name: str, labels: Sequence[Label] | None, seen: Floats) -> Variable:
        """From an observation of trajectories: plain numbers, or indices into `labels`."""
        if not labels:
            return self.fit(name, *np.unique(seen, return_counts=True))
        if isinstance(labels[0], str):
            meanings, kind, doubt = read_cells(labels)
            if kind != "number" and not doubt and None not in meanings:
                moments = np.array(meanings, float)[seen.astype(np.intp)]
                return self.fit(name, *np.unique(moments, return_counts=True), kind)
        return Variable(name, tuple(labels))

    def _are_states(self, numbers: Floats, counts: Ints) -> bool:
        most = min(self.most_states, counts.sum() // _ROWS_PER_STATE)
        return len(numbers) <= most and not (numbers % 1).any()

    def _ends(self, counts: Ints, steps: Iterable[int]) -> Ints:
        """The positions of the numbers after which to cut."""
        shares = np.cumsum(counts) / counts.sum()
        quantiles = np.searchsorted(shares, np.arange(1, self.ranges) / self.ranges)
        # A value that many rows share, such as zero, gets a range to itself.
        before_heavy = np.flatnonzero(counts > 2 * counts.sum() / self.ranges) - 1
        ends = np.unique(np.concatenate([quantiles, before_heavy, np.fromiter(steps, np.int64)]))
        return ends[(ends >= 0) & (ends < len(counts) - 1)]


def as_label(number: float) -> Label:
    return int(number) if number.is_integer() else number


def _in_ranges(name: str, numbers: Floats, counts: Ints, kind: Kind, ends: Ints) -> Variable:
    starts = np.append(0, ends + 1)
    sizes = np.diff(starts, append=len(numbers))
    shares = counts / np.add.reduceat(counts, starts).repeat(sizes)
    means = np.add.reduceat(numbers * shares, starts).clip(
        numbers[starts], numbers[starts + sizes - 1]
    )
    gaps = list(zip(numbers[ends].tolist(), numbers[ends + 1].tolist(), strict=True))
    if kind == "number":
        cuts = [_roundest(*gap) for gap in gaps]
        labels = [*(f"up to {spell(cut)}" for cut in cuts), f"over {spell(cuts[-1])}"]
    else:
        # People cut time where a period starts, so each range stops just short of its boundary.
        moments = [roundest_moment(*gap, is_date=kind == "date") for gap in gaps]
        cuts = [math.nextafter(each, -math.inf) for each in moments]
        labels = [f"before {spell(each, kind)}" for each in moments]
        labels.append(f"from {spell(moments[-1], kind)}")
        if grain := next((each for each in (DAY, 60, 1) if not (numbers % each).any()), None):
            means = np.round(means / grain) * grain
    span = numbers[0].item(), numbers[-1].item()
    return Variable(name, tuple(labels), False, tuple(cuts), tuple(means.tolist()), kind, span)


def utility_steps(values: Floats, outcomes: Outcomes) -> Iterator[int]:
    """The positions among the sorted, distinct values after which some choice's utility steps."""
    is_known = ~np.isnan(values)
    numbers, position = np.unique(values[is_known], return_inverse=True)
    choice, utility = (each[is_known] for each in outcomes)
    for each in np.argsort(-np.bincount(choice), kind="stable")[:_MOST_CHOICES]:
        if (chosen := choice == each).any():
            centred = utility[chosen] - utility[chosen].mean()
            centred /= np.abs(centred).max() or 1
            moments = [np.bincount(position[chosen], centred**n, len(numbers)) for n in range(3)]
            yield from _steps(np.array(moments), 0, _STEP_DEPTH)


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
    coarsest = -min(math.ceil(math.log10(max(abs(low), abs(high)))), 306)
    for digits in range(coarsest, coarsest + 17):
        for point in (low / 2 + high / 2, low):
            if low <= (cut := round(float(point), digits)) < high:
                return cut + 0.0
    return float(low)
