"""Whether it says something of a case that one of its cells is empty."""

import numpy as np

from spmn_common.arrays import Bools
from spmn_planning.data.binning import Outcomes

_LEAST_Z = 3.5
"""Among twenty columns with random gaps and two choices, one then passes once in forty tables."""
_LEAST_ROWS = 5


def is_telling(is_blank: Bools, outcomes: Outcomes) -> bool:
    """Whether it goes with the next choice, or with some choice's utility."""
    choice, utility = outcomes
    utility = (utility - utility.mean()) / (np.ptp(utility) or 1)
    share = is_blank.mean()
    rows, blanks = np.bincount(choice), np.bincount(choice, is_blank)
    of_choice = (blanks - share * rows) ** 2 / (
        rows * share * (1 - share) * (1 - rows / len(choice)) + 1
    )
    centred = utility - (np.bincount(choice, utility) / np.maximum(rows, 1))[choice]
    noise = np.bincount(choice, centred**2) / np.maximum(rows, 1)
    balance = blanks * (rows - blanks) / np.maximum(rows, 1)
    of_utility = np.bincount(choice, centred * is_blank) ** 2 / (balance * noise + 1e-300)
    of_utility[np.minimum(blanks, rows - blanks) < _LEAST_ROWS] = 0
    return bool(max(of_choice.max(), of_utility.max()) > _LEAST_Z**2)
