"""Which actions a plan may take where."""

from dataclasses import replace

import numpy as np

from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.steps import Steps
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.inputs import Inputs
from spmn_planning.templates.trees import Target, Tree, count_tree, grow_tree

_ROWS_TO_RULE_OUT = 5
"""An action counts as not taken in a leaf that should have shown it this often, and never did."""
_HABIT = 0.3
"""A habit is taken at least so often, as a share of the commonest action there. The figure is
that of batch-constrained Q-learning (Fujimoto et al., 2019)."""
_ROOT_MARGIN = 1.0
"""Two standard errors of the root of a count, so that chance alone rules nothing out."""


def logged_tree(
    episodes: Episodes, inputs: Inputs, depth: int | None, keeps_to_habits: bool
) -> Tree:
    """It rules out the actions that the log plainly avoids, or that were not legal.

    With no `depth`, each state stands alone and allows just what was tried in it.
    """
    steps = episodes.steps
    state = inputs.only([*range(inputs.action)])
    needs_no_log = episodes.is_free and depth is not None
    if needs_no_log and episodes.coded.action_masks is None:
        state = state.only([0])
        depth = 0
    elif needs_no_log:
        legal = episodes.coded.legal
        drawn = (np.random.default_rng(0).random(legal.shape, np.float32) + legal).argmax(axis=1)
        steps = Steps.of(replace(episodes.coded, actions=drawn))
        pairs = zip(state.edges, steps.states, strict=True)
        codes = [edges.searchsorted(own, "right") - 1 for edges, own in pairs]
        state = replace(state, codes=np.array(codes, np.int16))
    target = Target(state, steps.actions, len(episodes.action.labels), steps.counts)
    tree = count_tree(target) if depth is None else grow_tree(target, depth)
    rows = tree.counts.sum(axis=1, keepdims=True)
    # Where an action is taken at all, it is taken about this often.
    rates = tree.counts[0] / np.maximum(
        ((tree.counts > 0) * rows)[tree.variable == NONE].sum(axis=0), 1
    )
    is_open = tree.counts > 0
    if depth is not None:
        is_open |= (rates > 0) & (rows * rates < _ROWS_TO_RULE_OUT)
    if keeps_to_habits and not episodes.is_free:
        generous = (np.sqrt(tree.counts) + _ROOT_MARGIN) ** 2
        is_open &= generous >= _HABIT * tree.counts.max(axis=1, keepdims=True)
    chances = (tree.counts + 0.5) * is_open
    return tree._replace(chances=chances / chances.sum(axis=1, keepdims=True))
