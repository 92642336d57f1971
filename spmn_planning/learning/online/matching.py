"""Online Bayesian moment matching (Rashwan, Zhao and Poupart, 2016).

Each sum, branch and leaf has a Dirichlet, held as its mean (the weights) and its *strength*. A
row's exact posterior is a mixture of Dirichlets, which is replaced by the one Dirichlet with the
same means and the same summed second moment.
"""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.circuit.arrays import LEAF, MAX, NONE, PRODUCT, SUM, UTILITY, Circuit

_LEAST_FLOW = 1e-7
_LEAST_STRENGTH = 1.0
"""Forgetting stops here."""
_TINY = 1e-100
"""Values are held as a number and a power of this, so that no product underflows."""


@kernel
def match(means: Floats, start: int, stop: int, strength: float, flows: Floats) -> float:
    """Update `means[start:stop]` from the flows through those slots, and return the new strength.

    The variances are summed in a form that does not cancel, however great the strength.
    """
    flow = 0.0
    for slot in range(start, stop):
        flow += flows[slot - start]
    spread, variance, step = 0.0, 0.0, 1 / (strength + 1)
    for slot in range(start, stop):
        old, own = means[slot], flows[slot - start]
        low, shift = old * strength * step, (own - flow * old) * step
        variance += (1 - flow) * old * (1 - old) * step
        variance += (flow * low * (1 - low) + own * step * (1 - 2 * low - step)) / (strength + 2)
        variance += (flow * old**2 + own * (1 - 2 * old)) * step**2 - shift**2
        means[slot] = old + shift
        spread += means[slot] * (1 - means[slot])
    return spread / variance - 1 if spread > 1e-12 and variance > 0 else strength + flow


@kernel
def mix_online(likelihoods: Floats, gates: Ints, means: Floats, strengths: Floats) -> Floats:
    """One sum node for each gate, over given children. Each row is scored before it is learned."""
    mixed, flows = np.empty(len(gates)), np.empty(likelihoods.shape[1])
    for row in range(len(gates)):
        own, mixed[row] = means[gates[row]], 0.0
        for child in range(len(flows)):
            flows[child] = own[child] * likelihoods[row, child]
            mixed[row] += flows[child]
        for child in range(len(flows)):
            flows[child] /= mixed[row]
        strengths[gates[row]] = match(own, 0, len(flows), strengths[gates[row]], flows)
    return mixed


@kernel
def absorb(
    circuit: Circuit, strengths: Floats, rows: Ints, utilities: Floats, times: Ints, memory: float
) -> int:
    """Update the circuit and the strengths in place. Returns how many rows were impossible.

    Strengths shrink by the factor `memory` with each unit of `times`, which end at the present.
    Utility nodes follow the mean of `utilities`, if there are any. Decisions must be given.
    """
    kind, variable, low, high, first, child, weight, support, _ = circuit
    count, u = len(kind), np.uint64
    value, power, flow = np.ones(count), np.zeros(count, np.int32), np.zeros(count)
    start, stop = first[:-1].copy(), first[1:].copy()
    order, live, marks = np.arange(count), count, np.full(count, -1)
    stack, touched = np.empty(len(child) + 1, np.int64), np.zeros(count, np.int64)
    flows, impossible, is_gated = np.empty(len(child) + 1), 0, False
    for node in range(count):
        is_gated |= kind[node] >= SUM and variable[node] != NONE
    for row in range(len(rows)):
        # Where nodes test variables, only those that the row leaves possible are visited.
        stack[0], depth, live = count - 1, 1 * is_gated, 0 if is_gated else count
        while depth:
            node, before = stack[depth - 1], depth
            if marks[node] != row and kind[node] >= SUM:
                code = rows[row, variable[node]] if variable[node] != NONE else -1
                start[node], stop[node] = first[node], first[node + 1]
                if code >= 0:
                    start[node] += (
                        code if kind[node] != SUM else 1 - (low[node] <= code <= high[node])
                    )
                    stop[node] = start[node] + 1
                for slot in range(start[node], stop[node]):
                    if marks[child[slot]] != row:
                        stack[depth] = child[slot]
                        depth += 1
            if depth == before:
                if marks[node] != row:
                    marks[node], order[live] = row, node
                    live += 1
                depth -= 1

        for index in range(live):
            here = u(order[index])
            number, scale = 1.0, 0
            if kind[here] == LEAF:
                code = rows[row, u(variable[here])]
                number = weight[u(first[here] + code)] if code >= 0 else 1.0
            elif kind[here] == PRODUCT or kind[here] == MAX:
                for slot in range(start[here], stop[here]):
                    below = u(child[u(slot)])
                    number, scale = number * value[below], scale + power[below]
                    if 0 < number < _TINY:
                        number, scale = number / _TINY, scale + 1
            elif kind[here] != UTILITY:
                number, scale = 0.0, 1 << 30
                for slot in range(start[here], stop[here]):
                    scale = min(scale, power[child[slot]] if value[child[slot]] else scale)
                for slot in range(start[here], stop[here]):
                    gap = power[child[slot]] - scale
                    number += (
                        weight[slot]
                        * value[child[slot]]
                        * (1.0 if gap == 0 else _TINY * (gap == 1))
                    )
            value[here], power[here], flow[here] = number, scale if number else 0, 0.0
        if not value[-1]:
            impossible += 1
            continue

        flow[-1] = 1.0
        for index in range(live - 1, -1, -1):
            node = order[index]
            own, begin, end = flow[u(node)], first[u(node)], first[u(node + 1)]
            if own < _LEAST_FLOW:
                continue
            if kind[node] == PRODUCT:
                for slot in range(begin, end):
                    flow[u(child[u(slot)])] += own
                continue
            code = (
                rows[row, variable[node]]
                if variable[node] != NONE and kind[node] != UTILITY
                else -1
            )
            if kind[node] == MAX:
                flow[child[begin + code]] += own
                support[begin + code] += own > 0.5
                continue
            if memory < 1 and times[row] > touched[node]:
                strengths[node] = _faded(strengths[node], memory ** (times[row] - touched[node]))
                touched[node] = times[row]
            if kind[node] == UTILITY:
                if utilities.shape[1]:
                    strengths[node] += own
                    weight[begin] += (
                        own * (utilities[row, variable[node]] - weight[begin]) / strengths[node]
                    )
                continue
            if kind[node] == LEAF and code < 0:
                continue
            for slot in range(begin, end):
                flows[u(slot - begin)] = 0.0
            if kind[node] == LEAF:
                flows[u(code)] = own
                support[begin + code] = max(support[begin + code], own > 0.5)
            else:
                for slot in range(start[node], stop[node]):
                    below, gap = u(child[slot]), power[child[slot]] - power[node]
                    share = own * weight[slot] * value[below] / value[node]
                    flows[slot - begin] = share * (1.0 if gap == 0 else _TINY * (gap == 1))
                    flow[below] += flows[slot - begin]
                    support[slot] = max(support[slot], flows[slot - begin] > 0.5)
            strengths[node] = match(weight, begin, end, strengths[node], flows)
    for node in range(count if memory < 1 and len(rows) else 0):
        strengths[node] = _faded(strengths[node], memory ** (times[-1] - touched[node]))
    return impossible


@kernel
def _faded(strength: float, factor: float) -> float:
    return max(strength * factor, min(strength, _LEAST_STRENGTH))
