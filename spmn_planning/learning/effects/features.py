"""Features of what is known before a decision: slopes, curves, labels and products."""

import itertools
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_planning.data.expansion import ITS_LINE, Expansion
from spmn_planning.data.variable import Variable

CONSTANT, SLOPE, BEND, PRODUCT, WIGGLE, FIRST_LABELS = range(6)
"""Kinds of feature. Each has its own prior, and so do the labels of each input."""
_BENDS, _CURVES = 3, 5
_MOST_LABELS, _MOST_LABELS_IN_ALL = 200, 400
"""The commonest get a feature each."""
_MOST_MULTIPLIED = 16
_MOST_GROUPS, _SLOPES_BY_GROUP, _LEAST_GROUP = 16, 6, 0.04
"""Labels with such a share of the rows may have slopes of their own."""
_FARTHEST = 4.0
"""In standard deviations. A number's slope ends there, so that no outlier rules it."""
_MOST_PLAIN_NUMBERS = 8
"""More whole numbers than that may be codes, so they get a label each as well."""


class _Feature(NamedTuple):
    kind: int
    input: int
    values: Floats
    """For each of the input's slots."""


class Features:
    """The first is the constant, and they are in order of how likely they are to matter.

    `variables` are too, and `codes` is [variables, rows].
    """

    def __init__(self, variables: list[Variable], codes: Ints) -> None:
        self._slots = codes + 1
        self._first_slot = offsets([len(each.labels) + 1 for each in variables])
        self._lines = [np.zeros(len(each.labels) + 1) for each in variables]
        found: list[_Feature] = []
        spare, groups = _MOST_LABELS_IN_ALL, []
        for index, variable in enumerate(variables):
            rows = np.bincount(self._slots[index], minlength=len(variable.labels) + 1)[1:]
            if is_number := variable.is_ordered or len(rows) == 2:
                curves = _curves(variable, rows)
                shapes = [SLOPE, *[BEND] * _BENDS, *[WIGGLE] * _CURVES]
                found += map(_Feature, shapes, itertools.repeat(index), curves)
                self._lines[index] = curves[0] if curves else self._lines[index]
            if not is_number or (len(rows) > _MOST_PLAIN_NUMBERS and _may_be_codes(variable)):
                common = np.argsort(-rows, kind="stable")[: min(_MOST_LABELS, spare)]
                spare -= len(common)
                is_large = rows[common] >= _LEAST_GROUP * codes.shape[1]
                groups += [(index, each) for each in common[is_large & (not is_number)].tolist()]
                slots = np.arange(-1, len(rows))
                found += (
                    _Feature(FIRST_LABELS + index, index, 1.0 * (slots == each)) for each in common
                )
        lined = [index for index, each in enumerate(self._lines) if each.any()]
        self._pairs = [
            (*each, ITS_LINE) for each in itertools.combinations(lined[:_MOST_MULTIPLIED], 2)
        ]
        for other, (index, code) in itertools.product(
            lined[:_SLOPES_BY_GROUP], groups[:_MOST_GROUPS]
        ):
            self._pairs.append((index, other, code))
        self._singles = found
        kinds = np.array([CONSTANT, *(each.kind for each in found), *[PRODUCT] * len(self._pairs)])
        self._order = np.argsort(np.where(kinds >= FIRST_LABELS, SLOPE + 0.5, kinds), kind="stable")
        self.kinds: Ints = kinds[self._order]

    def design(self) -> Floats:
        """[features, rows], of float32."""
        design = np.empty((len(self.kinds), self._slots.shape[1]), np.float32)
        places = iter(self._order.argsort())
        design[next(places)] = 1
        for (_, index, values), place in zip(self._singles, places, strict=False):
            values.astype(np.float32).take(self._slots[index], out=design[place], mode="clip")
        lines = [
            each.astype(np.float32)[slots]
            for each, slots in zip(self._lines, self._slots, strict=True)
        ]
        for (first, second, code), place in zip(self._pairs, places, strict=True):
            factor = lines[first] if code == ITS_LINE else self._slots[first] == code + 1
            np.multiply(factor, lines[second], out=design[place])
        return design

    def expansion(self, amounts: Floats, roots: Ints, nodes: Ints, leaves: Floats) -> Expansion:
        """From [features, outputs] amounts, and some trees."""
        amounts = amounts[self._order.argsort()]
        entries = np.zeros((self._first_slot[-1], amounts.shape[1]))
        for (_, index, values), own in zip(self._singles, amounts[1:], strict=False):
            entries[self._first_slot[index] : self._first_slot[index + 1]] += np.outer(values, own)
        products = amounts[1 + len(self._singles) :]
        is_used = products.any(axis=1)
        pairs = np.array(self._pairs, np.int64).reshape(-1, 3)[is_used]
        lines = np.concatenate([np.zeros(0), *self._lines])
        return Expansion(
            self._first_slot,
            amounts[0],
            entries,
            lines,
            pairs,
            products[is_used],
            roots,
            nodes,
            leaves,
        )


def _may_be_codes(variable: Variable) -> bool:
    return not variable.cuts and all(isinstance(each, int) for each in variable.labels)


def _curves(variable: Variable, rows: Ints) -> list[Floats]:
    """The number, its square, and waves over its ranks: orthonormal, and 0 where it is unknown."""
    if np.count_nonzero(rows) < 2:
        return []
    shares = rows / rows.sum()
    numbers = np.array(variable.values if variable.is_ordered else (0, 1), float)
    numbers -= numbers[shares.argmax()]
    numbers /= np.abs(numbers).max()
    numbers -= shares @ numbers
    numbers = (numbers / np.sqrt(shares @ numbers**2 + 1e-300)).clip(-_FARTHEST, _FARTHEST)
    ranks = shares.cumsum() - shares / 2
    found = [np.ones(len(rows))]
    for curve in (numbers, numbers**2, *np.cos(np.pi * np.outer(1 + np.arange(_CURVES), ranks))):
        for earlier in found:
            curve = curve - (shares @ (curve * earlier)) * earlier
        if (spread := np.sqrt(shares @ curve**2)) > 1e-3:
            found.append(curve / spread)
    return [np.append(0, each) for each in found[1:]]
