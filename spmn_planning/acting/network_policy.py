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
    Scores read the whole history, so with those the memory has that too, before the place.
    """

    uses_memory = True
    is_pure = True

    def __init__(self, network: Network, problem: Problem | Spaces | None = None) -> None:
        if not network.schema.decisions:
            raise InputError("The model has no decisions, so it gives no policy.")
        self._routes = network.routes
        self._schema = network.schema
        self._bindings = bind_stages(network.schema, as_spaces(problem))
        self._stages = [self._tabulate(*each) for each in enumerate(self._bindings)]

    def binding(self, step: int) -> Binding:
        if step >= len(self._bindings):
            raise InputError(
                f"The model has made all of its {len(self._bindings)} decisions. Call reset()."
            )
        return self._bindings[step]

    def act(self, turn: Turn) -> Ints:
        stage, contexts = self._enter(turn)
        if turn.legal is None and not stage.has_ties:
            return stage.best.take(contexts)
        if turn.legal is None:
            return _pick(stage.best, stage.first_best, contexts, turn.noise)
        legal = np.ascontiguousarray(turn.legal)
        return _pick_legal(stage.scores, stage.groups, contexts, legal, turn.noise, turn.fallbacks)

    def probabilities(self, turn: Turn) -> Floats:
        stage, contexts = self._enter(turn)
        legal = ALL_LEGAL if turn.legal is None else np.ascontiguousarray(turn.legal)
        members = best_legal_group(stage.scores, stage.groups, contexts, legal)
        return members / members.sum(axis=1, keepdims=True)

    def _enter(self, turn: Turn) -> tuple[_Stage, Ints]:
        """Move each episode on to its context. The action then takes it to its next place."""
        turn.memory, turn.fallbacks = self._locate(turn.step, turn.memory, turn.observations)
        stage = self._stages[turn.step]
        if turn.memory.ndim == 1:
            turn.remember = functools.partial(_follow, stage.next_places)
            return stage, turn.memory
        turn.remember = functools.partial(self._follow_history, turn.step)
        return stage, turn.memory[:, -1].copy()

    def could_start(self, observations: States) -> Bools:
        return ~self._locate(0, np.zeros(len(observations), np.int32), observations)[1]

    def _locate(self, step: int, memory: Ints, observations: States) -> tuple[Ints, Bools]:
        codes, columns, is_unlike = self.binding(step).encode(observations)
        if self._schema.derived:
            history = self._history(step, memory, observations, codes[columns])
            own = np.array(self._schema.observations(step))
            history[-1], is_strange = self._routes.advance(step, history[-1], history, own)
            memory = history.T.copy()
        else:
            memory, is_strange = self._routes.advance(step, memory, codes, columns)
        return memory, is_strange if is_unlike is None else is_strange | is_unlike

    def _history(self, step: int, memory: Ints, observations: States, codes: Ints) -> Ints:
        """[variables + 1, episodes], with this step's observations and all that they imply."""
        schema = self._schema
        history = np.full((len(schema.variables) + 1, len(memory)), MISSING, np.int32)
        history[-1] = 0
        if step:
            history[:] = memory.T
        shown = [each for each in schema.observations(step) if each not in schema.derived]
        for index, own, column in zip(shown, codes, self.binding(step).columns, strict=True):
            is_blank = np.isnan(observations[:, column])
            history[index] = np.where(
                is_blank | (own < 0) | (own >= schema.sizes[index]), MISSING, own
            )
            if index in schema.blank_flags:
                history[schema.blank_flags[index]] = is_blank
        schema.fill_scores(history, must_guess=True)
        return history

    def _follow_history(self, step: int, memory: Ints, actions: Ints) -> Ints:
        memory = memory.copy()
        memory[:, self._schema.decisions[step]] = self._bindings[step].choices[actions]
        memory[:, -1] = self._stages[step].next_places[memory[:, -1], actions]
        return memory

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
