"""Updating a model of either kind."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.arrays import LEAF, UTILITY, Circuit
from spmn_planning.circuit.network import Network
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.data.readers import read_parts
from spmn_planning.learning.online.priors import unshared
from spmn_planning.learning.online.updating import learn_rows, memory_of, update_network
from spmn_planning.recurrent.model import Posterior, RecurrentNetwork, Visits, visits_of
from spmn_planning.recurrent.steps import Episodes
from spmn_planning.recurrent.template import Template
from spmn_rollouts.trajectories import Trajectories

_PRIOR_STATES = 5_000
_RIDGE = 1e-6


def update(model: Any, data: Any, forgetting: float = 0.0, **reading: Any) -> Any:
    """A new model that has also learned from the data, by one pass of moment matching.

    The structure stays. Updating twice gives the same model as updating once with both parts.

    Args:
        model: A network, or a recurrent one.
        data: A table or trajectories, or the path of a file, which is streamed.
        forgetting: The share of its confidence that the model loses with each row or episode.
        reading: `header` and `sheet`, as for `read_data`.
    """
    is_network, is_file = isinstance(model, Network), isinstance(data, str | os.PathLike)
    # The rows of a table of steps may be in any order, so it cannot be taken in parts.
    parts = read_parts(data, whole_tables=not is_network, **reading) if is_file else [data]
    if is_network:
        return update_network(model, parts, forgetting)
    memory = memory_of(forgetting)
    for part in parts:
        model = _after(model, as_trajectories(part), memory)
    return model


def _after(model: RecurrentNetwork, data: Trajectories, memory: float) -> RecurrentNetwork:
    frame = model.template.frame
    episodes = Episodes.of(data, frame.observations, frame.action).remembering(*frame.registers)
    steps, episode = episodes.every_step(), episodes.episode_of_step
    order = np.argsort(episode, kind="stable")
    states, actions, times = steps.inputs[:-1].T, steps.inputs[-1], 1 + episode
    following = np.where(steps.is_followed[:, None], frame.block_codes(steps.following.T), -1)
    rows = np.column_stack([frame.inputs(states, actions), following, steps.goes_on, actions])

    circuit, (strengths, gram) = _posterior(model)
    template, nothing = Template(frame, circuit), np.zeros((len(rows), 0))
    learn_rows(circuit, strengths, rows[order].astype(np.int16), nothing, times[order], memory)
    owners = circuit.owners()
    slots = np.flatnonzero((circuit.kind[owners] == LEAF) & (circuit.support > 0))
    circuit.support[slots] = 1 + np.round(circuit.weight * strengths[owners])[slots]

    # The reward is linear in its terms, so its posterior is that of recursive least squares.
    ends = template.ends(states, actions)
    design, weights = _design(template, ends), memory ** (len(episodes) - times)
    gram = gram * memory ** len(episodes) + (design.T * weights) @ design
    pull = (weights * (steps.rewards - template.rewards(ends))) @ design
    circuit.weight[circuit.first[_earning_nodes(template)]] += np.linalg.solve(
        gram + _RIDGE * np.eye(len(gram)), pull
    )

    reached = steps.following[:, steps.is_followed].T
    return dataclasses.replace(
        model,
        template=template,
        starts=_merged([model.starts, Visits(episodes.states[:, 0].T, np.ones(len(episodes)))]),
        seen=_merged(
            [model.seen, Visits(states, steps.counts), Visits(reached, np.zeros(len(reached)))]
        ),
        posterior=Posterior(strengths, gram),
    )


def _posterior(model: RecurrentNetwork) -> tuple[Circuit, Posterior]:
    if model.posterior is not None:
        strengths, gram = model.posterior
        return model.template.circuit.copy(), Posterior(strengths.copy(), gram)
    template = Template(model.template.frame, unshared(model.template.circuit))
    states, counts = (each[:_PRIOR_STATES] for each in model.seen)
    state, action = np.nonzero(is_logged := template.is_logged(template.options(states)))
    weights = (counts / is_logged.sum(axis=1))[state] * model.seen.counts.sum() / counts.sum()
    design = _design(template, template.ends(states[state], action))
    prior = Posterior(template.rows_behind + 1, (design.T * weights) @ design)
    return template.circuit.copy(), prior


def _earning_nodes(template: Template) -> Ints:
    """For each term, the utility node that is reached where all of its conditions hold."""
    circuit, nodes = template.circuit, template.roots[len(template.frame.blocks) + 2 :].copy()
    while (is_gate := circuit.kind[nodes] != UTILITY).any():
        nodes[is_gate] = circuit.child[circuit.first[nodes[is_gate]]]
    return nodes


def _design(template: Template, ends: Ints) -> Floats:
    return 1.0 * (ends[:, len(template.frame.blocks) + 2 :] == _earning_nodes(template))


def _merged(parts: Iterable[Visits]) -> Visits:
    states, counts = map(np.concatenate, zip(*parts, strict=True))
    return visits_of(states.T, counts)[0]
