"""Trees and reward terms, written as one circuit."""

from collections.abc import Sequence

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.arrays import LEAF, NONE, PRODUCT, SUM, UTILITY
from spmn_planning.circuit.builder import Builder
from spmn_planning.data.questions import Question
from spmn_planning.learning.limits import UNLIMITED
from spmn_planning.templates.rewards import Terms
from spmn_planning.templates.template import Scope, Template
from spmn_planning.templates.trees import Tree

_SURPRISE = 1e-6
"""The chance that a leaf leaves for what it rules out, so that no likelihood is zero."""


def write_template(scope: Scope, trees: Sequence[Tree], terms: Terms) -> Template:
    """Their questions must be in the scope's own codes."""
    builder = Builder()
    roots = [_tree(builder, tree, own) for own, tree in enumerate(trees, len(scope.given))]
    roots += [_term(builder, index, *term) for index, term in enumerate(zip(*terms, strict=True))]
    root = builder.define(builder.reserve(1), PRODUCT, len(roots), child=roots)[0]
    return Template(scope, builder.finish(root))


def _tree(builder: Builder, tree: Tree, own: int) -> int:
    is_leaf = tree.variable == NONE
    nodes = builder.reserve(len(is_leaf))
    size = tree.counts.shape[1]
    chances = tree.chances[is_leaf]
    builder.define(
        nodes[is_leaf],
        LEAF,
        size,
        variable=own,
        weight=chances * (1 - _SURPRISE) + _SURPRISE / size,
        support=np.where(chances > 0, np.minimum(tree.counts[is_leaf] + 1, UNLIMITED), 0),
    )
    sides = tree.yes[~is_leaf, None] + np.arange(2)
    rows = tree.counts.sum(axis=1)[sides]
    shares = rows / rows.sum(axis=1, keepdims=True)
    _gates(builder, nodes[~is_leaf], nodes[sides], shares, *(each[~is_leaf] for each in tree[:3]))
    return int(nodes[0])


def _term(builder: Builder, index: int, conditions: frozenset[Question], amount: float) -> int:
    earned, nothing = builder.define(
        builder.reserve(2), UTILITY, 1, variable=index, weight=[amount, 0]
    )
    gates = builder.reserve(len(conditions))
    onward = np.append(gates, earned)
    sides = np.column_stack([onward[1:], np.full(len(gates), nothing)])
    _gates(builder, gates, sides, 0.5, *np.array(sorted(conditions), np.int64).reshape(-1, 3).T)
    return int(onward[0])


def _gates(
    builder: Builder, nodes: Ints, sides: Ints, shares: Floats | float, *tests: Ints
) -> None:
    variable, low, high = tests
    builder.define(nodes, SUM, 2, child=sides, weight=shares, variable=variable, low=low, high=high)
