"""How well a template predicts steps."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.steps import Steps
from spmn_planning.templates.scales import is_grid
from spmn_planning.templates.template import Template

_LOG_IMPOSSIBLE = np.log(1e-9)
"""For a joint value that a block lacks: rarer than anything that a leaf rules out."""


class Scores(NamedTuple):
    """Of each step."""

    log_likelihoods: Floats
    """Of what follows it."""
    reward_errors: Floats


def score_steps(template: Template, steps: Steps) -> Scores:
    weight = template.circuit.weight
    first = template.circuit.first
    leaves = template.leaves(steps.states, steps.actions)
    scope = template.scope
    inputs = scope.inputs(steps.states, steps.actions)
    codes = scope.block_codes(inputs, steps.next_states).T
    of_blocks = np.log(weight[first[leaves.blocks] + np.maximum(codes, 0)])
    of_blocks[codes == NONE] = _LOG_IMPOSSIBLE
    for index, (members, values, trend) in enumerate(scope.blocks):
        if trend != NONE:
            residuals = steps.next_states[members[0]] - inputs[scope.first_trend + trend]
            is_exact = not is_grid(scope.state[members[0]])
            of_blocks[:, index] += _log_share(values[:, 0], codes[:, index], residuals, is_exact)
    of_ending = np.log(weight[first[leaves.goes_on] + steps.goes_on])
    return Scores(
        of_ending + steps.is_followed * of_blocks.sum(axis=1),
        steps.rewards - template.rewards(leaves),
    )


def _log_share(offsets: Ints, classes: Ints, residuals: Ints, is_exact: bool) -> Floats:
    """A measurement's offset stands for all the residuals that are nearest to it."""
    if is_exact or len(offsets) == 1:
        return _LOG_IMPOSSIBLE * (offsets[classes] != residuals)
    return -np.log(np.gradient(offsets.astype(float)))[classes]
