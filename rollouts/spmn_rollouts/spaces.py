"""What an agent sees and does, and Gymnasium's spaces in those terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from spmn_common.errors import InputError, TooLargeError
from spmn_envs.problems import Problem
from spmn_rollouts.trajectories import Labels

MAX_ENTRIES = 2_000
_MOST_LABELS = 5_000


@dataclass(frozen=True)
class Spaces:
    """The observations and actions of a problem or an environment."""

    name: str
    observations: dict[str, Labels]
    actions: tuple[str, ...] | tuple[int, ...]
    horizon: int | None = None
    discount: float = 1.0
    is_named: bool = False
    """Whether a model is matched by name. If not, it is matched by position."""

    @classmethod
    def of(cls, problem: Problem) -> "Spaces":
        labels = {fluent.name: fluent.labels for fluent in problem.observation_fluents}
        return cls(problem.name, labels, problem.actions, problem.horizon, problem.discount, True)


def flatten(observation: Any, rows: int | None = None) -> np.ndarray:
    """Any nesting of tuples and dictionaries as one vector, or a batch of them as rows."""
    shape = (-1,) if rows is None else (rows, -1)
    return np.concatenate([np.reshape(part, shape) for _, part in _parts("", observation)], axis=-1)


def describe(space: spaces.Space[Any]) -> tuple[dict[str, Labels], np.ndarray]:
    """Each entry's name and labels, and the value that its first label stands for."""
    found: dict[str, Labels] = {}
    starts: list[int] = []
    for name, part in _parts("", space):
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec)
            lows = np.ravel(part.start)
        elif isinstance(part, spaces.MultiBinary | spaces.Box):
            lows = np.zeros(int(np.prod(part.shape)), int)
            sizes = lows + 2 * isinstance(part, spaces.MultiBinary)
        else:
            raise InputError(f"An observation of {part} is neither discrete nor numeric.")
        if len(found) + len(sizes) > MAX_ENTRIES:
            raise TooLargeError(f"An observation may have at most {MAX_ENTRIES:,} entries.")
        for index, (low, size) in enumerate(zip(lows.tolist(), sizes.tolist(), strict=True)):
            is_labelled = 0 < size <= _MOST_LABELS
            title = (name or "observation") + (f"_{index}" if len(sizes) > 1 else "")
            found[title] = tuple(range(low, low + size)) if is_labelled else None
            starts.append(low * is_labelled)
    return found, np.array(starts)


def action_ids(space: spaces.Space[Any]) -> tuple[int, ...]:
    if not isinstance(space, spaces.Discrete):
        raise InputError(f"Actions must be Discrete, and these are {space}.")
    return tuple(range(int(space.start), int(space.start + space.n)))


def _parts(name: str, whole: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(whole, Mapping):
        named = [(str(key), whole[key]) for key in sorted(whole, key=str)]
    elif isinstance(whole, tuple | spaces.Tuple):
        named = [
            (f"{'' if name else 'observation_'}{index}", each) for index, each in enumerate(whole)
        ]
    else:
        yield name, whole
        return
    for key, part in named:
        yield from _parts(f"{name}_{key}" if name else key, part)
