"""How well a template predicts steps."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.steps import Steps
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
    codes = template.scope.block_codes(steps.next_states).T
    of_blocks = np.log(weight[first[leaves.blocks] + np.maximum(codes, 0)])
    of_blocks[codes == NONE] = _LOG_IMPOSSIBLE
    of_ending = np.log(weight[first[leaves.goes_on] + steps.goes_on])
    return Scores(
        of_ending + steps.is_followed * of_blocks.sum(axis=1),
        steps.rewards - template.rewards(leaves),
    )
