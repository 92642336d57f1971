"""Recording the episodes of a policy."""

import math
from typing import Any

import numpy as np

from spmn_common.arrays import narrowest
from spmn_common.errors import require_at_least
from spmn_envs.problems import Problem, as_problem
from spmn_envs.simulator import Simulator, stream_key
from spmn_rollouts.engines import Engine, EngineChoice, open_engine, spans
from spmn_rollouts.engines.local import LocalEngine
from spmn_rollouts.environments import is_environment, record
from spmn_rollouts.playing import COLLECTION_STREAM, chunks, play
from spmn_rollouts.policies import Policy, RandomPolicy
from spmn_rollouts.trajectories import Trajectories, check_size

_PART_BYTES = 16 << 20


def collect(
    problem: Any,
    episodes: int,
    seed: int = 0,
    *,
    policy: Policy | None = None,
    engine: EngineChoice = "local",
) -> Trajectories:
    """Record episodes of a policy, by default the uniformly random one.

    `problem` may also be a Gymnasium environment or its id. A policy for that is an `Agent`, or a
    function from an observation to an action.
    """
    if is_environment(problem):
        return record(problem, episodes, seed, policy, COLLECTION_STREAM)
    require_at_least(1, episodes=episodes)
    problem = as_problem(problem)
    check_size(episodes * _episode_bytes(problem), f"{episodes:,} episodes of {problem.name}")
    with open_engine(engine) as running:
        arrays = _gather(
            running,
            policy or RandomPolicy(),
            problem,
            stream_key(seed, COLLECTION_STREAM),
            episodes,
        )
    return Trajectories(
        problem=problem.name,
        observation_labels={fluent.name: fluent.labels for fluent in problem.observation_fluents},
        action_names=problem.actions,
        discount=problem.discount,
        action_masks=arrays.pop("action_masks", None),
        has_final_observations=True,
        **arrays,
    )


def _gather(
    engine: Engine, policy: Policy, problem: Problem, key: int, episodes: int
) -> dict[str, np.ndarray]:
    if isinstance(engine, LocalEngine):
        return _record(policy, problem, key, range(episodes))
    shared = engine.share(policy), engine.share(problem)
    # Small parts, each let go once it is copied, never fill the engine's store.
    parts = spans(episodes, max(engine.workers, episodes * _episode_bytes(problem) // _PART_BYTES))
    tasks = [engine.submit(_record, *shared, key, span) for span in parts][::-1]
    arrays = _empty(problem, episodes)
    for span in parts:
        for name, part in tasks.pop().result().items():
            arrays[name][..., span.start : span.stop] = part
    return arrays


def _episode_bytes(problem: Problem) -> int:
    return sum(math.prod(shape) * kind.itemsize for shape, kind in _layout(problem).values())


def _empty(problem: Problem, episodes: int) -> dict[str, np.ndarray]:
    layout = _layout(problem)
    return {name: np.zeros((*shape, episodes), kind) for name, (shape, kind) in layout.items()}


def _layout(problem: Problem) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """The shape of each array of one episode, and its type."""
    steps, fluents = problem.horizon, problem.observation_fluents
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
    return layout


def _record(policy: Policy, problem: Problem, key: int, episodes: range) -> dict[str, np.ndarray]:
    arrays = _empty(problem, len(episodes))
    for chunk in chunks(problem, episodes.start, episodes.stop):
        columns = slice(chunk.start - episodes.start, chunk.stop - episodes.start)
        part = {name: array[..., columns] for name, array in arrays.items()}
        simulator = Simulator(problem, len(chunk), key, chunk.start)
        part["observations"][0] = simulator.observations().T
        for turn, actions, rewards, active in play(policy, simulator):
            taken = True if active is None else active
            part["lengths"] += taken
            part["rewards"][turn.step] = rewards
            np.copyto(part["actions"][turn.step], actions, "unsafe", taken)
            np.copyto(
                part["observations"][turn.step + 1], simulator.observations().T, "unsafe", taken
            )
            if turn.legal is not None:
                packed = np.packbits(turn.legal, axis=1, bitorder="little").T
                np.copyto(part["action_masks"][turn.step], packed, where=taken)
        part["terminated"][:] = simulator.terminated()
    return arrays
