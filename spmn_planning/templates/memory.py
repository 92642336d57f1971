"""Registers: small automata that carry something of the past forward."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Ints
from spmn_planning.data.variable import Variable

_REACH = 4
"""How far a count or a balance goes. Four agreeing hints settle most questions."""
# The search tries every candidate, and a register's values multiply the states. These bound both.
_MOST_BALANCED_VALUES = 4
_MOST_REMEMBERED_VALUES = 32
_LONGEST_CLOCK = 256
THE_ACTION = -1


class Register(NamedTuple):
    """It starts at code 0. After each step its code becomes `table[code, value watched]`."""

    variable: Variable
    watched: int
    """An observation or an earlier register, by its place in the state, or THE_ACTION."""
    table: Ints

    @property
    def watches_action(self) -> bool:
        return self.watched == THE_ACTION

    def run(self, watched: Ints) -> Ints:
        """[T + 1, episodes], from the watched codes of T steps."""
        codes = np.zeros((len(watched) + 1, watched.shape[1]), np.int16)
        for step, values in enumerate(watched):
            codes[step + 1] = self.table[codes[step], values]
        return codes


def clock(horizon: int, actions: int) -> Register:
    steps = np.arange(min(horizon, _LONGEST_CLOCK) + 1)
    table = np.minimum(steps + 1, steps[-1])[:, None].repeat(actions, axis=1)
    return Register(Variable("(step)", tuple(steps.tolist())), THE_ACTION, table)


def registers_on(variable: Variable, watched: int, usual: int) -> Iterator[Register]:
    """What may be worth remembering of one variable, the simplest first."""
    size = len(variable.labels)
    name = variable.name
    if not 1 < size <= _MOST_REMEMBERED_VALUES:
        return
    held, value = np.meshgrid(np.arange(size + 1), np.arange(size), indexing="ij")
    labels = ("(none)", *map(str, variable.labels))
    yield Register(Variable(f"(first {name})", labels), watched, np.where(held, held, value + 1))
    yield Register(Variable(f"(previous {name})", labels), watched, value + 1)
    other = f"(last {name} other than {variable.labels[usual]})"
    yield Register(Variable(other, labels), watched, np.where(value == usual, held, value + 1))
    if size > _MOST_BALANCED_VALUES:
        return
    count, value = np.meshgrid(np.arange(_REACH + 1), np.arange(size), indexing="ij")
    for code in set(range(size)) - {usual}:
        counted = Variable(f"(times {name} = {variable.labels[code]})", tuple(range(_REACH + 1)))
        yield Register(counted, watched, np.minimum(count + (value == code), _REACH))

    # Code 0 is the start, and the balances follow in order.
    balances = np.array([0, *range(-_REACH, _REACH + 1)])
    balance, value = np.meshgrid(balances, np.arange(size), indexing="ij")
    for up, down in itertools.combinations(range(size), 2):
        title = f"(times {name} = {variable.labels[up]}, less {variable.labels[down]})"
        moved = np.clip(balance + (value == up) - (value == down), -_REACH, _REACH)
        labels = ("(none)", *map(str, balances[1:]))
        yield Register(Variable(title, labels), watched, moved + _REACH + 1)
