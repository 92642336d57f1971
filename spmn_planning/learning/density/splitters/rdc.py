"""Splitting variables into independent subsets by the randomized dependence coefficient.

For discrete variables the RDC's random features span the indicators of the values, so the RDC is
the first canonical correlation of the contingency table, and needs no randomness.
"""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.learning.density.tasks import Tasks, histograms
from spmn_planning.learning.limits import Limits

_MARGIN = 1.5
"""How far past its size under independence a coefficient must be, in standard errors."""
_POWER_ITERATIONS = 12


def split_columns(tasks: Tasks, limits: Limits) -> Ints:
    """Test the first η variables that vary, and deal the others evenly among the subsets found."""
    margin = -np.inf if limits.ignores_chance else _MARGIN
    return _subsets(
        tasks, histograms(tasks), limits.max_tested_variables, limits.dependence_threshold, margin
    )


@kernel
def _subsets(
    tasks: Tasks, margins: Floats, most_tested: int, threshold: float, past_chance: float
) -> Ints:
    first_slot, variables = tasks.first_slot, tasks.scope.shape[1]
    subsets = np.empty(tasks.scope.shape, np.int64)
    varying, commonest = np.empty(variables, np.int64), np.empty(variables, np.int64)
    begins, present = np.zeros(variables + 1, np.int64), np.empty(variables, np.int64)
    local = np.empty(first_slot[-1], np.int64)
    margin = np.empty(first_slot[-1])
    for task in range(len(subsets)):
        # Number the values that occur, each variable's commonest first.
        count, total = 0, 0.0
        for variable in range(variables):
            subsets[task, variable] = variable
            top = first_slot[variable]
            total = 0.0
            for slot in range(first_slot[variable], first_slot[variable + 1]):
                total += margins[task, slot]
                if margins[task, slot] > margins[task, top]:
                    top = slot
            if tasks.scope[task, variable] and margins[task, top] < total:
                varying[count], commonest[count] = variable, top
                margin[begins[count]], end = margins[task, top], begins[count] + 1
                for slot in range(first_slot[variable], first_slot[variable + 1]):
                    if slot != top and margins[task, slot] > 0:
                        local[slot], margin[end] = end, margins[task, slot]
                        end += 1
                count += 1
                begins[count] = end
        tested = min(count, most_tested)
        if count < 2:
            continue

        # Count pairs of the other values only; those with a commonest one follow from the margins.
        joint = np.zeros((begins[tested], begins[tested]))
        for row in tasks.rows[tasks.starts[task] : tasks.starts[task + 1]]:
            found = 0
            for index in range(tested):
                slot = tasks.slots[row, varying[index]]
                present[found] = local[slot]
                found += slot != commonest[index]
            for a in range(found):
                for b in range(a + 1, found):
                    joint[present[a], present[b]] += tasks.counts[row]

        for a in range(tested):
            for b in range(a + 1, tested):
                one, other = subsets[task, varying[a]], subsets[task, varying[b]]
                if one == other:
                    continue
                rdc = _coefficient(
                    joint, margin, begins[a], begins[a + 1], begins[b], begins[b + 1], total
                )
                chance = np.sqrt(begins[a + 1] - begins[a] - 1) + np.sqrt(
                    begins[b + 1] - begins[b] - 1
                )
                if rdc > threshold and rdc * np.sqrt(total) > chance + past_chance:
                    for index in range(tested):
                        if subsets[task, varying[index]] == max(one, other):
                            subsets[task, varying[index]] = min(one, other)

        leaders = 0
        for index in range(tested):
            if subsets[task, varying[index]] == varying[index]:
                present[leaders] = varying[index]
                leaders += 1
        if leaders == 1 and count > tested:
            present[0], present[1], leaders = varying[tested], present[0], 2
        for index in range(tested, count):
            subsets[task, varying[index]] = present[(index - tested) % leaders]
    return subsets


@kernel
def _coefficient(
    joint: Floats, margin: Floats, a0: int, a1: int, b0: int, b1: int, total: float
) -> float:
    """The largest singular value of the table's standardised residuals."""
    if a1 - a0 == 2 and b1 - b0 == 2:
        excess = joint[a0 + 1, b0 + 1] * total - margin[a0 + 1] * margin[b0 + 1]
        return abs(excess) / np.sqrt(margin[a0] * margin[a0 + 1] * margin[b0] * margin[b0 + 1])
    height, width = a1 - a0, b1 - b0
    residual = np.zeros((height, width))
    for i in range(1, height):
        for j in range(1, width):
            excess = joint[a0 + i, b0 + j] - margin[a0 + i] * margin[b0 + j] / total
            residual[i, j] = excess
            residual[i, 0] -= excess
            residual[0, j] -= excess
            residual[0, 0] += excess
    direction = np.empty(width)
    for j in range(width):
        direction[j] = np.sin(1.0 + j * j)
        for i in range(height):
            residual[i, j] /= np.sqrt(margin[a0 + i] * margin[b0 + j])
    length = 0.0
    for _ in range(_POWER_ITERATIONS):
        image = np.zeros(width)
        for i in range(height):
            along = 0.0
            for j in range(width):
                along += residual[i, j] * direction[j]
            for j in range(width):
                image[j] += along * residual[i, j]
        length = 1e-300
        for j in range(width):
            length += image[j] ** 2
        length = np.sqrt(length)
        for j in range(width):
            direction[j] = image[j] / length
    return np.sqrt(length)
