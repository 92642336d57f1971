"""The simulator that users write their own planners on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spmn_common.arrays import Bools
from spmn_common.errors import InputError, require_at_least, unknown_name
from spmn_common.files import PathLike
from spmn_envs.models import States, Step
from spmn_envs.problems import Problem, as_problem

_LARGEST_SEED = 2**63 - 1
_LARGEST_INTEGER = 2**31 - 1


class Simulator:
    """Steps a problem from any states, many at a time. No episode is kept between calls.

    States are an array with a row each and a column for each of `problem.state_fluents`. Those
    that it returns are the quickest to step again. A single row may be given as a vector.

    Args:
        problem: A problem or its name.
        seed: Fixes the calls that are given no seed of their own.
    """

    def __init__(self, problem: Problem | PathLike, seed: int | None = None) -> None:
        self.problem = as_problem(problem)
        self._seeds = np.random.PCG64(seed)

    def initial(self, count: int = 1, seed: int | None = None) -> States:
        """[count, fluents]: initial states. Only a learned problem can have more than one."""
        require_at_least(1, count=count)
        starts = self.problem.starts
        noise = np.random.default_rng(self._seed(seed)).integers(2**32, size=count)
        return starts.states.T.take(starts.pick(noise), axis=1).T

    def legal(self, states: Any) -> Bools:
        """[states, actions]: which of `problem.actions` may be taken."""
        return self.problem.legal(as_states(states, self.problem))

    def step(self, states: Any, actions: Any, seed: int | None = None) -> Step:
        """Take an action in each state, or one action in all of them.

        A row's luck depends only on the seed and its position, so the same seed gives other
        actions the same luck, and each step of a rollout needs a new one. An illegal action becomes
        the first legal one. A final state stays as it is, and earns nothing.
        """
        states = as_states(states, self.problem)
        actions = np.asarray(actions)
        if not actions.ndim:
            actions = actions.repeat(len(states))
        return self.problem.step(states, actions, self._seed(seed))

    def _seed(self, seed: int | None) -> int:
        if seed is None:
            return self._seeds.random_raw() >> 1
        if not (isinstance(seed, int | np.integer) and 0 <= seed <= _LARGEST_SEED):
            raise InputError(f"A seed must be a whole number from 0 to {_LARGEST_SEED}.")
        return int(seed)


def as_states(given: Any, problem: Problem) -> States:
    """Rows of state fluents, from such rows, an MDP's observations, or values by name.

    Whatever those leave out has its initial value.
    """
    if isinstance(given, Mapping):
        given = _named_state(given, problem)
    rows = np.asarray(given)
    if rows.ndim == 1:
        rows = rows[None]
    if rows.dtype != problem.programs.layout.dtype:
        if rows.dtype.kind not in "biuf" or not (np.abs(rows) <= _LARGEST_INTEGER).all():
            raise InputError("A state's values must be numbers that fit in 32 bits.")
        if rows.dtype.kind == "f" and (rows % 1).any():
            raise InputError("A state's values must be whole numbers.")
        rows = rows.astype(np.int32)
    width = problem.programs.dynamics.state_size
    if rows.shape[1:] == (width,):
        return rows
    if rows.shape[1:] != (len(problem.observed),) or problem.is_pomdp:
        raise InputError(f"A state must have a value for each of {width} state fluents.")
    states = problem.starts.states[:1].astype(rows.dtype).repeat(len(rows), axis=0)
    states[:, problem.observed] = rows
    return states


def _named_state(values: Mapping[str, Any], problem: Problem) -> list[Any]:
    names = {fluent.name: index for index, fluent in enumerate(problem.state_fluents)}
    state = problem.starts.states[0].tolist()
    for name, value in values.items():
        if name not in names:
            raise unknown_name("state fluent", name, names)
        fluent = problem.fluents[names[name]]
        if isinstance(value, str) and value.removeprefix("@") not in (fluent.labels or ()):
            raise unknown_name(f"value of {name}", value, fluent.labels or ())
        state[names[name]] = fluent.encode(value) if isinstance(value, str) else value
    return state
