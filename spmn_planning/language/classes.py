"""Word classes: from an SVD of which words are neighbours, k-means, and then exchange."""

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel

_EXCHANGE_PASSES = 4


def neighbours(tokens: Ints, words: int, gap: int = 1) -> sparse.csr_array:
    return sparse.csr_array(
        (np.ones(len(tokens[gap:])), (tokens[:-gap], tokens[gap:])), (words, words)
    )


def word_vectors(tokens: Ints, words: int, rank: int, seed: int | None) -> Floats:
    """Unit vectors from the leading singular vectors of the neighbours' scaled counts."""
    from sklearn.utils.extmath import randomized_svd

    near, far = (neighbours(tokens, words, gap) for gap in (1, 2))
    counts = sparse.hstack([near, near.T, far / 2, far.T / 2], format="csr").sqrt()
    rows, columns = (sparse.diags_array((counts.sum(axis=axis) + 5) ** -0.5) for axis in (1, 0))
    left, values, _ = randomized_svd(
        rows @ counts @ columns, min(rank, words), n_iter=3, random_state=seed
    )
    vectors = np.pad(left * values, ((0, 0), (0, rank - len(values))))
    return (vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)).astype(np.float32)


def word_classes(tokens: Ints, vectors: Floats, count: int, seed: int | None) -> Ints:
    """Each word's class, numbered from 0 without gaps."""
    from sklearn.cluster import kmeans_plusplus

    rows = np.bincount(tokens, minlength=len(vectors))
    count = min(count, int(np.count_nonzero(rows)))
    centres = kmeans_plusplus(
        vectors, count, sample_weight=rows**0.5, random_state=seed, n_local_trials=1
    )[0]
    for _ in range(5):
        classes = (vectors @ centres.T).argmax(axis=1)
        centres = (
            sparse.csr_array((rows**0.5, (classes, np.arange(len(rows)))), (count, len(rows)))
            @ vectors
        )
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12
    pairs, whole = neighbours(tokens, len(vectors)), np.arange(2 * len(tokens) + 2)
    sides = [
        (each.indptr.astype(int), each.indices.astype(int), each.data.astype(int))
        for each in (pairs, pairs.T.tocsr())
    ]
    _exchange(classes, count, rows, *sides, xlogy(whole, whole))
    return np.unique(classes, return_inverse=True)[1].astype(np.int32)


@kernel
def _exchange(
    classes: Ints,
    count: int,
    rows: Ints,
    after: tuple[Ints, ...],
    before: tuple[Ints, ...],
    n_log_n: Floats,
) -> None:
    """Move each word to the class under which a bigram model of classes fits best."""
    # The second table is the first transposed, so that both are read along their rows.
    pairs, sizes = np.zeros((2, count, count), np.int64), np.zeros(count, np.int64)
    for word in range(len(classes)):
        sizes[classes[word]] += rows[word]
        for at in range(after[0][word], after[0][word + 1]):
            pairs[0, classes[after[1][at]], classes[word]] += after[2][at]
            pairs[1, classes[word], classes[after[1][at]]] += after[2][at]
    for turn in range(_EXCHANGE_PASSES * len(classes)):
        word, links, repeats = turn % len(classes), np.zeros((2, count), np.int64), 0
        for side, (first, others, counts) in enumerate((after, before)):
            for at in range(first[word], first[word + 1]):
                if others[at] == word:
                    repeats = counts[at]
                else:
                    links[side, classes[others[at]]] += counts[at]
        for sign in (-1, 1):
            own = classes[word]
            sizes[own] += sign * rows[word]
            for side in range(2):
                pairs[side, own, own] += sign * repeats
                for other in range(count):
                    if links[side, other]:
                        pairs[side, other, own] += sign * links[side, other]
                        pairs[1 - side, own, other] += sign * links[side, other]
            if sign == 1:
                break
            gains = np.empty(count)
            for each in range(count):
                inner, out, back = pairs[0, each, each], links[0, each], links[1, each]
                gains[each] = n_log_n[inner + out + back + repeats] + n_log_n[inner]
                gains[each] -= n_log_n[inner + out] + n_log_n[inner + back]
                gains[each] -= 2 * (n_log_n[sizes[each] + rows[word]] - n_log_n[sizes[each]])
            for side in range(2):
                for other in range(count):
                    for each in range(count if links[side, other] else 0):
                        cell = np.uint64(pairs[side, other, each])
                        gains[each] += n_log_n[cell + np.uint64(links[side, other])] - n_log_n[cell]
            classes[word] = gains.argmax() if rows[word] else own
