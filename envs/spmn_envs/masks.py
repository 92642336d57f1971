"""Which actions are legal, for many states at once."""

import numpy as np

from spmn_common.arrays import Bools
from spmn_envs.compiler.assembly import Memory, unpack_bits
from spmn_envs.compiler.layout import RESULT_PLANE
from spmn_envs.compiler.machine import LOAD_PLANE, WORD
from spmn_envs.compiler.programs import Programs

_WORDS_AT_ONCE = 1024


def legal_actions(programs: Programs, held: Memory) -> Bools:
    """[states, actions], from memory with one lane per state.

    Here a lane is an action, and each state is spread over whole words. Where the constraints
    allow nothing, the first action counts as legal.
    """
    legal, action_planes = programs.legal
    planes, _, reals = held
    states = reals.shape[1]
    count = programs.actions.shape[1]
    words = action_planes.shape[1]
    chunk = max(1, min(states, _WORDS_AT_ONCE // words))
    spread = np.empty((len(planes) + len(action_planes), chunk, words), np.uint64)
    spread[len(planes) :] = action_planes[:, None]
    numbers = np.zeros((len(reals) * (len(reals) > 1), chunk, words * WORD))
    memory = Memory(
        spread.reshape(len(spread), -1),
        np.empty((0, 0), np.int32),
        numbers.reshape(len(numbers), chunk * words * WORD),
    )
    read = legal.code[legal.code[:, 0] == LOAD_PLANE, 2]
    read = read[read < len(planes)]
    filled = -unpack_bits(planes[read], states).astype(np.uint64)

    masks = np.empty((states, count), bool)
    for start in range(0, states, chunk):
        part, size = slice(start, start + chunk), min(chunk, states - start)
        spread[read, :size] = filled[:, part, None]
        numbers[:, :size] = reals[: len(numbers), part, None]
        legal.run(memory)
        allowed = spread[RESULT_PLANE, :size]
        allowed[:, -1] &= np.uint64(2 ** ((count - 1) % WORD + 1) - 1)
        allowed[:, 0] |= ~allowed.any(axis=1)
        masks[part] = unpack_bits(allowed, count)
    return masks
