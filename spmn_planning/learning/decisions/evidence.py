"""How much a question adds, given what is already known.

Rows are compared only within a *stratum*: one context and one choice, and sometimes all earlier
choices. So a question is judged given the decisions and the observations already kept.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel

COUNT, SUM, SQUARES, FIRST_OUTCOME = range(4)
"""The columns of a row's *moments*: its count, the sums of its value and of the square, and then,
for each question about the next observations, how often the answer was yes."""
_NO_VARIANCE = 1e-11


class Evidence(NamedTuple):
    """[contexts, questions]. The last two are log Bayes factors."""

    statistic: Floats
    """Chi-squared, for an effect on the value."""
    freedom: Floats
    choice: Floats
    """For an effect on the logged choice."""
    outcome: Floats
    """For an effect on the next observations."""


class Strata(NamedTuple):
    """Rows sorted by context and stratum."""

    rows: Ints
    starts: Ints
    """Where each stratum starts in `rows`, then the end."""
    first: Ints
    """Each context's first stratum, then the end."""

    @classmethod
    def of(cls, rows: Ints, context: Ints, stratum: Ints, contexts: int) -> "Strata":
        key = context.astype(np.int64) * (int(stratum.max(initial=0)) + 1) + stratum
        order = np.argsort(key, kind="stable")
        starts = np.flatnonzero(np.diff(key[order], prepend=-1))
        first = np.searchsorted(context[order[starts]], np.arange(contexts + 1))
        return cls(rows[order], np.append(starts, len(rows)), first)


def weigh_questions(answers: np.ndarray, moments: Floats, strata: Strata) -> Evidence:
    rows = int(moments[:, COUNT].sum())
    return Evidence(*_singles(answers, moments, strata, *_log_gammas(1 << rows.bit_length())))


def weigh_pairs(answers: np.ndarray, moments: Floats, strata: Strata) -> tuple[Floats, Floats]:
    """Chi-squared and degrees of freedom, over all contexts, for each pair's joint effect on the value."""
    statistic, freedom = _pairs(answers, moments, strata)
    return statistic, freedom


@functools.lru_cache(maxsize=2)
def _log_gammas(size: int) -> tuple[Floats, Floats]:
    counts = np.arange(size)
    return special.gammaln(counts + 0.5) - special.gammaln(0.5), special.gammaln(counts + 1.0)


@kernel
def _capped(statistic: float, part: float, whole: float) -> float:
    """No split of `part` rows from `whole` is rarer than one in all such splits.

    Without this bound, one extreme row alone on its side would look like overwhelming evidence.
    """
    if statistic < 2:
        return statistic
    splits = math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)
    return min(statistic, 2 * splits + 1)


@kernel
def _variance(count: float, total: float, squares: float) -> float:
    spread = squares - total * total / count
    return spread / (count - 1) if count > 1 and spread > _NO_VARIANCE * squares else 0.0


@kernel
def _split_gain(yes: Floats, whole: Floats, column: int, halves: Floats, wholes: Floats) -> float:
    """The log Bayes factor for two coins rather than one, under Jeffreys' prior."""
    n, k = np.int64(whole[COUNT]), np.int64(whole[column])
    m, j = np.int64(yes[COUNT]), np.int64(yes[column])
    apart = halves[j] + halves[m - j] - wholes[m] + halves[k - j] + halves[n - m - k + j] - wholes[n - m]
    return apart - (halves[k] + halves[n - k] - wholes[n])


