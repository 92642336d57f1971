"""Where each episode of a vector environment starts, whichever way that environment resets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from spmn_common.arrays import Bools
from spmn_common.errors import unknown_name
from spmn_envs.models import States

_MODES = {"next-step": False, "same-step": True, "disabled": True}
"""Whether the observation that comes with `done` is already the first of the next episode."""


def mode_of(env: Any) -> AutoresetMode | None:
    if hasattr(env, "step_wait"):  # Stable-Baselines3's do not say, and all reset at once.
        return getattr(env, "autoreset_mode", AutoresetMode.SAME_STEP)
    return getattr(env, "metadata", {}).get("autoreset_mode")


class EpisodeStarts:
    """Either the observation that comes with `done` starts an episode, or the next one does.

    Unless it is told which, it goes by which of the two has more often looked like a start. The
    first is acted on as a start in any case: under a next-step reset, that action is ignored.
    """

    def __init__(
        self, mode: AutoresetMode | str | None, could_start: Callable[[States], Bools]
    ) -> None:
        name = mode.name.lower().replace("_", "-") if isinstance(mode, AutoresetMode) else mode
        if name is not None and name not in _MODES:
            raise unknown_name("autoreset mode", name, _MODES)
        self._is_same_step = None if name is None else _MODES[name]
        self._could_start = could_start
        self._votes_for_same_step = 0
        self.reset()

    def reset(self) -> None:
        self._was_done: Bools | None = None

    def __call__(self, observations: States, done: Bools) -> Bools:
        """Which episodes these observations start."""
        starts = done
        if self._was_done is not None and not self._resets_at_once(observations[self._was_done]):
            starts = done | self._was_done
        self._was_done = done.copy() if done.any() else None
        self._with_done = observations[done]
        return starts

    def _resets_at_once(self, after_done: States) -> bool:
        if self._is_same_step is not None:
            return self._is_same_step
        self._votes_for_same_step += self._count_starts(self._with_done)
        self._votes_for_same_step -= self._count_starts(after_done)
        return self._votes_for_same_step > 0

    def _count_starts(self, observations: States) -> int:
        return int(np.count_nonzero(self._could_start(observations)))
