"""A network as a closed-loop policy."""

import functools
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.errors import InputError
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_planning.acting.binding import Binding, as_spaces, bind_stages
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.routing import ALL_LEGAL, UNTRIED, best_group, best_legal_group
from spmn_planning.data.variable import MISSING
from spmn_rollouts.policies import Turn, pick_marked
from spmn_rollouts.spaces import Spaces


class _Stage(NamedTuple):
    """One step's contexts (rows) by the environment's actions (columns)."""

    scores: Floats
    groups: Ints
    next_places: Ints
    best: Ints
    """The actions of each context's best group, one context after another."""
    first_best: Ints
    has_ties: bool


class NetworkPolicy:
    """Chooses at random within the best group of legal actions that the data tried.

    An episode's memory is its place in the network, so a step costs one walk down a tree.
    """

    uses_memory = True
    is_pure = True

    def __init__(self, network: Network, problem: Problem | Spaces | None = None) -> None:
        if not network.schema.decisions:
            raise InputError("The model has no decisions, so it gives no policy.")
        self._routes = network.routes
        self._bindings = bind_stages(network.schema, as_spaces(problem))
        self._stages = [self._tabulate(*each) for each in enumerate(self._bindings)]

    def binding(self, step: int) -> Binding:
        if step >= len(self._bindings):
            raise InputError(
                f"The model has made all of its {len(self._bindings)} decisions. Call reset()."
            )
        return self._bindings[step]

    def act(self, turn: Turn) -> Ints:
        stage, fallbacks = self._enter(turn)
        if turn.legal is None and not stage.has_ties:
            return stage.best.take(turn.memory)
        if turn.legal is None:
            return _pick(stage.best, stage.first_best, turn.memory, turn.noise)
        legal = np.ascontiguousarray(turn.legal)
        return _pick_legal(stage.scores, stage.groups, turn.memory, legal, turn.noise, fallbacks)

    def probabilities(self, turn: Turn) -> Floats:
        stage, _ = self._enter(turn)
        legal = ALL_LEGAL if turn.legal is None else np.ascontiguousarray(turn.legal)
        members = best_legal_group(stage.scores, stage.groups, turn.memory, legal)
        return members / members.sum(axis=1, keepdims=True)

    def _enter(self, turn: Turn) -> tuple[_Stage, Bools]:
        """Move each episode on to its context. The action then takes it to its next place."""
        turn.memory, turn.fallbacks = self._locate(turn.step, turn.memory, turn.observations)
        stage = self._stages[turn.step]
        turn.remember = functools.partial(_follow, stage.next_places)
        return stage, turn.fallbacks

    def could_start(self, observations: States) -> Bools:
        return ~self._locate(0, np.zeros(len(observations), np.int32), observations)[1]

    def _locate(self, step: int, places: Ints, observations: States) -> tuple[Ints, Bools]:
        codes, columns, is_unlike = self.binding(step).encode(observations)
        contexts, is_strange = self._routes.advance(step, places, codes, columns)
        return contexts, is_strange if is_unlike is None else is_strange | is_unlike

    def _tabulate(self, step: int, binding: Binding) -> _Stage:
        routes = self._routes
        choices = binding.choices
        scores = np.where(choices == MISSING, UNTRIED, routes.scores(step)[:, choices])
        groups = routes.groups[step][:, choices]
        members = best_group(scores, groups)
        return _Stage(
            scores=np.ascontiguousarray(scores),
            groups=np.ascontiguousarray(groups),
            next_places=np.ascontiguousarray(routes.next_places[step][:, choices]),
            best=np.nonzero(members)[1].astype(np.int32),
            first_best=offsets(members.sum(axis=1)),
            has_ties=members.sum() > len(members),
        )


@kernel
def _pick_legal(
    scores: Floats, groups: Ints, contexts: Ints, legal: Bools, noise: Ints, fallbacks: Bools
) -> Ints:
    actions = pick_marked(noise, best_legal_group(scores, groups, contexts, legal))
    for row, context in enumerate(contexts):
        fallbacks[row] |= scores[context, actions[row]] == UNTRIED
    return actions


@kernel
def _pick(best: Ints, first_best: Ints, contexts: Ints, noise: Ints) -> Ints:
    actions = np.empty(len(contexts), np.int32)
    for row in range(len(contexts)):
        context = np.uint32(contexts[row])
        start = first_best[context]
        count = first_best[context + 1] - start
        actions[row] = best[np.uint64(start + (count * noise[row] >> 32))]
    return actions


@kernel
def _follow(next_places: Ints, contexts: Ints, actions: Ints) -> Ints:
    places = np.empty(len(contexts), np.int32)
    for row in range(len(contexts)):
        places[row] = next_places[np.uint32(contexts[row]), np.uint32(actions[row])]
    return places
