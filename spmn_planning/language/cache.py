"""Learning from a text as it is scored: caches of its words so far, mixed in by moment matching."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.data.table import group_rows
from spmn_planning.language.text import contexts_of
from spmn_planning.learning.online.matching import mix_online

_CACHES = ((0, 50), (0, 500), (1, 300), (1, 20_000), (2, 20_000))
"""The words of context that each asks about, and the tokens over which its counts fade."""


def with_cache(tokens: Ints, fixed: Floats) -> Floats:
    contexts, children, gates = contexts_of(tokens)[:-1], [fixed], np.zeros(len(tokens), np.int64)
    for length, span in _CACHES:
        context = group_rows(contexts.T[:length], len(tokens))[0]
        own, total = (
            _faded_counts(each, span)
            for each in (group_rows([context, tokens], len(tokens))[0], context)
        )
        # With a little more spread as the fixed model has it, an empty cache is that model.
        children.append((own + 0.1 * fixed) / (total + 0.1))
        gates = gates * 3 + np.searchsorted((0.5, 5), total) if length else gates
    means = np.full((gates.max() + 1, len(children)), 0.3 / len(_CACHES))
    means[:, 0] = 0.7
    return mix_online(np.column_stack(children), gates, means, np.full(len(means), 20.0))


@kernel
def _faded_counts(keys: Ints, span: float) -> Floats:
    """For each position, how often its key came before it."""
    counts, last, found = np.zeros(len(keys)), np.zeros(len(keys)), np.empty(len(keys))
    for position, key in enumerate(keys):
        found[position] = counts[key] * np.exp((last[key] - position) / span)
        counts[key], last[key] = found[position] + 1, position
    return found
