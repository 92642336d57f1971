"""Finding what a tree of present observations misses: the past, and effects that pairs hide."""

import functools
import hashlib
from collections.abc import Callable

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.table import group_rows
from spmn_planning.learning.decisions.contexts import LEAF, Contexts, Stage, grow_tree
from spmn_planning.learning.decisions.evidence import (
    COUNT,
    FIRST_OUTCOME,
    SQUARES,
    SUM,
    Evidence,
    Strata,
    weigh_pairs,
    weigh_questions,
)
from spmn_planning.learning.limits import Deadline, Limits
from spmn_planning.learning.statistics import log_bayes_factor, sum_by

_EVIDENCE_TO_REQUIRE = 4.0
"""A log Bayes factor, on top of the allowance for the number of candidates. It is higher than for
an ordinary split, because a remembered variable multiplies the contexts of earlier decisions."""
_PAIR_WORK = 2e8
"""Roughly how many pairs, times strata, one search of the whole network may test."""
_LEAST_PAIRED_QUESTIONS = 80
_MOST_JOINT_VARIABLES = 12

Findings = dict[object, list[int]]
"""The results of searches in one table. Most iterations repeat those of the one before."""


def find_contexts(
    stage: Stage, required: Ints, limits: Limits, deadline: Deadline, findings: Findings
) -> Contexts:
    """Grow the tree, and grow it again with whatever turns out to add to its questions.

    A candidate is judged given the answers to all of the tree's questions, and only once the tree
    has stopped by itself. Otherwise the past would be taken as a mere stand-in for the present.
    """
    search = _Search(stage, limits, deadline, findings)
    while True:
        contexts = grow_tree(stage, required, limits.max_contexts, deadline)
        found = []
        if contexts.is_policy_complete:
            found = search.hidden(
                np.union1d(contexts.policy_questions, required), search.for_policy
            )
        if contexts.is_complete and not found:
            asked = contexts.tree.question[contexts.tree.question != LEAF]
            found = search.hidden(np.union1d(asked, required), search.for_likelihood)
        if not found:
            return contexts
        required = np.union1d(required, found)


class _Search:
    """Looks among all questions about the history. They are the first of the stage's questions."""

    def __init__(
        self, stage: Stage, limits: Limits, deadline: Deadline, findings: Findings
    ) -> None:
        self._stage, self._deadline, self._findings = stage, deadline, findings
        self._most_variables = min(limits.max_tested_variables, max(1, stage.decision))
        values = hashlib.sha1(stage.moments[:, SUM].tobytes(), usedforsecurity=False).digest()
        self._inputs = stage.index, self._most_variables, values
        self._choice = stage.table.codes[stage.decision]
        self._rows = np.arange(len(self._choice))
        self._variable = stage.questions.variable[stage.questions.on(range(stage.decision))]
        self._is_present = self._variable >= stage.table.schema.observations(stage.index).start

    @functools.cached_property
    def _answers(self) -> np.ndarray:
        return self._stage.questions.answers(self._stage.table, np.arange(len(self._variable)))

    @functools.cached_property
    def _values(self) -> Floats:
        return np.ascontiguousarray(self._stage.moments[:, :FIRST_OUTCOME])

    def hidden(self, known: Ints, find: Callable[[Ints], list[int]]) -> list[int]:
        """Questions that add to the known ones, each given those found before it."""
        key = self._inputs, find.__name__, known.tobytes()
        if key not in self._findings:
            self._findings[key] = self._add_to(known, find)
        return self._findings[key]

    def _add_to(self, known: Ints, find: Callable[[Ints], list[int]]) -> list[int]:
        found: list[int] = []
        context = self._groups(*self._answers.T[known])
        while len(known) + len(found) < len(self._variable):
            self._deadline.check()
            new = [each for each in find(context) if each not in known and each not in found]
            if not new:
                break
            found += new
            context = self._groups(context, *self._answers.T[new])
        return found

    def for_policy(self, context: Ints) -> list[int]:
        strata = self._strata(context, self._choice)
        evidence = weigh_questions(self._answers, self._values, strata)
        single = self._best(np.maximum(_on_value(evidence), _anywhere(evidence.choice)))
        if single or not evidence.freedom.any():
            return single
        return self._pair(strata) or self._jointly(context)

    def for_likelihood(self, context: Ints) -> list[int]:
        strata = self._strata(context, self._choice)
        return self._best(
            _anywhere(weigh_questions(self._answers, self._stage.moments, strata).outcome)
        )

    def _groups(self, *columns: Ints) -> Ints:
        return group_rows(columns, len(self._rows))[0]

    def _strata(self, context: Ints, stratum: Ints) -> Strata:
        return Strata.of(self._rows, context, stratum, int(context.max()) + 1)

    def _best(self, score: Floats) -> list[int]:
        """The strongest question that passes. The present goes first: it needs no remembering."""
        passing = np.flatnonzero(score > np.log(len(score)) + _EVIDENCE_TO_REQUIRE)
        return passing[
            np.lexsort([passing, score[passing], self._is_present[passing]])[-1:]
        ].tolist()

    def _pair(self, strata: Strata) -> list[int]:
        earliest = np.unique(self._variable)[-self._most_variables :][0]
        work = (len(strata.starts) + len(self._rows) / 16) * len(self._stage.table.schema.decisions)
        affordable = max(_LEAST_PAIRED_QUESTIONS, int(np.sqrt(_PAIR_WORK / (work + 200))))
        is_coarse = self._stage.questions.is_coarse[: len(self._variable)]
        paired = np.flatnonzero((self._variable >= earliest) & (is_coarse > 0))[-affordable:]
        answers = self._answers.take(paired, axis=1)
        score = log_bayes_factor(*weigh_pairs(answers, self._values, strata))
        best = np.unravel_index(score.argmax(), score.shape)
        return (
            paired[list(best)].tolist()
            if score[best] > np.log(score.size) + _EVIDENCE_TO_REQUIRE
            else []
        )

    def _jointly(self, context: Ints) -> list[int]:
        """Effects that show only given the earlier decisions, or only in many variables at once."""
        codes, schema = self._stage.table.codes, self._stage.table.schema
        base = self._groups(context, self._choice)

        def evidence(variables: list[int], questions: list[int]) -> float:
            finer = self._groups(base, *codes[variables], *self._answers.T[questions])
            return _evidence_for_refining(base, finer, self._values)

        variables, extra = list(schema.decisions[: self._stage.index]), list[int]()
        if not variables or evidence(variables, []) <= _EVIDENCE_TO_REQUIRE:
            if variables:
                strata = self._strata(context, self._groups(self._choice, *codes[variables]))
                extra = self._best(
                    _on_value(weigh_questions(self._answers, self._values, strata))
                ) or self._pair(strata)
            if not extra:
                variables = np.unique(self._variable)[
                    -min(self._most_variables, _MOST_JOINT_VARIABLES) :
                ].tolist()
                if evidence(variables, []) <= _EVIDENCE_TO_REQUIRE:
                    return []
        score = evidence(variables, extra)
        for variable in list(variables):
            fewer = [each for each in variables if each != variable]
            without = evidence(fewer, extra)
            if without >= score:
                variables, score = fewer, without
        return extra + np.flatnonzero(np.isin(self._variable, variables)).tolist()


