"""The slow path: a problem that the compiler cannot take, run by pyRDDLGym."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from spmn_common.errors import InputError, listing, require_at_least, require_at_most, unknown_name
from spmn_envs import upstream
from spmn_envs.catalog import Source
from spmn_envs.gym.rendering import RENDER_METADATA, Renderer, check_render_mode
from spmn_envs.parsing import RDDLText, naming_errors
from spmn_envs.problems import MAX_HORIZON
from spmn_envs.undefined import LARGEST_EXACT, LARGEST_INTEGER, NOT_FINITE


class Choice(NamedTuple):
    """The action that a step takes."""

    arrays: dict[str, Any]
    """By lifted action fluent."""
    info: dict[str, Any]


def checked_horizon(horizon: int) -> int:
    require_at_least(1, horizon=horizon)
    require_at_most(MAX_HORIZON, horizon=horizon)
    return horizon


class InterpretedEnv(gym.Env[Any, Any]):
    """The course of an episode. A subclass says what its observations and actions look like."""

    metadata = RENDER_METADATA
    _no_choice: ClassVar[dict[str, Any]] = {"illegal_action": False}
    """Minari's collector needs the same keys in `info` after a reset as after a step."""

    def __init__(self, source: Source, horizon: int | None, render_mode: str | None) -> None:
        from spmn_envs.interpreter import Interpreter

        text = RDDLText.read(source.domain, source.instance)
        self._interpreter = Interpreter(text, LARGEST_EXACT)
        model = self._interpreter.rddl
        self.name = source.name
        self.horizon = checked_horizon(
            (source.horizon or model.horizon) if horizon is None else horizon
        )
        self.discount: float = model.discount
        if self.discount > 1:
            raise InputError(f"The discount must be between 0 and 1, not {self.discount}.")
        self.render_mode = check_render_mode(render_mode)
        self._observed = list(model.observ_fluents or model.state_fluents)
        self._renderer = Renderer(text, source.visualizer, self.horizon)
        self._steps = 0
        self._terminated = False
        self._over = True

    @abstractmethod
    def _observe(self) -> tuple[Any, dict[str, Any]]:
        """The observation, and what `info` says of the state."""

    @abstractmethod
    def _choose(self, action: Any) -> Choice:
        """The action itself or, if it is illegal, its replacement."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise InputError(f"The slow path's reset takes no options, but got {listing(options)}.")
        super().reset(seed=seed)
        self._renderer.clear()
        self._reseed()
        _, self._terminated = self._interpreter.reset()
        self._steps = 0
        self._over = False
        observation, info = self._observe()
        return observation, {"slow_path": True, **self._no_choice, **info}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise gym.error.ResetNeeded("The episode is over or has not begun. Call reset().")
        if self.np_random is not self._seeded_by:
            self._reseed()
        choice = self._choose(action)
        reward = 0.0
        if not self._terminated:  # The initial state may be terminal.
            _, reward, self._terminated = self._interpreter.step(choice.arrays)
        self._steps += 1
        truncated = not self._interpreter.keeps_invariants() or self._steps >= self.horizon
        self._over = self._terminated or truncated
        observation, info = self._observe()
        info = {"slow_path": True, **choice.info, **info}
        return observation, reward, self._terminated, truncated, info

    def _reseed(self) -> None:
        """A copy that is given another `np_random` must have another future."""
        self._seeded_by = self.np_random
        self._interpreter.seed(int(self.np_random.integers(2**63)))

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        model = self._interpreter.rddl
        state = self._interpreter.states
        for name, kind in model.state_ranges.items():
            if kind in model.type_to_objects:
                state[name] = model.index_to_object_string_array(kind, state[name])
        return self._renderer.frame(self._steps, model.ground_vars_with_values(state))

    def close(self) -> None:
        self._renderer.clear()


class SlowEnv(InterpretedEnv):
    """Observations and actions are dictionaries with one array per lifted fluent.

    An illegal action becomes the no-op, and `info["illegal_action"]` says so.
    """

    def __init__(self, source: Source, horizon: int | None, render_mode: str | None) -> None:
        super().__init__(source, horizon, render_mode)
        interpreter = self._interpreter
        # pyRDDLGym's environment reads the spaces' bounds off the constraints.
        with naming_errors(interpreter.text.origin):
            theirs = upstream.RDDLEnv(
                interpreter.rddl, None, vectorized=True, backend=lambda *_, **__: interpreter
            )
        self._spaces: dict[str, Any] = {
            name: _widened(space) for name, space in theirs.observation_space.items()
        }
        self.observation_space = gym.spaces.Dict(self._spaces)
        self.action_space = theirs.action_space

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        values = self._interpreter.subs
        return {
            name: np.array(values[name], space.dtype).reshape(space.shape)
            for name, space in self._spaces.items()
        }, {}

    def _choose(self, action: dict[str, Any]) -> Choice:
        interpreter = self._interpreter
        noop = interpreter.noop_actions
        shaped = {}
        with naming_errors("The action"):
            for name, value in action.items():
                if name not in noop:
                    raise unknown_name("action fluent", name, noop)
                shaped[name] = np.reshape(value, np.shape(noop[name]))
                if shaped[name].dtype.kind == "f" and not np.isfinite(shaped[name]).all():
                    raise InputError(f"{name} {NOT_FINITE}.")
            arrays = interpreter.prepare_actions_for_sim(shaped)
        changes = sum(np.count_nonzero(arrays[name] != noop[name]) for name in noop)
        if changes <= interpreter.rddl.max_allowed_actions and interpreter.is_legal(arrays):
            return Choice(arrays, {"illegal_action": False})
        return Choice(noop, {"illegal_action": True})


def _widened(space: Any) -> gym.spaces.Box:
    """pyRDDLGym gives an unbounded integer 32 bits, in which it could wrap around."""
    if space.dtype != np.int32:
        return space
    low, high = space.low.astype(np.int64), space.high.astype(np.int64)
    if max(-low.min(), high.max()) < LARGEST_INTEGER:
        return space
    low[low <= -LARGEST_INTEGER] = -LARGEST_EXACT
    high[high >= LARGEST_INTEGER] = LARGEST_EXACT
    return gym.spaces.Box(low, high, dtype=np.int64)
