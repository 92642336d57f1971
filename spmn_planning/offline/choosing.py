"""Whether some episodes call for a template, or for a network with a stage for each step."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit.network import Network
from spmn_planning.data.steps import Steps
from spmn_planning.data.table import Table, group_rows
from spmn_planning.data.unrolled import unrolled_table
from spmn_planning.data.variable import MISSING
from spmn_planning.learning import limits
from spmn_planning.learning.anytime import HELD_OUT_ONE_IN
from spmn_planning.learning.grower import grow
from spmn_planning.learning.judging import contexts_of, gaussian_fit
from spmn_planning.offline.assessor import Assessor
from spmn_planning.offline.recurrent_learner import model_of
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.scoring import score_steps
from spmn_planning.templates.series import grow_fully
from spmn_planning.templates.template import Template
from spmn_rollouts.trajectories import Trajectories

_EPISODES_PER_STEP = 50
"""With fewer for each step of the horizon, a stage has too few rows to be worth a trial."""
_MOST_STEPS = 100_000
"""For the trial's template, and held out."""
_TRIAL_BUDGET = 300
_CLEARLY = 3.0
"""Standard errors."""
_SHORTFALL, _MEU_ERROR = 0.02, 0.05
"""The most that a network which does as well may have, as shares of the template's gain."""


class Suited(NamedTuple):
    is_recurrent: bool
    reason: str


def suited_to(log: Trajectories, seed: int) -> Suited:
    """Both kinds get a quick trial. On a tie the network stays, since it answers any query."""
    if not log.observation_labels:
        return Suited(False, "the episodes observe nothing")
    if len(log) < _EPISODES_PER_STEP * log.horizon:
        return Suited(True, "the episodes are too few to learn each step on its own")
    order = np.random.default_rng(seed).permutation(len(log))
    most = 1 + _MOST_STEPS // log.horizon
    held_out, train = np.split(order, [min(most, len(log) // HELD_OUT_ONE_IN)])

    table = unrolled_table(log, in_order=True)
    network = grow(_rows(table, train), limits.batch(table.schema)).network
    episodes = Episodes.of(log[order[: len(held_out) + most]])
    grown = grow_fully(episodes.take(np.arange(len(held_out), len(episodes))))
    tested = episodes.take(np.arange(len(held_out))).remembering(*grown.template.scope.registers)
    advantage = _advantage(
        network,
        _rows(table, train[:most], True),
        _rows(table, held_out, True),
        grown.template,
        tested,
    )
    if advantage.mean() > _CLEARLY * advantage.std() / len(advantage) ** 0.5 + 1e-6:
        return Suited(False, "it predicts held-out episodes better than one template for all steps")

    world = model_of(log, grown.template, grown.episodes, log.horizon, None, _TRIAL_BUDGET)
    assessor = Assessor(log, grown, world, seed)
    recurrent, unrolled = (assessor.play(each, world).returns.mean() for each in (world, network))
    gain = recurrent - log.returns.mean()
    if (
        recurrent - unrolled < _SHORTFALL * gain
        and abs(network.meu() - unrolled) < _MEU_ERROR * gain
    ):
        return Suited(False, "its policy is as good as that of one template for all steps")
    return Suited(True, "a stage for each step predicts no better, and plans worse")


def _rows(table: Table, chosen: Ints, in_order: bool = False) -> Table:
    return Table.from_columns(
        table.schema, table.codes[:, chosen], table.utilities[:, chosen], in_order
    )


def _advantage(
    network: Network, train: Table, test: Table, template: Template, same: Episodes
) -> Floats:
    """For each held-out episode, how much better the network fits it, in nats."""
    steps = Steps.of(same.coded)
    scores = score_steps(template, steps)
    own_errors = _reward_errors(network, train, test)[: same.coded.horizon]
    step = np.nonzero(same.coded.is_taken)[0]
    scale = same.coded.discount**step
    errors = own_errors[step, steps.episode], scores.reward_errors * scale
    ours, theirs = (gaussian_fit(each, steps.rewards * scale, steps.counts) for each in errors)
    advantage = np.bincount(steps.episode, ours - theirs, len(same))
    # The two cut a measurement into different ranges, whose likelihoods cannot be compared.
    if not any(each.cuts for each in (*same.observations, *network.schema.variables)):
        starts = test.codes.T.astype(np.int16)
        starts[:, network.schema.decisions[0] :] = MISSING
        advantage += network.log_likelihood(test) - network.queries.log_likelihood(starts)
        advantage -= np.bincount(steps.episode, scores.log_likelihoods, len(same))
    return np.nan_to_num(advantage, neginf=-1e3)


def _reward_errors(network: Network, train: Table, test: Table) -> Floats:
    """[steps, test rows]: each reward, less the mean of the training rows in its context."""
    errors = []
    contexts = zip(contexts_of(network, train), contexts_of(network, test), strict=True)
    for step, (decision, own) in enumerate(zip(network.schema.decisions, contexts, strict=True)):
        actions = np.append(train.codes[decision], test.codes[decision])
        cell, example = group_rows([np.concatenate(own), actions], len(actions))
        known, asked = np.split(cell, [len(train.counts)])
        rewards = train.utilities[step]
        rows = np.bincount(known, None, len(example))
        totals = np.bincount(known, rewards, len(example))
        means = np.where(rows > 0, totals / np.maximum(rows, 1), rewards.mean())
        errors.append(test.utilities[step] - means[asked])
    return np.array(errors)
