"""Online Bayesian moment matching (Rashwan, Zhao and Poupart, 2016).

A sum has a Dirichlet, held as its mean (the weights) and its *strength*. A
row's exact posterior is a mixture of Dirichlets, which is replaced by the one Dirichlet with the
same means and the same summed second moment. A surprise lowers the strength, so the weights
follow the latest rows. That suits running text, and not a table, which may be sorted.
"""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel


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
