"""The ways in which choices may differ in their effect."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_planning.data.variable import Variable

_LEAST_ORDERED, _LEAST_DOSES = 4, 9
"""So many numbers have a slope as well, and so many a curve in place of effects of their own."""
_DEGREE = 3


class Contrasts(NamedTuple):
    matrix: Floats
    """[choices, effects]"""
    varying: int
    """The first so many effects may vary from case to case."""


def is_dose(decision: Variable) -> bool:
    return decision.is_ordered and len(decision.labels) >= _LEAST_DOSES


def contrasts_of(decision: Variable) -> Contrasts:
    count = len(decision.labels)
    each_alone = np.eye(count)[:, count == 2 :]
    if not decision.is_ordered or count < _LEAST_ORDERED:
        return Contrasts(each_alone, each_alone.shape[1])
    numbers = np.array(decision.values, float)
    numbers = (numbers - numbers[0]) / np.ptp(numbers) - 0.5
    degree = _DEGREE if is_dose(decision) else 1
    curves = (
        np.linalg.qr(np.vander(numbers, degree + 1, increasing=True))[0][:, 1:] * count**0.5 / 2
    )
    return Contrasts(np.hstack([curves, each_alone]), degree + count * (not is_dose(decision)))
