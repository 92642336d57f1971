"""Likelihoods under one large circuit, for many rows at once, so that each node is read once."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, PRODUCT, SUM, Circuit

_ROWS_AT_ONCE = 64


def suits(circuit: Circuit) -> bool:
    return len(circuit.kind) > 1 and bool(np.isin(circuit.kind, (LEAF, SUM, PRODUCT)).all())


@kernel
def log_likelihoods(circuit: Circuit, log_weights: Floats, codes: Ints) -> Floats:
    """`codes` is [variables, rows]."""
    kind, variable, _, _, first, child = circuit[:6]
    result, width = np.empty(codes.shape[1]), min(_ROWS_AT_ONCE, codes.shape[1])
    # Most nodes are leaves. They are read in passing, and share one row of room.
    room, inner = np.zeros(len(kind), np.int64), 0
    for node in range(len(kind)):
        inner += kind[node] != LEAF
        room[node] = inner if kind[node] != LEAF else 0
    values = np.zeros((inner + 1, width))
    for top in range(0, len(result), width):
        count = min(width, len(result) - top)
        for node in range(len(kind)):
            here, is_sum = room[node], kind[node] == SUM
            for row in range(count if here else 0):
                values[here, row] = -np.inf if is_sum else 0.0
            for slot in range(first[node], first[node + 1] if here else 0):
                below, there = child[slot], room[child[slot]]
                if not there:
                    tested, start = np.uint64(variable[below]), first[below]
                    for row in range(count):
                        code = codes[tested, np.uint64(top + row)]
                        term = log_weights[np.uint64(start + max(code, 0))] if code >= 0 else 0.0
                        if is_sum:
                            values[0, row] = term
                        else:
                            values[here, row] += term
                if is_sum:
                    for row in range(count):
                        so_far, term = values[here, row], values[there, row] + log_weights[slot]
                        values[here, row] = max(so_far, term)
                        if min(so_far, term) > max(so_far, term) - 40:
                            values[here, row] += np.log(1 + np.exp(-abs(so_far - term)))
                elif there:
                    for row in range(count):
                        values[here, row] += values[there, row]
        for row in range(count):
            result[top + row] = values[inner, row]
    return result
