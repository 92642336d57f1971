"""Trees for what a sum of features leaves, added for as long as held-out rows gain."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.kernels import kernel
from spmn_planning.data.expansion import HIGH, INPUT, LEAF, LOW, YES
from spmn_planning.learning.effects.cases import MODELS, Cases
from spmn_planning.learning.effects.shrinkage import Response

_LEAST_ROWS = 5.0
"""On each side of a split, in rows of average weight."""


class Style(NamedTuple):
    depth: int
    rate: float
    least_gain: float
    """In the noise's variances."""
    prior_rows: float
    most_rounds: int
    patience: int


GENTLE = Style(3, 0.25, 8.0, 20.0, 100, 3)
"""Many small corrections."""
STEPS = Style(4, 1.0, 18.0, 0.01, 3, 1)
"""A few sure ones, for an effect that changes at thresholds."""


class Asked(NamedTuple):
    """What trees may ask about."""

    codes: Ints
    """[rows, inputs]"""
    first_slot: Ints
    """As in an `Expansion`."""
    is_ordered: Bools

    @classmethod
    def of(cls, codes: Ints, sizes: Ints, is_ordered: list[bool]) -> "Asked":
        by_row = np.ascontiguousarray(codes.T, np.int16)
        return cls(by_row, offsets(sizes + 1), np.array(is_ordered, bool))


class Tree(NamedTuple):
    multiplier: int
    nodes: Ints
    leaves: Floats


class Boosted(NamedTuple):
    sums: Floats
    """[models, multipliers, rows]"""
    trees: list[Tree]
    """Of the model of all the rows."""
    loss: float
    """On held-out rows."""


def boost(
    asked: Asked, multipliers: Floats, response: Response, start: Floats, cases: Cases, style: Style
) -> Boosted:
    """Add to `start`, which is [models, rows], trees that each scale one of the `multipliers`."""
    fitted = start.copy()
    sums = np.zeros((MODELS, *multipliers.shape), np.float32)
    trees: list[Tree] = []
    best = Boosted(sums.copy(), [], response.loss(cases.crossed(fitted)))
    loss, idle = best.loss, 0
    for _ in range(style.most_rounds if asked.codes.size else 0):
        noise = 1.0 if response.is_binary else loss / len(cases)
        for index, multiplier in enumerate(multipliers):
            slopes, curvatures = response.working(fitted)
            for model, unseen in enumerate(cases.held_out):
                moments = slopes[model] * multiplier, curvatures[model] * multiplier**2
                limits = style.depth, style.least_gain * max(noise, 1e-9), style.prior_rows
                nodes, leaves, ends = _grow(*asked, *moments, unseen.start, unseen.stop, *limits)
                change = (leaves := style.rate * leaves)[ends]
                sums[model, index] += change
                fitted[model] += change * multiplier
            trees.append(Tree(index, nodes, leaves))
        loss, idle = response.loss(cases.crossed(fitted)), idle + 1
        if loss < best.loss - noise:
            best, idle = Boosted(sums.copy(), trees.copy(), loss), 0
        if idle >= style.patience:
            break
    return best


@kernel
def _grow(
    codes: Ints,
    first_slot: Ints,
    is_ordered: Bools,
    slopes: Floats,
    curvatures: Floats,
    skip_from: int,
    skip_to: int,
    depth: int,
    least_gain: float,
    prior_rows: float,
) -> tuple[Ints, Floats, Ints]:
    """The nodes, their values, and each row's leaf. It learns nothing from the skipped rows."""
    nodes = np.full((2 << depth, 4), LEAF)
    totals = np.zeros((len(nodes), 2))
    ends = np.zeros(len(codes), np.int32)
    for row in range(len(codes)):
        if not skip_from <= row < skip_to:
            totals[0, 0] += slopes[row]
            totals[0, 1] += curvatures[row]
    usual = totals[0, 1] / max(1, len(codes) - (skip_to - skip_from)) + 1e-300
    start, stop = 0, 1
    for _ in range(depth):
        table = np.zeros((stop - start, first_slot[-1], 2))
        for row in range(len(codes)):
            if ends[row] >= start and not skip_from <= row < skip_to:
                own = np.uint64(ends[row] - start)
                for index in range(codes.shape[1]):
                    slot = np.uint64(first_slot[index] + codes[row, index] + 1)
                    table[own, slot, 0] += slopes[row]
                    table[own, slot, 1] += curvatures[row]
        count = stop
        for node in range(start, stop):
            index, low, high, slope, curvature, gain = _best_split(
                table[node - start], totals[node], first_slot, is_ordered, usual, prior_rows
            )
            if gain > least_gain:
                nodes[node, INPUT], nodes[node, LOW], nodes[node, HIGH] = index, low, high
                nodes[node, YES] = count
                totals[count, 0], totals[count, 1] = slope, curvature
                totals[count + 1, 0] = totals[node, 0] - slope
                totals[count + 1, 1] = totals[node, 1] - curvature
                count += 2
        start, stop = stop, count
        if start == stop:
            break
        for row in range(len(codes)):
            end = ends[row]
            if nodes[end, INPUT] != LEAF:
                code = codes[row, nodes[end, INPUT]]
                ends[row] = nodes[end, YES] + ((code < nodes[end, LOW]) | (code > nodes[end, HIGH]))
    return nodes[:stop], totals[:stop, 0] / (totals[:stop, 1] + prior_rows * usual), ends


@kernel
def _best_split(
    table: Floats,
    whole: Floats,
    first_slot: Ints,
    is_ordered: Bools,
    usual: float,
    prior_rows: float,
) -> tuple[int, int, int, float, float, float]:
    """The question, the two totals of its yes side, and its gain."""
    damping = prior_rows * usual
    unsplit = whole[0] ** 2 / (whole[1] + damping)
    best = LEAF, 0, 0, 0.0, 0.0, 0.0
    for index in range(len(is_ordered)):
        slope = curvature = 0.0
        for code in range(first_slot[index + 1] - first_slot[index] - 1):
            slope = slope * is_ordered[index] + table[first_slot[index] + code + 1, 0]
            curvature = curvature * is_ordered[index] + table[first_slot[index] + code + 1, 1]
            if min(curvature, whole[1] - curvature) >= _LEAST_ROWS * usual:
                rest = (whole[0] - slope) ** 2 / (whole[1] - curvature + damping)
                gain = slope**2 / (curvature + damping) + rest - unsplit
                if gain > best[5]:
                    best = index, 0 if is_ordered[index] else code, code, slope, curvature, gain
    return best