@kernel
def _singles(
    answers: np.ndarray, moments: Floats, strata: Strata, halves: Floats, wholes: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    questions, width = answers.shape[1], moments.shape[1]
    shape = (len(strata.first) - 1, questions)
    statistic, freedom, choice, outcome = np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape)
    share = 1 / (width - FIRST_OUTCOME + 1)
    for context in range(shape[0]):
        # The last row of these holds the totals.
        pooled, gains = np.zeros((questions + 1, width)), np.zeros((questions, width))
        for stratum in range(strata.first[context], strata.first[context + 1]):
            yes = np.zeros((questions + 1, width))
            whole = yes[questions]
            for row in strata.rows[strata.starts[stratum] : strata.starts[stratum + 1]]:
                for question in range(questions + 1):
                    if question == questions or answers[row, question]:
                        for column in range(width):
                            yes[question, column] += moments[row, column]
            n = whole[COUNT]
            variance = _variance(n, whole[SUM], whole[SQUARES])
            for question in range(questions + 1):
                for column in range(width):
                    pooled[question, column] += yes[question, column]
                m = yes[question, COUNT]
                if not 0 < m < n:
                    continue
                choice[context, question] += halves[np.int64(m)] + halves[np.int64(n - m)] - halves[np.int64(n)]
                if variance:
                    excess = yes[question, SUM] - whole[SUM] * m / n
                    statistic[context, question] += _capped(excess**2 * n / (m * (n - m) * variance), m, n)
                    freedom[context, question] += 1
                for column in range(FIRST_OUTCOME, width):
                    if 0 < whole[column] < n:
                        gains[question, column] += _split_gain(yes[question], whole, column, halves, wholes)

        whole = pooled[questions]
        n, prior = whole[COUNT], (strata.first[context + 1] - strata.first[context]) / 2
        for question in range(questions):
            m = pooled[question, COUNT]
            if not 0 < m < n:
                choice[context, question] = outcome[context, question] = -np.inf
                continue
            choice[context, question] += math.lgamma(n + prior) + math.lgamma(prior)
            choice[context, question] -= math.lgamma(m + prior) + math.lgamma(n - m + prior)
            # A question usually affects few of the next observations, and often whatever is chosen.
            for column in range(FIRST_OUTCOME, width):
                if 0 < whole[column] < n:
                    regardless = _split_gain(pooled[question], whole, column, halves, wholes)
                    gain = np.logaddexp(gains[question, column], regardless) + np.log(share / 2)
                    outcome[context, question] += np.logaddexp(gain, np.log(1 - share))
    return statistic, freedom, choice, outcome


@kernel
def _pairs(answers: np.ndarray, moments: Floats, strata: Strata) -> tuple[Floats, Floats]:
    questions = answers.shape[1]
    statistic, freedom = np.zeros((questions, questions)), np.zeros((questions, questions))
    present = np.empty(questions + 1, np.int64)
    for stratum in range(len(strata.starts) - 1):
        rows = strata.rows[strata.starts[stratum] : strata.starts[stratum + 1]]
        n = total = squares = 0.0
        for row in rows:
            n, total, squares = n + moments[row, COUNT], total + moments[row, SUM], squares + moments[row, SQUARES]
        variance = _variance(n, total, squares)
        if len(rows) < 4 or not variance:
            continue
        both = np.zeros((questions, questions, 2))
        for row in rows:
            found = 0
            for question in range(questions):
                present[found] = question
                found += answers[row, question]
            for a in range(found):
                for b in range(a, found):
                    both[present[a], present[b], COUNT] += moments[row, COUNT]
                    both[present[a], present[b], SUM] += moments[row, SUM]
        for a in range(questions):
            if not 0 < both[a, a, COUNT] < n:
                continue
            for b in range(a + 1, questions):
                n11, s11 = both[a, b, COUNT], both[a, b, SUM]
                n10, n01 = both[a, a, COUNT] - n11, both[b, b, COUNT] - n11
                n00 = n - n11 - n10 - n01
                if min(n11, n10, n01, n00) > 0:
                    s10, s01 = both[a, a, SUM] - s11, both[b, b, SUM] - s11
                    contrast = s11 / n11 - s10 / n10 - s01 / n01 + (total - s11 - s10 - s01) / n00
                    spread = variance * (1 / n11 + 1 / n10 + 1 / n01 + 1 / n00)
                    statistic[a, b] += _capped(contrast**2 / spread, min(n11, n10, n01, n00), n)
                    freedom[a, b] += 1
    return statistic, freedom
