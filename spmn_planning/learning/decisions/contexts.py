"""Sorting the histories before one decision into contexts, by a tree of questions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.table import Table, group_rows
from spmn_planning.learning.decisions.estimates import Estimates, estimate
from spmn_planning.learning.decisions.evidence import (
    FIRST_OUTCOME,
    Evidence,
    Strata,
    weigh_questions,
)
from spmn_planning.learning.decisions.questions import Questions
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.statistics import log_bayes_factor, sum_by

LEAF = -1
_EVIDENCE_TO_SPLIT = 1.0
"""A log Bayes factor, on top of the allowance for the number of questions."""

# Why a node is split, most urgent first, and the prior chance that such a split changes no value.
# The last entry also serves the root.
_FOR_POLICY, _REQUIRED, _FOR_LIKELIHOOD, _NO_REASON = range(4)
_UNCHANGED = np.array([0.5, 0.8, 0.9, 0.5])


@dataclass(frozen=True)
class Stage:
    """One decision, and what follows it in each row."""

    table: Table
    questions: Questions
    index: int
    moments: Floats
    """Of the utility still to come, scaled to unit variance."""

    @property
    def decision(self) -> int:
        return self.table.schema.decisions[self.index]

    @property
    def choices(self) -> int:
        return int(self.table.schema.sizes[self.decision])


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root, and children follow their parents. The leaves are the contexts."""

    question: Ints
    """LEAF for a leaf."""
    yes: Ints
    """The child for a yes. The next node is the child for a no."""
    parent: Ints
    context: Ints
    """Each row's context, as an index into `leaves`."""

    @property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.question == LEAF)

    @classmethod
    def single(cls, rows: int) -> "Tree":
        return cls(np.array([LEAF]), np.array([LEAF]), np.array([LEAF]), np.zeros(rows, np.int64))


@dataclass(frozen=True)
class Contexts:
    """A grown tree."""

    tree: Tree
    estimates: Estimates
    policy_questions: Ints
    """The questions asked before any that serves only the likelihood."""
    is_policy_complete: bool
    """Whether no split that bears on the policy was held back by the limit."""
    is_complete: bool
    """Whether no split at all was."""


class _Layer(NamedTuple):
    """The nodes at one depth, with the fields of `Tree`."""

    nodes: Ints
    question: Ints
    yes: Ints
    parent: Ints
    cause: Ints
    """Why each node's parent was split."""


def grow_tree(stage: Stage, required: Ints, most_contexts: int, deadline: Deadline) -> Contexts:
    """Split on present observations while that adds anything, and on every required question."""
    table, questions = stage.table, stage.questions
    asked = np.union1d(questions.on(table.schema.observations(stage.index)), required)
    # Rows that no question tells apart are handled as one.
    variables = [*np.unique(questions.variable[asked]), stage.decision]
    kind, example = group_rows((table.codes[variable] for variable in variables), len(table.counts))
    moments = sum_by(kind, stage.moments, len(example))
    answers, choice = questions.answers(table, asked, example), table.codes[stage.decision, example]

    layers: list[_Layer] = []
    node_of_kind = np.zeros(len(example), np.int64)
    kinds, position = np.arange(len(example)), np.zeros(len(example), np.int64)
    nodes, parent, cause = np.array([0]), np.array([LEAF]), np.array([_NO_REASON])
    spare, held_back = most_contexts - 1, set[int]()
    for_policy, policy_questions = np.array([True]), []
    while len(nodes):
        deadline.check()
        strata = Strata.of(kinds, position, choice[kinds], len(nodes))
        best, reason, limited = _choose(
            weigh_questions(answers, moments, strata), np.isin(asked, required), spare
        )
        split = np.flatnonzero(reason != _NO_REASON)
        spare -= int(np.sum(reason[split] != _REQUIRED))
        held_back.update(
            np.where(for_policy, limited, np.maximum(limited, _FOR_LIKELIHOOD)).tolist()
        )
        for_policy = for_policy[split] & (reason[split] != _FOR_LIKELIHOOD)
        policy_questions.append(asked[best[split[for_policy]]])

        children = nodes[-1] + 1 + np.arange(2 * len(split))
        question, yes = np.full(len(nodes), LEAF), np.full(len(nodes), LEAF)
        question[split], yes[split] = asked[best[split]], children[::2]
        layers.append(_Layer(nodes, question, yes, parent, cause))
        going_on = question[position] != LEAF
        kinds, position = kinds[going_on], position[going_on]
        node_of_kind[kinds] = yes[position] + 1 - answers[kinds, best[position]]
        position = node_of_kind[kinds] - nodes[-1] - 1
        nodes, parent, cause, for_policy = (
            children,
            nodes[split].repeat(2),
            reason[split].repeat(2),
            for_policy.repeat(2),
        )

    whole = _Layer(*map(np.concatenate, zip(*layers, strict=True)))
    leaves = np.flatnonzero(whole.question == LEAF)
    context = np.searchsorted(leaves, node_of_kind)
    totals = sum_by(
        context * stage.choices + choice, moments[:, :FIRST_OUTCOME], len(leaves) * stage.choices
    )
    levels, by_choice = (
        [layer.nodes for layer in layers],
        totals.reshape(len(leaves), stage.choices, -1),
    )
    return Contexts(
        Tree(whole.question, whole.yes, whole.parent, context[kind]),
        estimate(levels, whole.parent, _UNCHANGED[whole.cause], leaves, by_choice),
        np.unique(np.concatenate(policy_questions)),
        is_policy_complete=_FOR_POLICY not in held_back,
        is_complete=held_back == {_NO_REASON},
    )


def _choose(evidence: Evidence, required: np.ndarray, spare: int) -> tuple[Ints, Ints, Ints]:
    """Each node's question, the reason for it, and that for any split the limit held back."""
    nodes = np.arange(len(evidence.choice))
    if not len(required):
        return (
            np.zeros_like(nodes),
            np.full(len(nodes), _NO_REASON),
            np.full(len(nodes), _NO_REASON),
        )
    divides = evidence.choice > -np.inf
    bar = np.log(np.maximum(divides.sum(axis=1, keepdims=True), 1)) + _EVIDENCE_TO_SPLIT
    value = np.maximum(
        log_bayes_factor(evidence.statistic, evidence.freedom), log_bayes_factor(evidence.level, 1)
    )
    policy = np.where(divides, np.maximum(value, evidence.choice), -np.inf)
    scores = np.stack([policy, np.where(required, policy, -np.inf), evidence.outcome])
    gain = scores.max(axis=2)
    worthwhile = gain > np.stack([bar[:, 0], np.full(len(nodes), -np.inf), bar[:, 0]])

    def reasons() -> Ints:
        return np.where(worthwhile.any(axis=0), worthwhile.argmax(axis=0), _NO_REASON)

    reason = reasons()
    optional = np.flatnonzero((reason == _FOR_POLICY) | (reason == _FOR_LIKELIHOOD))
    held_back = optional[np.lexsort([-gain[reason[optional], optional], reason[optional]])[spare:]]
    worthwhile[_FOR_POLICY, held_back] = worthwhile[_FOR_LIKELIHOOD, held_back] = False
    wanted, reason = reason, reasons()
    return (
        scores.argmax(axis=2)[reason % _NO_REASON, nodes],
        reason,
        np.where(wanted == reason, _NO_REASON, wanted),
    )
