"""Recording the episodes of a policy."""

import math
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, narrowest
from spmn_common.errors import require_at_least
from spmn_envs.batch import Batch, stream_key
from spmn_envs.preconditions import Preconditions
from spmn_envs.problems import Problem
from spmn_rollouts.engines import Engine, EngineChoice, open_engine, spans
from spmn_rollouts.engines.local import LocalEngine
from spmn_rollouts.environments import Environment
from spmn_rollouts.padding import check_size
from spmn_rollouts.playing import COLLECTION_STREAM, Move, World, chunks, compiled, play
from spmn_rollouts.policies import (
    Policy,
    RandomPolicy,
    Turn,
    odds_of,
    states_odds,
)
from spmn_rollouts.spaces import Spaces
from spmn_rollouts.trajectories import Trajectories

_PART_BYTES = 16 << 20
"""Parts this small, each let go once it is copied, never fill an engine's store."""

Arrays = dict[str, Any]
"""The arrays of `Trajectories`, by name."""


def record(
    policy: Policy, world: World, episodes: int, seed: int, engine: EngineChoice = "local"
) -> Trajectories:
    require_at_least(1, episodes=episodes)
    key = stream_key(seed, COLLECTION_STREAM)
    logged = _Logged(policy)
    if (problem := compiled(world)) is None:
        return _record_environment(logged, world, key, episodes)
    size = episodes * _episode_bytes(logged, problem)
    check_size(size, f"{episodes:,} episodes of {world.name}")
    with open_engine(engine) as running:
        arrays = _gather(running, logged, problem, key, episodes)
    if logged.is_uniform and not problem.programs.has_masks:
        # As a view of one number, they cost neither time nor memory.
        chances = np.broadcast_to(1 / problem.action_count, arrays["actions"].shape)
        if problem.programs.can_end:
            chances = chances * (np.arange(problem.horizon)[:, None] < arrays["lengths"])
        arrays["action_chances"] = chances
    spaces = world.spaces if isinstance(world, Environment) else Spaces.of(problem)
    if spaces.is_named and (rules := Preconditions.of(problem)):
        arrays["preconditions"] = rules.dumps()
    return Trajectories(world.name, spaces.observations, spaces.actions, world.discount, **arrays)


class _Logged:
    """A policy, and the chances with which it made its latest choices."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.is_uniform = type(policy) is RandomPolicy
        self.knows_chances = states_odds(policy)
        self.player: Policy = self if self.knows_chances and not self.is_uniform else policy
        """What to play. The odds are asked for first, since acting changes the memory."""

    def act(self, turn: Turn) -> np.ndarray:
        self._odds = odds_of(self.policy, Turn(turn.situation, turn.step, turn.memory.copy()))
        return self.policy.act(turn)

    def chances(self, move: Move) -> Floats | float:
        if not self.is_uniform:
            return self._odds[np.arange(len(move.actions)), move.actions]
        legal = move.turn.legal
        return 1 / (move.turn.action_count if legal is None else np.count_nonzero(legal, axis=1))


def _record_environment(logged: _Logged, env: Any, key: int, episodes: int) -> Trajectories:
    """Its episodes' lengths are not known beforehand, so the steps are gathered in lists."""
    seen, actions, rewards, chances, lengths, endings = (list[Any]() for _ in range(6))
    masks = bytearray()
    everything = b"\1" * env.action_count
    for episode in range(episodes):
        seen.append(env.begin(key, episode).kept_observation())
        for move in play(logged.player, env):
            seen.append(env.kept_observation())
            actions.append(move.actions.item())
            rewards.append(move.rewards.item())
            masks += everything if move.turn.legal is None else move.turn.legal.data
            if logged.player is logged:
                chances.append(logged.chances(move))
        lengths.append(env.steps)
        endings.append(env.has_terminated)
    legal = np.frombuffer(masks, bool).reshape(len(actions), -1)
    if logged.is_uniform:
        chances.append(1 / np.count_nonzero(legal, axis=1))
    return Trajectories.from_steps(
        np.array(seen).reshape(len(seen), -1) - env.first_values,
        np.array(actions),
        np.array(rewards),
        np.array(lengths),
        env.spaces.horizon,
        legal=None if legal.all() else legal,
        chances=np.concatenate(chances) if chances else None,
        problem=env.name,
        observation_labels=env.spaces.observations,
        action_names=env.spaces.actions,
        discount=env.discount,
        terminated=np.array(endings, bool).ravel(),
    )


def _gather(engine: Engine, logged: _Logged, problem: Problem, key: int, episodes: int) -> Arrays:
    if isinstance(engine, LocalEngine):
        return _record(logged, problem, key, range(episodes))
    shared = engine.share(logged), engine.share(problem)
    size = episodes * _episode_bytes(logged, problem)
    parts = spans(episodes, max(engine.workers, size // _PART_BYTES))
    tasks = [engine.submit(_record, *shared, key, span) for span in parts][::-1]
    arrays = _empty(logged, problem, episodes)
    for span in parts:
        for name, part in tasks.pop().result().items():
            arrays[name][..., span.start : span.stop] = part
    return arrays


def _episode_bytes(logged: _Logged, problem: Problem) -> int:
    return sum(
        math.prod(shape) * kind.itemsize for shape, kind in _layout(logged, problem).values()
    )


def _empty(logged: _Logged, problem: Problem, episodes: int) -> Arrays:
    layout = _layout(logged, problem)
    return {name: np.zeros((*shape, episodes), kind) for name, (shape, kind) in layout.items()}


def _layout(logged: _Logged, problem: Problem) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """The shape of each array of one episode, and its type."""
    steps = problem.horizon
    fluents = problem.observation_fluents
    largest = max((len(f.labels) if f.labels else 2**31 - 1 for f in fluents), default=0)
    layout = {
        "observations": ((steps + 1, len(fluents)), narrowest(0, largest)),
        "actions": ((steps,), narrowest(0, problem.action_count)),
        "rewards": ((steps,), np.dtype(float)),
        "lengths": ((), narrowest(0, steps)),
        "terminated": ((), np.dtype(bool)),
    }
    if problem.programs.has_masks:
        layout["action_masks"] = ((steps, -(-problem.action_count // 8)), np.dtype(np.uint8))
    if logged.knows_chances and (problem.programs.has_masks or not logged.is_uniform):
        layout["action_chances"] = ((steps,), np.dtype(float))
    return layout


def _record(logged: _Logged, problem: Problem, key: int, episodes: range) -> Arrays:
    arrays = _empty(logged, problem, len(episodes))
    for chunk in chunks(problem, logged.policy, episodes):
        columns = slice(chunk.start - episodes.start, chunk.stop - episodes.start)
        part = {name: array[..., columns] for name, array in arrays.items()}
        batch = Batch(problem, len(chunk), key, chunk.start)
        part["observations"][0] = batch.observations().T
        for move in play(logged.player, batch):
            step = move.turn.step
            legal = move.turn.legal
            taken = True if move.active is None else move.active
            part["lengths"] += taken
            part["rewards"][step] = move.rewards
            np.copyto(part["actions"][step], move.actions, "unsafe", taken)
            np.copyto(part["observations"][step + 1], batch.observations().T, "unsafe", taken)
            if legal is not None:
                packed = np.packbits(legal, axis=1, bitorder="little").T
                np.copyto(part["action_masks"][step], packed, where=taken)
            if "action_chances" in part:
                np.copyto(part["action_chances"][step], logged.chances(move), where=taken)
        part["terminated"][:] = batch.terminated()
    return arrays