def _anywhere(evidence: Floats) -> Floats:
    """Combine each context's log Bayes factors, for an effect in half of them or in just one."""
    each = np.where(evidence > -np.inf, evidence, 0)
    shares = (0.5, 0.5 / len(each))
    return np.max(
        [np.logaddexp(each + np.log(s), np.log1p(-s)).sum(axis=0) for s in shares], axis=0
    )


def _on_value(evidence: Evidence) -> Floats:
    everywhere = log_bayes_factor(evidence.statistic.sum(axis=0), evidence.freedom.sum(axis=0))
    tested = evidence.freedom > 0
    local = np.zeros(tested.shape)
    local[tested] = log_bayes_factor(evidence.statistic[tested], evidence.freedom[tested])
    return np.maximum(everywhere, _anywhere(local))


def _evidence_for_refining(coarse: Ints, fine: Ints, moments: Floats) -> float:
    """The log Bayes factor for values that differ between the fine groups of each coarse one."""
    parts = sum_by(fine, moments, int(fine.max()) + 1)
    owner = np.empty(len(parts), np.int64)
    owner[fine] = coarse
    wholes = sum_by(owner, parts, int(coarse.max()) + 1)
    level = wholes[:, SUM] ** 2 / wholes[:, COUNT]
    between = np.bincount(owner, parts[:, SUM] ** 2 / parts[:, COUNT]) - level
    spread = wholes[:, SQUARES] - level
    noisy = spread > 1e-9 * wholes[:, SQUARES]
    count, variance = wholes[noisy, COUNT], spread[noisy] / wholes[noisy, COUNT]
    groups = np.bincount(owner)[noisy]
    excess, freedom = (
        (between[noisy] / variance * (count - 1) / count - groups + 1).sum(),
        (groups - 1).sum(),
    )
    # Heavy tails widen the statistic's spread under chance, most of all in small groups.
    deviations = moments[:, SUM] / moments[:, COUNT] - (wholes[:, SUM] / wholes[:, COUNT])[coarse]
    kurtosis = (
        np.bincount(coarse, moments[:, COUNT] * np.square(deviations**2))[noisy]
        / count
        / variance**2
        - 3
    )
    smallness = (
        np.bincount(owner, 1 / parts[:, COUNT])[noisy] - (groups**2 + 2 * groups - 2) / count
    )
    widening = np.maximum(kurtosis * smallness, 0).sum() / max(2 * freedom, 1)
    return float(log_bayes_factor(freedom + excess / np.sqrt(1 + widening), freedom))
