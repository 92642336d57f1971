"""A template after further episodes."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.arrays import LEAF, NONE, UTILITY
from spmn_planning.data.steps import Steps
from spmn_planning.learning.online.priors import unshared
from spmn_planning.learning.online.updating import learn_rows, memory_of
from spmn_planning.templates.template import Posterior, Template, Trees
from spmn_planning.templates.visits import Visits

_PRIOR_STATES = 5_000
"""The commonest states stand for the old steps, which are gone."""
_RIDGE = 1e-6
"""Just enough to solve for terms that have never been told apart."""


def _with_prior(template: Template, seen: Visits) -> tuple[Template, Posterior]:
    """Ready a template that was grown in a batch for updates."""
    template = Template(template.scope, unshared(template.circuit))
    states = seen.states[:_PRIOR_STATES].T
    counts = seen.counts[:_PRIOR_STATES]
    logged = template.leaves(states, np.zeros(len(counts), np.int16)).logged
    is_logged = (
        template.chance_of(logged[:, None], np.arange(len(template.scope.action.labels))) > 0
    )
    state, action = np.nonzero(is_logged)
    weights = (counts / is_logged.sum(axis=1))[state] * seen.counts.sum() / counts.sum()
    design = _design(template, template.leaves(states[:, state], action))
    return template, Posterior(template.rows_behind + 1, (design.T * weights) @ design)


def updated(
    template: Template, prior: Posterior | None, seen: Visits, steps: Steps, forgetting: float
) -> tuple[Template, Posterior]:
    """Confidence shrinks by the share `forgetting` with each episode."""
    memory = memory_of(forgetting)
    if prior is None:
        template, prior = _with_prior(template, seen)
    scope = template.scope
    circuit = template.circuit.copy()
    steps = steps.take(np.argsort(steps.episode, kind="stable"))
    inputs = scope.inputs(steps.states, steps.actions)
    blocks = scope.block_codes(inputs, steps.next_states)
    if len(new := np.flatnonzero(((blocks == NONE) & steps.is_followed).any(axis=1))):
        names = " and ".join(scope.state[each].name for each in scope.blocks[new[0]].members)
        raise InputError(
            f"In these episodes, {names} take values together that those learned from never had. "
            "Learn again from both: see concatenate."
        )
    blocks[:, ~steps.is_followed] = NONE
    rows = np.vstack([inputs, blocks, steps.goes_on, steps.actions], dtype=np.int16)
    strengths = prior.strengths.copy()
    times = 1 + steps.episode
    learn_rows(circuit, strengths, rows.T.copy(), np.zeros((len(times), 0)), times, memory)
    owners = circuit.owners()
    slots = np.flatnonzero((circuit.kind[owners] == LEAF) & (circuit.support > 0))
    circuit.support[slots] = 1 + np.round(circuit.weight * strengths[owners])[slots]

    # The reward is linear in its terms, so its posterior is that of recursive least squares.
    leaves = template.leaves(steps.states, steps.actions)
    design = _design(template, leaves)
    weights = memory ** (times[-1] - times)
    gram = prior.gram * memory ** times[-1] + (design.T * weights) @ design
    pull = (weights * (steps.rewards - template.rewards(leaves))) @ design
    change = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), pull)
    circuit.weight[circuit.first[_earning_nodes(template)]] += change
    return Template(scope, circuit), Posterior(strengths, gram)


def _earning_nodes(template: Template) -> Ints:
    """For each term, the utility node that is reached where all of its conditions hold."""
    circuit = template.circuit
    nodes = template.roots.terms.copy()
    while (is_gate := circuit.kind[nodes] != UTILITY).any():
        nodes[is_gate] = circuit.child[circuit.first[nodes[is_gate]]]
    return nodes


def _design(template: Template, leaves: Trees) -> Floats:
    return 1.0 * (leaves.terms == _earning_nodes(template))
