"""A recurrent network's next action, from evidence in the user's own words."""

import logging
import math
import re

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, listing
from spmn_planning.circuit.deciding import Decision
from spmn_planning.circuit.network import Evidence
from spmn_planning.data.cells import as_number
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING
from spmn_planning.data.words import fold
from spmn_planning.planners.plans import Plan
from spmn_planning.templates.dynamics import LearnedDynamics
from spmn_planning.templates.template import Scope

logger = logging.getLogger("spmn")

MAX_HORIZON = 100_000
_MOST_STATES = 2_000
"""The commonest states are enough to sum over."""


def decide(
    dynamics: LearnedDynamics,
    plan: Plan,
    steps: int,
    is_open_ended: bool,
    optimism: float,
    given: Evidence,
) -> Decision:
    template = dynamics.template
    step, present = _present(template.scope, given, math.inf if is_open_ended else steps)
    codes, shares = _likely_states(dynamics, present, step)
    states = dynamics.compiled.states(codes)
    steps_left = steps if is_open_ended else steps - step
    if plan.choose(states, steps_left).is_guessed.any():
        logger.warning("The template never reaches this state, so the nearest one stands in.")
    values = plan.values(states, steps_left) - optimism * steps_left / steps
    is_open = values > -np.inf
    is_tried = np.logical_or.reduce(is_open)
    # Where the log avoids an action, it counts as that state's worst.
    worst = values.min(axis=1, keepdims=True, where=is_open, initial=np.inf)
    means = np.where(is_tried, shares @ np.maximum(values, worst), -np.inf)
    actions = np.arange(len(means))
    leaves = template.leaves(codes[:1].T.repeat(len(actions), axis=1), actions)
    rows = template.fewest_rows(leaves) * is_tried
    labels = template.scope.action.labels
    return Decision(
        template.scope.action.name,
        labels[means.argmax()],
        {
            label: float(means[code]) if is_tried[code] else None
            for code, label in enumerate(labels)
        },
        dict.fromkeys(labels),
        dict(zip(labels, map(int, rows), strict=True)),
    )


def _present(scope: Scope, given: Evidence, horizon: float) -> tuple[int, Ints]:
    """The step, and the state's codes as far as the evidence settles them."""
    schema = Schema((*scope.observations, scope.action))
    now = dict[str, object]()
    history: dict[int, dict[str, object]] = {}
    step: float | None = 0
    for name, value in given.items():
        if timed := re.fullmatch(r"(.+)@(\d{1,9})", str(name).strip()):
            history.setdefault(int(timed[2]), {})[timed[1]] = value
        elif fold(str(name)) == "step" and "step" not in map(fold, schema.names):
            step = as_number(value)
        else:
            now[name] = value
    past = {time: schema.encode_evidence(each) for time, each in history.items()}
    acted = max((time + 1 for time, codes in past.items() if codes[-1] != MISSING), default=0)
    if (
        step is None
        or step % 1
        or not 0 <= max(step, acted, *past) < min(horizon, MAX_HORIZON)
        or step < 0
    ):
        raise InputError(
            f"The step must be a whole number from 0 to {min(horizon, MAX_HORIZON) - 1}."
        )
    step = max(int(step), acted, *past)
    codes = schema.encode_evidence(history.get(step, {}) | now)
    if codes[-1] != MISSING:
        raise InputError(f"Give an earlier action with its step, as in {scope.action.name}@0.")

    memory = np.zeros(len(scope.registers), np.int16)
    unknown = np.full(len(codes), MISSING)
    for time in range(step if scope.registers else 0):
        then = past.get(time, unknown)
        inputs = np.concatenate([then[:-1], memory, then[-1:]])
        for index, (_, watched, table) in enumerate(scope.registers):
            held = table if memory[index] == MISSING else table[memory[index]]
            possible = np.unique(held if inputs[watched] == MISSING else held[..., inputs[watched]])
            memory[index] = possible[0] if len(possible) == 1 else MISSING
    return step, np.concatenate([codes[:-1], memory])


def _likely_states(dynamics: LearnedDynamics, present: Ints, step: int) -> tuple[Ints, Floats]:
    """Complete the state from the data's states that agree with it best, by how common they are."""
    is_known = present != MISSING
    if is_known.all():
        return present[None], np.ones(1)
    names = [each.name for each in dynamics.template.scope.state]
    logger.warning("Not given, and so summed out: %s.", listing(np.array(names)[~is_known]))
    has_start = step == 0 and (dynamics.starts.states == present)[:, is_known].all(axis=1).any()
    states, counts = dynamics.starts if has_start else dynamics.seen
    misses = (states != present)[:, is_known].sum(axis=1)
    nearest = np.flatnonzero(misses == misses.min())[:_MOST_STATES]
    shares = counts[nearest] + 1e-9
    return np.where(is_known, present, states[nearest]), shares / shares.sum()
