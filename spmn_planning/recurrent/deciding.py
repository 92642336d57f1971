"""A recurrent network's next action, from evidence in the user's own words."""

import logging
import re

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, listing
from spmn_planning.circuit.deciding import Decision
from spmn_planning.circuit.network import Evidence
from spmn_planning.data.schema import MISSING, Schema, as_number, fold
from spmn_planning.recurrent.model import MAX_HORIZON, RecurrentNetwork

logger = logging.getLogger("spmn")

_MOST_STATES = 2_000


def decide(model: RecurrentNetwork, given: Evidence) -> Decision:
    frame = model.template.frame
    step, present = _present(model, given)
    states, shares = _likely_states(model, present, step)
    steps_left = model.steps - step if model.horizon else model.steps
    scores, is_guessed = model.plan.rank(states, steps_left)
    scores = scores - scores.max(axis=1, keepdims=True)
    values = model.plan.values(states, steps_left)
    if is_guessed.any():
        logger.warning("The template never reaches this state, so the nearest one stands in.")
    is_tried = shares @ (scores > -np.inf) > 0
    worst = scores.min(axis=1, keepdims=True, where=scores > -np.inf, initial=0)
    scores = np.where(is_tried, shares @ np.maximum(scores, worst), -np.inf)
    values = behind_the_choice(scores[None], (shares @ values)[None])[0]
    actions = np.arange(len(scores))
    ends = model.template.ends(states[:1].repeat(len(actions), axis=0), actions)
    rows = model.template.fewest_rows(ends) * is_tried
    labels = frame.action.labels
    return Decision(
        frame.action.name,
        labels[scores.argmax()],
        {
            label: float(values[code]) if is_tried[code] else None
            for code, label in enumerate(labels)
        },
        dict.fromkeys(labels),
        dict(zip(labels, map(int, rows), strict=True)),
    )


def behind_the_choice(scores: Floats, values: Floats) -> Floats:
    """[states, actions]. A value that leads only within its own uncertainty is put behind."""
    chosen = np.take_along_axis(values, scores.argmax(axis=1)[:, None], 1)
    lag = np.where(scores > -np.inf, scores - scores.max(axis=1, keepdims=True), 0)
    return np.where(values > chosen, chosen + lag, values)


def _present(model: RecurrentNetwork, given: Evidence) -> tuple[int, Ints]:
    """The step, and the state's codes as far as the evidence settles them."""
    frame = model.template.frame
    schema, now = Schema((*frame.observations, frame.action)), dict[str, object]()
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
        or not 0 <= max(step, acted, *past) < (model.horizon or MAX_HORIZON)
        or step < 0
    ):
        raise InputError(f"The step must be a whole number from 0 to {model.steps - 1}.")
    step = max(int(step), acted, *past)
    codes = schema.encode_evidence(history.get(step, {}) | now)
    if codes[-1] != MISSING:
        raise InputError(f"Give an earlier action with its step, as in {frame.action.name}@0.")

    memory, unknown = np.zeros(len(frame.registers), np.int16), np.full(len(codes), MISSING)
    for time in range(step if frame.registers else 0):
        then = past.get(time, unknown)
        inputs = np.concatenate([then[:-1], memory, then[-1:]])
        for index, (_, watched, table) in enumerate(frame.registers):
            held = table if memory[index] == MISSING else table[memory[index]]
            possible = np.unique(held if inputs[watched] == MISSING else held[..., inputs[watched]])
            memory[index] = possible[0] if len(possible) == 1 else MISSING
    return step, np.concatenate([codes[:-1], memory])


def _likely_states(model: RecurrentNetwork, present: Ints, step: int) -> tuple[Ints, Floats]:
    """Complete the state from the data's states that agree with it best, by how common they are."""
    is_known = present != MISSING
    if is_known.all():
        return present[None], np.ones(1)
    names = [each.name for each in model.template.frame.state]
    logger.warning("Not given, and so summed out: %s.", listing(np.array(names)[~is_known]))
    has_start = step == 0 and (model.starts.states == present)[:, is_known].all(axis=1).any()
    states, counts = model.starts if has_start else model.seen
    misses = (states != present)[:, is_known].sum(axis=1)
    nearest = np.flatnonzero(misses == misses.min())[:_MOST_STATES]
    shares = counts[nearest] + 1e-9
    return np.where(is_known, present, states[nearest]), shares / shares.sum()
