"""Every way in which one step can go, read off the compiled program."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_envs.compiler.assembly import Memory, pack_bits
from spmn_envs.compiler.programs import (
    ACTION_ROW,
    FIRST_FLUENT_PLANE,
    FIRST_FLUENT_ROW,
    REWARD_ROW,
    Outcomes,
)

_LANES_AT_ONCE = 16_384


class Batch(NamedTuple):
    """Outcomes of the shared draws. Given one, the remaining fluents are independent."""

    pair: Ints
    """Which of the given state-action pairs this is an outcome of."""
    probability: Floats
    reward: Floats
    states: Ints
    """The next state, with 0 for each independent fluent."""
    chances: Floats
    """The chance that each independent fluent is true."""


def list_outcomes(
    outcomes: Outcomes, states: Ints, state_of: Ints, actions: Ints
) -> Iterator[Batch]:
    """Run the program once per outcome of each pair of a row of `states` and an action.

    A lane forces some draws to succeed and lets all later ones fail. Each later draw that could
    have succeeded starts a new lane, in which it does.
    """
    size, draws = states.shape[1], outcomes.shared_draws
    parts = np.split(np.arange(len(actions)), range(_LANES_AT_ONCE, len(actions), _LANES_AT_ONCE))
    pending = [(part, np.zeros((draws, len(part)), bool), np.full(len(part), -1)) for part in parts]
    while pending:
        pair, forced, last_forced = pending.pop()
        memory = Memory.allocate(
            len(pair),
            planes=FIRST_FLUENT_PLANE + draws,
            integers=FIRST_FLUENT_ROW + 2 * size,
            reals=1 + draws + len(outcomes.independent),
        )
        memory.planes[FIRST_FLUENT_PLANE:] = pack_bits(forced)
        memory.integers[ACTION_ROW] = actions[pair]
        memory.integers[FIRST_FLUENT_ROW : FIRST_FLUENT_ROW + size] = states.T.take(
            state_of[pair], axis=1
        )
        outcomes.program.run(memory)

        chances = memory.reals[1 : 1 + draws]
        uncertain = (chances > 0) & (chances < 1)
        yield Batch(
            pair,
            np.where(forced, chances, 1 - chances).prod(axis=0, where=uncertain),
            memory.reals[REWARD_ROW],
            memory.integers[FIRST_FLUENT_ROW + size :].T,
            memory.reals[1 + draws :].T,
        )
        draw, lane = np.nonzero(uncertain & (np.arange(draws)[:, None] > last_forced))
        for start in range(0, len(lane), _LANES_AT_ONCE):
            draw_part, lane_part = draw[start:][:_LANES_AT_ONCE], lane[start:][:_LANES_AT_ONCE]
            more = forced[:, lane_part]
            more[draw_part, np.arange(len(lane_part))] = True
            pending.append((pair[lane_part], more, draw_part))
