"""Where the state is just one of some values, so that there is no structure to find.

Merging its rare values would only mislead, so each has its own chances and rewards.
"""

import numpy as np

from spmn_planning.data.questions import Question
from spmn_planning.data.steps import Steps
from spmn_planning.data.table import group_rows
from spmn_planning.learning.limits import Deadline
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.extensions import Conditions
from spmn_planning.templates.inputs import Inputs
from spmn_planning.templates.rewards import Terms, find_terms
from spmn_planning.templates.scales import is_grid

_STEPS_PER_PAIR = 10
"""Of a state and an action, on average. With fewer, even a poor generalisation does better."""
_MOST_PAIRS, _MOST_FLAGS = 5_000, 256


def suits_counting(episodes: Episodes) -> bool:
    """There is a lone observation, or flags of which no two are ever raised together."""
    steps = episodes.steps
    variables = episodes.variables
    are_flags = len(variables) <= _MOST_FLAGS and all(each.labels == (0, 1) for each in variables)
    is_lone = len(variables) == 1 and not is_grid(variables[0])
    raised = (each.sum(axis=0).max() for each in (steps.states, steps.next_states))
    if episodes.registers or not (is_lone or (are_flags and max(raised) <= 1)):
        return False
    pairs = len(group_rows([*steps.states, steps.actions], len(steps.counts))[1])
    return pairs <= min(_MOST_PAIRS, steps.counts.sum() / _STEPS_PER_PAIR)


def counted_reward(inputs: Inputs, steps: Steps, most: int, deadline: Deadline) -> Terms:
    """The terms that fit, and one more for each pair whose own mean they miss."""
    conditions, amounts = terms = find_terms(inputs, steps.rewards, steps.counts, most, deadline)
    pair, example = group_rows([*steps.states, steps.actions], len(steps.counts))
    misses = steps.counts * (steps.rewards - terms.at(inputs))
    errors = np.bincount(pair, misses) / np.bincount(pair, steps.counts)
    wrong = np.flatnonzero(np.abs(errors) > 1e-7 * np.ptp(steps.rewards))

    def only(row: int) -> Conditions:
        codes = inputs.codes[: inputs.action + 1, row].tolist()
        asked = np.flatnonzero(codes[:-1]).tolist() or range(inputs.action)
        return frozenset(
            Question(each, codes[each], codes[each]) for each in (*asked, inputs.action)
        )

    return Terms([*conditions, *map(only, example[wrong])], np.append(amounts, errors[wrong]))
