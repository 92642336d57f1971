"""Later decisions that some rows never reached.

To leave such rows out would hide what the earlier choices led to. They get the choice NO_CHOICE,
and a flag before the decision keeps them apart, so that the policy cannot choose to be among them.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.columns import Column
from spmn_planning.data.dependence import coarse, gain
from spmn_planning.data.variable import MISSING, NO_CHOICE, Variable


def is_sometimes_unreached(decision: Column, others: Sequence[Column]) -> bool:
    """Whether its empty cells go with what came before, or with the utility. Slips do not."""
    if not decision.empty_cells:
        return False
    is_empty = decision.is_empty()
    return max(gain(is_empty, coarse(each)) for each in others) > math.log(len(others))


def with_no_choice(decision: Variable, codes: Ints) -> tuple[Variable, Ints]:
    labels = tuple(each for each in decision.labels if each != NO_CHOICE)
    renumbered = [labels.index(each) if each in labels else len(labels) for each in decision.labels]
    codes = np.where(codes == MISSING, len(labels), np.array(renumbered)[codes])
    return dataclasses.replace(decision, labels=(*labels, NO_CHOICE)), codes


def unearned_as_zero(utilities: list[Floats], unreached: Sequence[Bools]) -> list[Floats]:
    """A utility that is empty wherever a decision was not reached belongs to that decision."""
    for rows in unreached:
        has_any = ~np.isnan(utilities).all(axis=0)
        utilities = [
            np.where(rows & has_any, 0, each) if np.isnan(each[rows]).all() else each
            for each in utilities
        ]
    return utilities
