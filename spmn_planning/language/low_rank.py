"""A leaf of low rank: log-bilinear, over a word's group and then within the group."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_common.kernels import vector_kernel
from spmn_planning.language.text import CONTEXT

RANK = 128
_LARGEST_GROUP = 80
_DROPOUT, _DECAY = 0.3, 1e-5


class LowRank(NamedTuple):
    """Rows of `outputs` are the groups, then the words of each group."""

    inputs: Floats
    positions: Floats
    """[CONTEXT, RANK]: how a word's vector counts at each distance."""
    outputs: Floats
    biases: Floats
    group: Ints
    row: Ints
    """Each word's row of `outputs`."""

    @classmethod
    def start(cls, vectors: Floats, classes: Ints, counts: Ints) -> "LowRank":
        """Groups are the classes, cut by frequency into parts that are quick to sum over."""
        order = np.lexsort([-counts, classes])
        place = np.empty(len(order), np.int64)
        place[order] = np.arange(len(order))
        part = (place - offsets(np.bincount(classes))[classes]) // _LARGEST_GROUP
        group = np.unique(classes * len(order) + part, return_inverse=True)[1]
        sizes = np.bincount(group, counts + 1.0)
        biases = np.log(np.append(sizes / sizes.sum(), ((counts + 1.0) / sizes[group])[order]))
        positions = np.ones((CONTEXT, RANK)) / np.arange(1, CONTEXT + 1)[:, None]
        arrays = (vectors, positions, np.zeros((len(biases), RANK)), biases)
        return cls._make([*(each.astype(np.float32) for each in arrays), group, len(sizes) + place])

    def check(self, words: int) -> None:
        """Raise ValueError unless the kernel can safely run over these arrays."""
        groups = len(self.biases) - words
        shapes = (
            (words, RANK),
            (CONTEXT, RANK),
            (groups + words, RANK),
            (groups + words,),
            (words,),
            (words,),
        )
        kinds = [np.float32] * 4 + [np.int64] * 2
        for array, shape, kind in zip(self, shapes, kinds, strict=True):
            if array.shape != shape or array.dtype != kind or not np.isfinite(array).all():
                raise ValueError("a low-rank leaf has the wrong shape")
        order = np.argsort(self.row)
        steps = np.diff(self.group[order], prepend=-1, append=groups)
        if (
            (self.row[order] != groups + np.arange(words)).any()
            or not np.isin(steps, (0, 1)).all()
            or not steps[0] == steps[-1] == 1
        ):
            raise ValueError("a low-rank leaf's groups are out of order")

    def chances(self, contexts: Ints, targets: Ints) -> Floats:
        return self._run(contexts, targets, np.zeros((0, RANK), np.float32), 0.0)

    def trained(
        self, contexts: Ints, targets: Ints, rate: float, rng: np.random.Generator
    ) -> "LowRank":
        """A copy after one pass of stochastic gradient descent, with dropout."""
        copy, order = LowRank._make(map(np.copy, self)), rng.permutation(len(targets))
        masks = (rng.random((4093, RANK)) > _DROPOUT) / np.float32(1 - _DROPOUT)
        copy._run(contexts[order], targets[order], masks.astype(np.float32), rate)
        return copy

    def _run(self, contexts: Ints, targets: Ints, masks: Floats, rate: float) -> Floats:
        first = len(self.biases) - len(self.group) + offsets(np.bincount(self.group))
        return _pass(self, first, np.ascontiguousarray(contexts), targets, masks, np.float32(rate))


@vector_kernel
def _pass(
    leaf: LowRank, first: Ints, contexts: Ints, targets: Ints, masks: Floats, rate: float
) -> Floats:
    inputs, positions, outputs, biases = leaf[:4]
    chances, f, u = np.ones(len(targets)), np.float32, np.uint64
    hidden, pull, odds = np.empty(RANK, f), np.empty(RANK, f), np.empty(len(biases), f)
    last = len(biases) - 1
    for index in range(len(targets)):
        for k in range(RANK):
            hidden[k] = pull[k] = 0
        for distance in range(CONTEXT):
            word = u(contexts[index, distance])
            for k in range(RANK):
                hidden[k] += inputs[word, k] * positions[distance, k]
        mask = u(index % max(1, len(masks)))
        for k in range(RANK if rate else 0):
            hidden[k] *= masks[mask, k]
        group, own = leaf.group[targets[index]], leaf.row[targets[index]]
        for start, stop, true in ((0, first[0], group), (first[group], first[group + 1], own)):
            most, total = f(-1e30), 0.0
            # Four rows at a time share their reads of the hidden vector. Extra ones do no harm.
            for row in range(start, stop, 4):
                a, b, c, d = (
                    u(row),
                    u(min(row + 1, last)),
                    u(min(row + 2, last)),
                    u(min(row + 3, last)),
                )
                one, two, three, four = biases[a], biases[b], biases[c], biases[d]
                for k in range(RANK):
                    one += hidden[k] * outputs[a, k]
                    two += hidden[k] * outputs[b, k]
                    three += hidden[k] * outputs[c, k]
                    four += hidden[k] * outputs[d, k]
                odds[a], odds[b], odds[c], odds[d] = one, two, three, four
            for row in range(start, stop):
                most = max(most, odds[u(row)])
            for row in range(start, stop):
                odds[u(row)] = np.exp(max(odds[u(row)] - most, f(-40)))
                total += odds[u(row)]
            chances[index] *= odds[true] / total
            for row in range(start, stop if rate else start):
                step = rate * f((row == true) - odds[u(row)] / total)
                if abs(step) > rate * f(2e-4):
                    biases[u(row)] += step
                    for k in range(RANK):
                        pull[k] += step * outputs[u(row), k]
                        outputs[u(row), k] += step * hidden[k]
        for k in range(RANK if rate else 0):
            pull[k] *= masks[mask, k]
        for distance in range(CONTEXT if rate else 0):
            word = u(contexts[index, distance])
            for k in range(RANK):
                vector = inputs[word, k]
                inputs[word, k] += pull[k] * positions[distance, k] - rate * f(_DECAY) * vector
                positions[distance, k] += f(0.05) * pull[k] * vector
    return chances
