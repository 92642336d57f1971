"""SPN-SVD (Adel, Balduzzi and Ghodsi, 2015): splitting at a submatrix that is nearly of rank one.

A task's matrix has a column for each value but a variable's commonest. Where the submatrix holds
only some rows, they become one child of a sum. Where it holds all, its columns become one child of
a product.
"""

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.kernels import kernel
from spmn_planning.learning.density.tasks import Tasks
from spmn_planning.learning.limits import Limits

LEAST_ROWS = 70
_ROUNDS = 8


def split_rows(tasks: Tasks, limits: Limits) -> Ints:
    is_inside = _submatrices(tasks, limits.rank_one_penalty)[0]
    return 1 * (is_inside != is_inside[tasks.starts[:-1]].repeat(np.diff(tasks.starts)))


def split_columns(tasks: Tasks, limits: Limits) -> Ints:
    rows, columns = _submatrices(tasks, limits.rank_one_penalty)
    counts = tasks.counts[tasks.rows]
    total, inside = (np.add.reduceat(each, tasks.starts[:-1]) for each in (counts, counts * rows))
    rest = tasks.scope & ~columns
    has_all_rows = inside == total
    is_final = (total < LEAST_ROWS) | (inside == 0) | (has_all_rows & ~rest.any(axis=1))
    leaders = np.where(columns, columns.argmax(axis=1)[:, None], rest.argmax(axis=1)[:, None])
    leaders = np.where(has_all_rows[:, None], leaders, tasks.scope.argmax(axis=1)[:, None])
    return np.where(tasks.scope & ~is_final[:, None], leaders, np.arange(tasks.scope.shape[1]))


@kernel
def _submatrices(tasks: Tasks, gamma: float) -> tuple[Bools, Bools]:
    """For each entry of `rows`, and for each task and variable, whether it is in the submatrix."""
    first_slot, slots, bonus = tasks.first_slot, tasks.slots, gamma / (gamma - 1)
    rows, columns = np.zeros(len(tasks.rows), np.bool_), np.zeros(tasks.scope.shape, np.bool_)
    left, variables = np.empty(len(tasks.rows)), np.empty(slots.shape[1], np.int64)
    blank = np.empty(slots.shape[1], np.int64)
    for task in range(len(columns)):
        width, start, stop = 0, tasks.starts[task], tasks.starts[task + 1]
        for variable in range(len(variables)):
            variables[width] = variable
            width += tasks.scope[task, variable]
        for entry in range(start, stop):
            left[entry] = 1.0
        for round_ in range(_ROUNDS if width else 0):
            right, mass, length = np.zeros(first_slot[-1]), np.zeros(first_slot[-1]), 0.0
            for entry in range(start, stop):
                if left[entry]:
                    row = tasks.rows[entry]
                    length += tasks.counts[row] * left[entry] ** 2
                    for variable in variables[:width]:
                        right[slots[row, variable]] += tasks.counts[row] * left[entry]
                        mass[slots[row, variable]] += tasks.counts[row]
            # The first round starts from the fullest column alone.
            fullest, norm = first_slot[variables[0]], 0.0
            for variable in variables[:width]:
                if not round_:
                    blank[variable] = (
                        first_slot[variable]
                        + mass[first_slot[variable] : first_slot[variable + 1]].argmax()
                    )
                right[blank[variable]] = mass[blank[variable]] = 0
            for slot in range(len(mass)):
                fullest = slot if mass[slot] > mass[fullest] else fullest
            for variable in variables[:width]:
                columns[task, variable] = False
                for slot in range(first_slot[variable], first_slot[variable + 1]):
                    if bonus * right[slot] ** 2 <= mass[slot] * length or (
                        not round_ and slot != fullest
                    ):
                        right[slot] = mass[slot] if not round_ and slot == fullest else 0.0
                    columns[task, variable] |= right[slot] > 0
                    norm += right[slot] ** 2
            for entry in range(start, stop):
                along, size = 0.0, 0
                for variable in variables[:width]:
                    along += right[slots[tasks.rows[entry], variable]]
                    size += right[slots[tasks.rows[entry], variable]] > 0
                rows[entry] = bonus * along**2 > size * norm
                left[entry] = along / np.sqrt(norm) if rows[entry] else 0.0
    return rows, columns
