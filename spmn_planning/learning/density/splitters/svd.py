"""SPN-SVD (Adel, Balduzzi and Ghodsi, 2015): splitting at a submatrix that is nearly of rank one.

A task's matrix has a column for each value but a variable's commonest. Where the submatrix holds
only some rows, they become one child of a sum. Where it holds all, its columns become one child of
a product.
"""

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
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
    first_slot, bonus = tasks.first_slot, gamma / (gamma - 1)
    rows, columns = np.zeros(len(tasks.rows), np.bool_), np.zeros(tasks.scope.shape, np.bool_)
    for task in range(len(columns)):
        start, stop = tasks.starts[task], tasks.starts[task + 1]
        first, marks, mass = _matrix(tasks, task)
        # The first round starts from the fullest column alone.
        right, left = np.zeros(len(mass)), np.zeros(stop - start)
        fullest = mass.argmax()
        right[fullest] = mass[fullest]
        for round_ in range(_ROUNDS):
            if round_:
                right, mass, length = np.zeros(len(mass)), np.zeros(len(mass)), 0.0
                for entry in range(stop - start):
                    if left[entry]:
                        count = tasks.counts[tasks.rows[start + entry]]
                        length += count * left[entry] ** 2
                        for at in range(first[entry], first[entry + 1]):
                            right[marks[np.uint64(at)]] += count * left[entry]
                            mass[marks[np.uint64(at)]] += count
                for slot in range(len(mass)):
                    right[slot] *= bonus * right[slot] ** 2 > mass[slot] * length
            norm = 0.0
            for value in right:
                norm += value**2
            for entry in range(stop - start):
                along, size = 0.0, 0
                for at in range(first[entry], first[entry + 1]):
                    along += right[marks[np.uint64(at)]]
                    size += right[marks[np.uint64(at)]] > 0
                rows[start + entry] = bonus * along**2 > size * norm
                left[entry] = along / np.sqrt(norm) if rows[start + entry] else 0.0
        for variable in range(len(first_slot) - 1):
            for slot in range(first_slot[variable], first_slot[variable + 1]):
                columns[task, variable] |= right[slot] > 0
    return rows, columns


@kernel
def _matrix(tasks: Tasks, task: int) -> tuple[Ints, Ints, Floats]:
    """Where each row's marked slots start, those slots, and the rows that mark each slot."""
    own, first_slot = tasks.rows[tasks.starts[task] : tasks.starts[task + 1]], tasks.first_slot
    variables, width = np.empty(len(first_slot) - 1, np.uint32), 0
    for variable in range(len(variables)):
        variables[width] = variable
        width += tasks.scope[task, variable]
    mass = np.zeros(first_slot[-1])
    for row in own:
        for variable in variables[:width]:
            mass[np.uint32(tasks.slots[row, variable])] += tasks.counts[row]
    for variable in variables[:width]:
        mass[
            first_slot[variable] + mass[first_slot[variable] : first_slot[variable + 1]].argmax()
        ] = 0
    first, marks = np.zeros(len(own) + 1, np.int64), np.empty(len(own) * width + 1, np.uint32)
    for entry, row in enumerate(own):
        end = first[entry]
        for variable in variables[:width]:
            marks[np.uint64(end)] = slot = np.uint32(tasks.slots[row, variable])
            end += mass[slot] > 0
        first[entry + 1] = end
    return first, marks, mass
