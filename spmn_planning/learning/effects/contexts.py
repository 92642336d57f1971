"""Sorting the cases of one decision into contexts: by the policy's rules, then by its score."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.questions import Question
from spmn_planning.data.scores import DERIVED, Forecast, is_supported
from spmn_planning.learning.decisions.contexts import LEAF, Tree
from spmn_planning.learning.effects.plain import Rules
from spmn_planning.learning.effects.policies import StagePolicy
from spmn_planning.learning.grower import Decided

_LEAST_ROWS, _ROWS_PER_CHOICE = 40, 10
"""A context is split by the score only if each side keeps so many, and as many for each choice."""
_BEHIND = 1e-6
"""Of the values' spread. A choice that the rules pass over is put this far behind theirs."""


class _Node(NamedTuple):
    rows: Ints
    parent: int
    rules: Rules | None
    is_allowed: Bools


def decided(
    codes: Ints,
    decision: int,
    policy: StagePolicy,
    forecast: Forecast,
    errors: Floats,
    most_contexts: int,
    questions: list[Question],
) -> Decided:
    """`errors` are the forecast's for the logged choices. New questions join `questions`."""
    choices = forecast.values.shape[1]
    least = max(
        _LEAST_ROWS, _ROWS_PER_CHOICE * min(choices, 8), 0.7 * codes.shape[1] / most_contexts
    )
    nodes = [_Node(np.arange(codes.shape[1]), LEAF, policy.rules, np.ones(choices, bool))]
    asked, yes, leaves = [], [], []
    for number, node in enumerate(nodes):
        node, question, sides = _split(node, codes, decision, policy, forecast, least)
        yes.append(len(nodes) if question else LEAF)
        asked.append(len(questions) if question else LEAF)
        if question:
            questions.append(question)
            nodes += [side._replace(parent=number) for side in sides]
        else:
            leaves.append(node)
    context = np.zeros(codes.shape[1], np.int64)
    for number, leaf in enumerate(leaves):
        context[leaf.rows] = number
    tree = Tree(np.array(asked), np.array(yes), np.array([each.parent for each in nodes]), context)
    summaries = (_summary(leaf, decision, codes, forecast, errors) for leaf in leaves)
    return Decided(tree, *map(np.array, zip(*summaries, strict=True)))


def _split(
    node: _Node, codes: Ints, decision: int, policy: StagePolicy, forecast: Forecast, least: float
) -> tuple[_Node, Question | None, list[_Node]]:
    """The node, with whatever all of its rows settle, and the question that splits it, if any."""

    def sides(question: Question) -> list[_Node]:
        holds = question.holds(codes, node.rows)
        return [node._replace(rows=node.rows[each]) for each in (holds, ~holds)]

    while node.rules and (question := node.rules.question):
        yes, no = sides(question)
        both = [yes._replace(rules=node.rules.yes), no._replace(rules=node.rules.no)]
        if len(yes.rows) and len(no.rows):
            return node, question, both
        node = both[not len(yes.rows)]
    for question, choice in policy.exclusions:
        if node.is_allowed[choice] and node.is_allowed.sum() > 1:
            yes, no = sides(question)
            yes = yes._replace(
                is_allowed=node.is_allowed & (np.arange(len(node.is_allowed)) != choice)
            )
            if len(yes.rows) and len(no.rows):
                return node, question, [yes, no]
            node = yes if len(yes.rows) else node

    advice, lead, outlook = range(decision - DERIVED, decision)
    values = forecast.values[node.rows]
    best, most = None, 0.0
    for variable in (advice, lead, outlook):
        own = codes[variable, node.rows]
        if own.min() == own.max():
            continue
        question = Question(variable, 0, int(min(np.median(own), own.max() - 1)))
        if variable == advice and not node.rules:
            return node, question, sides(question)
        holds = question.holds(codes, node.rows)
        gap = values[holds].mean(axis=0) - values[~holds].mean(axis=0)
        # A budget goes by the differences between choices, so those count for more.
        difference = 3 * np.ptp(gap) + np.abs(gap).mean()
        if min(holds.sum(), (~holds).sum()) >= least and difference > most:
            best, most = question, difference
    return node, best, sides(best) if best else []


def _summary(
    leaf: _Node, decision: int, codes: Ints, forecast: Forecast, errors: Floats
) -> tuple[Floats, Ints, Floats]:
    """Each choice's value, rows and standard error."""
    rows, logged = leaf.rows, codes[decision]
    values = forecast.values[rows].mean(axis=0)
    counts = np.bincount(logged[rows], minlength=len(values))
    is_allowed = leaf.is_allowed & is_supported(forecast.chances[rows].mean(axis=0))
    if not is_allowed.any():
        is_allowed = leaf.is_allowed.copy()
    chosen = leaf.rules.choice if leaf.rules else int(codes[decision - DERIVED, rows[0]])
    if not leaf.is_allowed[chosen]:
        chosen = int(np.where(is_allowed, values, -np.inf).argmax())
    is_allowed[chosen] = True
    gap = max(_BEHIND * np.ptp(forecast.values[rows]), 8 * np.spacing(np.abs(values).max()))
    behind = np.where(
        is_allowed, np.minimum(values, values[chosen] - gap), values[is_allowed].min() - 2 * gap
    )
    values = np.where(np.arange(len(values)) == chosen, values, behind)
    unit = np.abs(errors).max() or 1.0
    squares = (errors[rows] / unit) ** 2
    noise = (np.bincount(logged[rows], squares, len(values)) + np.mean((errors / unit) ** 2)) / (
        counts + 1
    )
    counts = np.maximum(counts, 1) * is_allowed
    return values, counts, unit * np.sqrt(noise / np.maximum(counts, 1))
