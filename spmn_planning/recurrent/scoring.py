"""How well a template predicts steps."""

import numpy as np

from spmn_common.arrays import Floats
from spmn_planning.circuit.arrays import NONE
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.recurrent.steps import Episodes, Steps
from spmn_planning.recurrent.template import Template

_LOG_IMPOSSIBLE = np.log(1e-9)


def score_steps(template: Template, steps: Steps) -> tuple[Floats, Floats]:
    """Each step's log-likelihood of what follows it, and the error of its expected reward."""
    circuit, blocks = template.circuit, len(template.frame.blocks)
    ends = template.ends(steps.inputs[:-1].T, steps.inputs[-1])
    codes = np.column_stack([template.frame.block_codes(steps.following.T), steps.goes_on])
    each = np.log(circuit.weight[circuit.first[ends[:, : blocks + 1]] + np.maximum(codes, 0)])
    each[codes == NONE] = _LOG_IMPOSSIBLE
    likelihoods = each[:, -1] + steps.is_followed * each[:, :-1].sum(axis=1)
    return likelihoods, steps.rewards - template.rewards(ends)


def by_episode(episodes: Episodes, values: Floats) -> Floats:
    """Add up one value for each of `every_step`."""
    return np.bincount(episodes.episode_of_step, values, len(episodes))


def episode_log_likelihoods(template: Template, data: object) -> Floats:
    frame = template.frame
    episodes = Episodes.of(as_trajectories(data), frame.observations, frame.action)
    episodes = episodes.remembering(*frame.registers)
    return by_episode(episodes, score_steps(template, episodes.every_step())[0])
