"""A network as a closed-loop policy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, offsets
from spmn_common.errors import InputError
from spmn_common.kernels import kernel
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.routing import ALL_LEGAL, UNTRIED, best_group, best_legal_group
from spmn_planning.data.schema import MISSING
from spmn_planning.planning.binding import StageBinding, bind_by_position, bind_to_problem
from spmn_rollouts.policies import Turn, pick_marked

if TYPE_CHECKING:
    from spmn_envs.problems import Problem


class _Options(NamedTuple):
    """One step's contexts (rows) by the environment's actions (columns)."""

    scores: Floats
    groups: Ints
    next_places: Ints
    best: Ints
    """The actions of each context's best group, one context after another."""
    first_best: Ints


class NetworkPolicy:
    """Chooses at random within the best group of legal actions that the data tried.

    An episode's memory is its place in the network, so a step costs one walk down a tree.
    """

    uses_memory = True

    def __init__(self, network: Network, problem: "Problem | None" = None) -> None:
        if not network.schema.decisions:
            raise InputError("The model has no decisions, so it gives no policy.")
        self._routes = network.routes
        self._bindings = (
            bind_to_problem(network.schema, problem)
            if problem
            else bind_by_position(network.schema)
        )
        self._options = [
            self._tabulate(step, binding) for step, binding in enumerate(self._bindings)
        ]

    def binding(self, step: int) -> StageBinding:
        if step >= len(self._bindings):
            raise InputError(
                f"The model has made all of its {len(self._bindings)} decisions. Call reset()."
            )
        return self._bindings[step]

    def act(self, turn: Turn) -> Ints:
        actions, turn.memory, turn.fallbacks = self.choose(
            turn.step, turn.memory, turn.observations, turn.legal, turn.noise
        )
        return actions

    def probabilities(self, turn: Turn) -> Floats:
        contexts, _ = self._locate(turn.step, turn.memory, turn.observations)
        options = self._options[turn.step]
        members = best_legal_group(options.scores, options.groups, contexts, as_masks(turn.legal))
        turn.memory = options.next_places[contexts, members.argmax(axis=1)]
        return members / members.sum(axis=1, keepdims=True)

    def choose(
        self, step: int, places: Ints, observations: Ints, legal: Bools | None, noise: Ints
    ) -> tuple[Ints, Ints, Bools]:
        """The actions, the places that they lead to, and which choices were fallbacks."""
        options = self._options[step]
        contexts, fallbacks = self._locate(step, places, observations)
        if legal is None:
            actions, places = _pick(
                options.best, options.first_best, options.next_places, contexts, noise
            )
            return actions, places, fallbacks
        tables = options.scores, options.groups, options.next_places
        return _pick_legal(*tables, contexts, as_masks(legal), noise, fallbacks)

    def _locate(self, step: int, places: Ints, observations: Ints) -> tuple[Ints, Bools]:
        return self._routes.advance(step, places, *self._bindings[step].encode(observations))

    def _tabulate(self, step: int, binding: StageBinding) -> _Options:
        routes, choices = self._routes, binding.choices
        scores = np.where(choices == MISSING, UNTRIED, routes.scores(step)[:, choices])
        groups = routes.groups[step][:, choices]
        members = best_group(scores, groups)
        best, first_best = np.nonzero(members)[1].astype(np.int32), offsets(members.sum(axis=1))
        tables = map(np.ascontiguousarray, (scores, groups, routes.next_places[step][:, choices]))
        return _Options._make([*tables, best, first_best])


def as_masks(legal: Bools | None) -> Bools:
    return ALL_LEGAL if legal is None else np.ascontiguousarray(legal)


@kernel
def _pick_legal(
    scores: Floats,
    groups: Ints,
    next_places: Ints,
    contexts: Ints,
    legal: Bools,
    noise: Ints,
    fallbacks: Bools,
) -> tuple[Ints, Ints, Bools]:
    actions = pick_marked(noise, best_legal_group(scores, groups, contexts, legal))
    places = np.empty(len(contexts), np.int32)
    for row, context in enumerate(contexts):
        places[row] = next_places[context, actions[row]]
        fallbacks[row] |= scores[context, actions[row]] == UNTRIED
    return actions, places, fallbacks


@kernel
def _pick(
    best: Ints, first_best: Ints, next_places: Ints, contexts: Ints, noise: Ints
) -> tuple[Ints, Ints]:
    actions, places = np.empty(len(contexts), np.int32), np.empty(len(contexts), np.int32)
    for row in range(len(contexts)):
        context = np.uint32(contexts[row])
        start = first_best[context]
        actions[row] = best[
            np.uint64(start + ((first_best[context + 1] - start) * noise[row] >> 32))
        ]
        places[row] = next_places[context, np.uint32(actions[row])]
    return actions, places
