"""The slow path: a problem that the compiler cannot take, run by pyRDDLGym."""

from typing import Any

import gymnasium as gym
import numpy as np

from spmn_envs.gym.rendering import RENDER_METADATA, Renderer, check_render_mode
from spmn_envs.parsing import RDDLText
from spmn_envs.reference import reference_model


class SlowEnv(gym.Env[Any, Any]):
    """Observations and actions are dictionaries with one array per lifted fluent.

    An illegal action becomes the no-op, and `info["illegal_action"]` says so.
    """

    metadata = RENDER_METADATA

    def __init__(
        self, text: RDDLText, horizon: int | None, visualizer: str | None, render_mode: str | None
    ) -> None:
        from spmn_envs.upstream import RDDLEnv

        self._recipe = text, horizon, visualizer, render_mode
        self.render_mode = check_render_mode(render_mode)
        model = reference_model(text)
        model.horizon = horizon or model.horizon
        self._inner = RDDLEnv(
            model, None, vectorized=True, backend_kwargs={"objects_as_strings": False}
        )
        self._renderer = Renderer(text, visualizer, model.horizon)
        self._observed = dict(self._inner.observation_space.items())
        self.observation_space = gym.spaces.Dict(self._observed)
        self.action_space = self._inner.action_space

    def __reduce__(self) -> tuple[Any, ...]:
        # pyRDDLGym's environment does not pickle, so a new one takes over its values.
        outer = {name: getattr(self._inner, name) for name in ("state", "timestep", "done")}
        inner = {name: getattr(self._inner.sampler, name) for name in ("subs", "state", "rng")}
        return type(self), self._recipe, (outer, inner, self._np_random)

    def __setstate__(self, state: tuple[Any, Any, Any]) -> None:
        outer, inner, self._np_random = state
        vars(self._inner).update(outer)
        vars(self._inner.sampler).update(inner)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self._renderer.clear()
        observation, _ = self._inner.reset(seed=int(self.np_random.integers(2**63)))
        return self._fitted(observation), {"slow_path": True}

    def step(
        self, action: dict[str, Any]
    ) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        sampler = self._inner.sampler
        shaped = {
            name: np.reshape(value, np.shape(sampler.noop_actions[name]))
            for name, value in action.items()
        }
        prepared = sampler.prepare_actions_for_sim(shaped)
        changes = sum(
            np.count_nonzero(prepared[name] != noop) for name, noop in sampler.noop_actions.items()
        )
        allowed = changes <= self._inner.max_allowed_actions
        legal = bool(allowed and sampler.check_action_preconditions(prepared, silent=True))
        observation, reward, terminated, truncated, _ = self._inner.step(shaped if legal else {})
        info = {"slow_path": True, "illegal_action": not legal}
        return self._fitted(observation), reward, terminated, truncated, info

    def _fitted(self, observation: dict[str, Any]) -> dict[str, Any]:
        """Give each array its space's shape and type. A POMDP's first observation is all zeros."""
        fitted = {}
        for name, space in self._observed.items():
            values = np.ravel(observation[name])
            fitted[name] = np.zeros(space.shape, space.dtype)
            if values[0] is not None:
                fitted[name].flat[:] = values
        return fitted

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        model, state = self._inner.model, dict(self._inner.state)
        for name, kind in model.state_ranges.items():
            if kind in model.type_to_objects:
                state[name] = model.index_to_object_string_array(kind, state[name])
        return self._renderer.frame(self._inner.timestep, model.ground_vars_with_values(state))

    def close(self) -> None:
        self._renderer.clear()
