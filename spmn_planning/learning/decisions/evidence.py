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

COUNT, SUM, SQUARES, CUBES, FIRST_OUTCOME = range(5)
"""The columns of a row's *moments*: its count, the sums of its value's first three powers, and
then, for each question about the next observations, how often the answer was yes."""
_NO_VARIANCE = 1e-11


class Evidence(NamedTuple):
    """[contexts, questions]. The last two are log Bayes factors."""

    statistic: Floats
    """Chi-squared, for an effect on the value."""
    freedom: Floats
    level: Floats
    """Chi-squared with one degree of freedom, for the same effect whatever is chosen. It has power
    where a context's rows are spread thinly over many choices."""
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
    return Evidence(
        *_singles(answers, moments, strata, _log_factorials(1 << rows.bit_length() + 1))
    )


@functools.lru_cache(maxsize=2)
def _log_factorials(size: int) -> Floats:
    return special.gammaln(np.arange(size) + 1.0)


@kernel
def _log_ways(whole: float, part: float, factorials: Floats) -> float:
    return (
        factorials[np.int64(whole)]
        - factorials[np.int64(part)]
        - factorials[np.int64(whole - part)]
    )


@kernel
def _chi_squared(excess: float, variance: float, skew: float, part: float, whole: float) -> float:
    """A squared z-score, discounted so that a few extreme rows do not pass for strong evidence.

    The tail on the skewed side is taken to be a Poisson's. And no way of splitting `part` rows
    from `whole` is rarer than one in all such ways.
    """
    statistic, lean = excess**2 / variance, skew * excess / variance**2
    if statistic < 2:
        return statistic
    if lean > 1e-3:
        statistic *= 2 * ((1 + lean) * np.log1p(lean) - lean) / lean**2
    splits = math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)
    return min(statistic, 2 * splits + 1)


@kernel
def _cumulants(moments: Floats) -> tuple[float, float]:
    """The variance and the third central moment of some rows' values."""
    count, mean = moments[COUNT], moments[SUM] / moments[COUNT]
    spread = moments[SQUARES] - count * mean**2
    if count < 2 or spread <= _NO_VARIANCE * moments[SQUARES]:
        return 0.0, 0.0
    return spread / (count - 1), (moments[CUBES] - 3 * mean * spread) / count - mean**3


@kernel
def _effect_on_value(yes: Floats, whole: Floats) -> float:
    """Chi-squared for a difference in mean value between some rows and the others."""
    m, n = yes[COUNT], whole[COUNT]
    variance, skew = _cumulants(whole)
    if not variance:
        return 0.0
    balance, excess = m * (n - m) / n, yes[SUM] - whole[SUM] * m / n
    return _chi_squared(excess, balance * variance, balance * (1 - 2 * m / n) * skew, m, n)


@kernel
def _split_gain(yes: Floats, whole: Floats, column: int, factorials: Floats) -> float:
    """The log Bayes factor for dependence in a two-by-two table, given its margins."""
    n, k, m, j = whole[COUNT], whole[column], yes[COUNT], yes[column]
    chance = (
        _log_ways(k, j, factorials)
        + _log_ways(n - k, m - j, factorials)
        - _log_ways(n, m, factorials)
    )
    return -chance - _log_ways(min(m, n - m, k, n - k) + 1, 1.0, factorials)


@kernel
def _singles(
    answers: np.ndarray, moments: Floats, strata: Strata, factorials: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    questions, width = answers.shape[1], moments.shape[1]
    shape = (len(strata.first) - 1, questions)
    statistic, freedom, level = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    choice, outcome = np.zeros(shape), np.zeros(shape)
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
            varies = _cumulants(whole)[0] > 0
            for question in range(questions + 1):
                for column in range(width):
                    pooled[question, column] += yes[question, column]
                m = yes[question, COUNT]
                if not 0 < m < n:
                    continue
                choice[context, question] -= _log_ways(n, m, factorials)
                if varies:
                    statistic[context, question] += _effect_on_value(yes[question], whole)
                    freedom[context, question] += 1
                for column in range(FIRST_OUTCOME, width):
                    if 0 < whole[column] < n:
                        gains[question, column] += _split_gain(
                            yes[question], whole, column, factorials
                        )

        whole = pooled[questions]
        n, choices = whole[COUNT], strata.first[context + 1] - strata.first[context]
        for question in range(questions):
            m = pooled[question, COUNT]
            if not 0 < m < n:
                choice[context, question] = outcome[context, question] = -np.inf
                continue
            level[context, question] = _effect_on_value(pooled[question], whole)
            # Given the margins, chance alone is set against all tables being equally likely.
            splits, smaller = _log_ways(n, m, factorials), min(m, n - m)
            choice[context, question] += splits - min(
                splits, _log_ways(smaller + choices - 1, smaller, factorials)
            )
            # A question usually affects few of the next observations, and often whatever is chosen.
            for column in range(FIRST_OUTCOME, width):
                if 0 < whole[column] < n:
                    regardless = _split_gain(pooled[question], whole, column, factorials)
                    gain = np.logaddexp(gains[question, column], regardless) + np.log(share / 2)
                    outcome[context, question] += np.logaddexp(gain, np.log(1 - share))
    return statistic, freedom, level, choice, outcome


@kernel
def weigh_pairs(answers: np.ndarray, moments: Floats, strata: Strata) -> tuple[Floats, Floats]:
    """Chi-squared and its freedom, over all contexts, for each pair's interaction in the value."""
    questions = answers.shape[1]
    statistic, freedom = np.zeros((questions, questions)), np.zeros((questions, questions))
    present = np.empty(questions + 1, np.int64)
    for stratum in range(len(strata.starts) - 1):
        rows = strata.rows[strata.starts[stratum] : strata.starts[stratum + 1]]
        whole = np.zeros(FIRST_OUTCOME)
        for row in rows:
            for column in range(FIRST_OUTCOME):
                whole[column] += moments[row, column]
        n, total = whole[COUNT], whole[SUM]
        variance, skew = _cumulants(whole)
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
                    lean = skew * (1 / n11**2 - 1 / n10**2 - 1 / n01**2 + 1 / n00**2)
                    statistic[a, b] += _chi_squared(
                        contrast, spread, lean, min(n11, n10, n01, n00), n
                    )
                    freedom[a, b] += 1
    return statistic, freedom
