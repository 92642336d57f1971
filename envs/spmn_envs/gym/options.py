"""The options of `reset`."""

from collections.abc import Mapping
from typing import Any

from spmn_common.errors import InputError, unknown_name
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_envs.simulator import as_states


def state_in(options: Mapping[str, Any] | None, problem: Problem, episodes: int) -> States | None:
    """[episodes, state fluents], if the options give a state. Any other option is refused."""
    if unknown := set(options or ()) - {"state"}:
        raise unknown_name("option", min(unknown), ["state"])
    if not options:
        return None
    states = as_states(options["state"], problem)
    if len(states) not in (1, episodes):
        raise InputError(f"There are {len(states)} states for {episodes} episodes.")
    if problem.is_final(states).any():
        raise InputError("An episode cannot start in a state that ends it.")
    return states.repeat(episodes // len(states), axis=0)
