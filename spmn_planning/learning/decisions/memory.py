"""Finding what a tree of present observations misses: the past, and effects that pairs hide."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.table import group_rows
from spmn_planning.learning.decisions.contexts import Stage, Tree, grow_tree
from spmn_planning.learning.decisions.evidence import COUNT, FIRST_OUTCOME, SQUARES, SUM, Strata, weigh_pairs, weigh_questions
from spmn_planning.learning.limits import Deadline, Limits
from spmn_planning.learning.statistics import log_bayes_factor, sum_by

_EVIDENCE_TO_REQUIRE = 4.0
"""A log Bayes factor, on top of the allowance for the number of candidates. It is higher than for
an ordinary split, because a remembered variable multiplies the contexts of earlier decisions."""
_MOST_PAIRED_QUESTIONS = 512


def find_contexts(stage: Stage, required: Ints, limits: Limits, deadline: Deadline) -> Tree:
    """Grow the tree, and grow it again with whatever its leaves turn out to hide."""
    while True:
        tree = grow_tree(stage, required, limits.max_contexts, deadline)
        # In a tree cut short, the past would be taken merely as a stand-in for the present.
        found = _Search(stage, limits, deadline).hidden(tree.context, required) if tree.is_complete else []
        if not found:
            return tree
        required = np.union1d(required, found)


class _Search:
    def __init__(self, stage: Stage, limits: Limits, deadline: Deadline) -> None:
        self._stage, self._deadline = stage, deadline
        self._most_variables = limits.max_tested_variables
        self._choice = stage.table.codes[stage.decision]
        self._rows = np.arange(len(self._choice))
        self._asked = stage.questions.on(range(stage.decision))
        self._answers = stage.questions.answers(stage.table, self._asked)
        self._values = np.ascontiguousarray(stage.moments[:, :FIRST_OUTCOME])

    def hidden(self, context: Ints, required: Ints) -> list[int]:
        """Questions that add something within the contexts, each given those found before it."""
        found: list[int] = []
        while len(self._asked):
            self._deadline.check()
            strata = self._strata(context, self._choice)
            more = self._single(strata) or (not found and (self._pair(strata) or self._with_decisions(context)))
            new = [each for each in more or [] if self._asked[each] not in required and each not in found]
            if not new:
                break
            found += new
            context = self._groups(context, *self._answers.T[new])
        return self._asked[found].tolist()

    def _groups(self, *columns: Ints) -> Ints:
        return group_rows(columns, len(self._rows))[0]

    def _strata(self, context: Ints, stratum: Ints) -> Strata:
        return Strata.of(self._rows, context, stratum, int(context.max()) + 1)

    def _single(self, strata: Strata, values_only: bool = False) -> list[int]:
        evidence = weigh_questions(self._answers, self._values if values_only else self._stage.moments, strata)
        value = log_bayes_factor(evidence.statistic.sum(axis=0), evidence.freedom.sum(axis=0))
        local = [log_bayes_factor(evidence.statistic, evidence.freedom)]
        if not values_only:
            local += [evidence.choice, evidence.outcome]
        # The effect may be in every context, or in a share of them, or in just one.
        scores = [value]
        for each in (np.where(evidence.choice > -np.inf, each, 0) for each in local):
            for share in (0.5, 0.5 / len(each)):
                scores.append(np.logaddexp(each + np.log(share), np.log1p(-share)).sum(axis=0))
        score = np.max(scores, axis=0)
        # Of equally good questions, the latest is the cheapest to remember.
        best = len(score) - 1 - int(score[::-1].argmax())
        return [best] if score[best] > np.log(len(score)) + _EVIDENCE_TO_REQUIRE else []

    def _pair(self, strata: Strata) -> list[int]:
        variables = self._stage.questions.variable[self._asked]
        latest = np.unique(variables)[-self._most_variables :]
        paired = np.flatnonzero(variables >= latest[0])[-_MOST_PAIRED_QUESTIONS:]
        answers = np.ascontiguousarray(self._answers[:, paired[0] :])
        score = log_bayes_factor(*weigh_pairs(answers, self._values, strata))
        best = np.unravel_index(score.argmax(), score.shape)
        return paired[list(best)].tolist() if score[best] > np.log(score.size) + _EVIDENCE_TO_REQUIRE else []

    def _with_decisions(self, context: Ints) -> list[int]:
        """Effects that show only given the earlier decisions: of no, one or two more questions."""
        stage = self._stage
        earlier = list(stage.table.schema.decisions[: stage.index])
        if not earlier:
            return []
        base = self._groups(context, self._choice)

        def evidence(decisions: list[int], questions: list[int]) -> float:
            finer = self._groups(base, *stage.table.codes[decisions], *self._answers.T[questions])
            return _evidence_for_refining(base, finer, self._values)

        extra: list[int] = []
        score = evidence(earlier, extra)
        if score <= _EVIDENCE_TO_REQUIRE:
            strata = self._strata(context, self._groups(self._choice, *stage.table.codes[earlier]))
            extra = self._single(strata, values_only=True) or self._pair(strata)
            if not extra:
                return []
            score = evidence(earlier, extra)
        for decision in list(earlier):
            fewer = [each for each in earlier if each != decision]
            without = evidence(fewer, extra)
            if without >= score:
                earlier, score = fewer, without
        return extra + np.flatnonzero(np.isin(stage.questions.variable[self._asked], earlier)).tolist()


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
    statistic = (between[noisy] * (wholes[noisy, COUNT] - 1) / spread[noisy]).sum()
    return float(log_bayes_factor(statistic, (np.bincount(owner)[noisy] - 1).sum()))
