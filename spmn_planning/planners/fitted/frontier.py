"""States to start training episodes from, so that even a distant reward is met."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_planning.planners.allowance import Allowance
from spmn_planning.planners.fitted.lookahead import Lookahead
from spmn_rollouts.policies import pick_marked

_WALKERS = 512
_LONG_WALKS, _WALKS = 3, 12
"""The first walks follow on from each other. The others set out from novel states."""
_KEPT_PER_STEP = 64
_TIME_SHARE = 0.15
"""The most that the walks may take."""
_NEWER_FIRST = 0.3
"""The power of a uniform number that picks a novel state. Below 1 it favours the latest."""


class Frontier(NamedTuple):
    novel: States
    """Each was the first to show some two fluents in some combination (Lipovetzky and Geffner)."""
    wandered: States
    """From random walks that go on well past the horizon."""


def find_frontier(
    lookahead: Lookahead,
    steps: int,
    allowance: Allowance,
    visited: States | None,
    rng: np.random.Generator,
) -> Frontier:
    """`visited` are states that really occurred, where the problem is only a guess."""
    problem = lookahead.problem
    walkers = lookahead.affordable(_WALKERS)
    end = allowance.elapsed + _TIME_SHARE * allowance.seconds
    starts = problem.starts.states[problem.starts.pick(rng.integers(2**32, size=walkers))]
    facts = 2 * len(problem.state_fluents)
    seen = np.zeros((facts, -(-facts // 64)), np.uint64)
    novel = [starts[:1]]
    wandered = [starts]
    if visited is not None:
        visited = visited[~problem.is_final(visited)]
        novel.append(visited[_is_novel(visited, seen)])
        wandered.append(
            visited[rng.permutation(len(visited))[: _LONG_WALKS * steps * _KEPT_PER_STEP]]
        )
    states = starts
    for walk in range(_WALKS):
        if walk >= _LONG_WALKS:
            known = np.concatenate(novel)
            states = known[(len(known) * rng.random(walkers) ** _NEWER_FIRST).astype(int)]
        origins = states
        for _ in range(steps):
            if allowance.elapsed > end:
                break
            step = problem.step(
                states, _random_actions(lookahead, states, rng), int(rng.integers(2**63))
            )
            states = step.states
            if (is_over := step.terminated | step.truncated).any():
                states = np.where(is_over[:, None], origins, states)
            novel.append(states[_is_novel(states, seen)])
            if walk < _LONG_WALKS:
                wandered.append(states[rng.integers(walkers, size=min(walkers, _KEPT_PER_STEP))])
    return Frontier(np.concatenate(novel), np.concatenate(wandered))


def _random_actions(lookahead: Lookahead, states: States, rng: np.random.Generator) -> Ints:
    if (legal := lookahead.legal(states)) is None:
        return rng.choice(lookahead.distinct, len(states))
    noise = rng.integers(2**32, size=len(states), dtype=np.uint32)
    return lookahead.distinct[pick_marked(noise, legal.take(lookahead.distinct, axis=1))]


@kernel
def _is_novel(states: States, seen: Ints) -> Bools:
    """`seen` has a row of bits for each fact: the facts that have held together with it."""
    is_novel = np.zeros(len(states), np.bool_)
    holding = np.zeros(seen.shape[1], np.uint64)
    for row in range(len(states)):
        holding[:] = 0
        for fluent in range(states.shape[1]):
            fact = 2 * fluent + (states[row, fluent] > 0)
            holding[fact >> 6] |= np.uint64(1) << np.uint64(fact & 63)
        for fluent in range(states.shape[1]):
            fact = 2 * fluent + (states[row, fluent] > 0)
            for word in range(len(holding)):
                is_novel[row] |= holding[word] & ~seen[fact, word] != 0
                seen[fact, word] |= holding[word]
    return is_novel
