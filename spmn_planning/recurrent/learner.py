"""The anytime series of templates, and the learner that users call."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_common.errors import InputError, unknown_name
from spmn_planning.data.long_tables import as_trajectories
from spmn_planning.learning.anytime import HELD_OUT_ONE_IN, Step
from spmn_planning.learning.judging import gaussian_fit, is_as_likely
from spmn_planning.learning.learners import AnytimeSPMN, Learner
from spmn_planning.learning.limits import Deadline
from spmn_planning.learning.methods import METHODS, Plan, Settings
from spmn_planning.recurrent.exact_planning import MOST_STATES
from spmn_planning.recurrent.growing import TemplateLimits, grow_template
from spmn_planning.recurrent.model import DEFAULT_BUDGET, RecurrentNetwork, visits_of
from spmn_planning.recurrent.residuals import changing_together, worth_remembering
from spmn_planning.recurrent.scoring import by_episode, score_steps
from spmn_planning.recurrent.steps import Episodes
from spmn_planning.recurrent.template import Template
from spmn_planning.recurrent.updating import update

RECURRENT = "recurrent"
SCHEDULE = (TemplateLimits(2, 16, False), TemplateLimits(5, 128, False), TemplateLimits())
_MOST_REGISTERS, _MOST_MEMORY = 4, 2**31
_WELL_COVERED = 0.03
"""The data covers the states well if at most this share of its steps are in a state seen once."""
_MOST_HELD_OUT_STEPS = 100_000


class RecurrentSPMN(Learner):
    """Learns a series of one-step templates from all steps of all episodes, and plans on them.

    It takes trajectories, or a frame with a row per step.

    Args:
        horizon: The steps to plan for. By default the data's, or no limit if its episodes all
            ended by themselves.
        discount: By default the data's.
        budget: Where states cannot be listed, how many each round of planning draws.
        time_limit: Seconds after which to stop, even in the middle of an iteration.
        max_nodes: The size that no template may exceed.
        max_iterations: The most iterations.
        random_state: Decides which episodes are held out.
    """

    def __init__(
        self,
        *,
        horizon: int | None = None,
        discount: float | None = None,
        budget: int = DEFAULT_BUDGET,
        time_limit: float | None = None,
        max_nodes: int | None = None,
        max_iterations: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.horizon = horizon
        self.discount = discount
        self.budget = budget
        self.time_limit = time_limit
        self.max_nodes = max_nodes
        self.max_iterations = max_iterations
        self.random_state = random_state

    def score_samples(self, data: Any) -> Floats:
        """Each episode's log-likelihood."""
        return self.model_.log_likelihood(data)

    def _updated(self, model: Any, data: Any, forgetting: float) -> Any:
        return update(model, data, forgetting)

    def _plan(self, data: Any, valid: Any, settings: Settings) -> Plan:
        data = as_trajectories(data)
        whole = train = held_out = Episodes.of(data)
        if valid is not None:
            held_out = Episodes.of(as_trajectories(valid), whole.observations, whole.action)
        elif (count := len(whole) // HELD_OUT_ONE_IN) and whole.lengths.min():
            count = min(count, 1 + int(_MOST_HELD_OUT_STEPS / whole.lengths.mean()))
            order = np.random.default_rng(settings.seed).permutation(len(whole))
            train, held_out = whole.take(order[count:]), whole.take(order[:count])
        is_open_ended = data.terminated.all() and data.horizon == data.lengths.max()
        own = None if is_open_ended else data.horizon

        def finish(template: Template, episodes: Episodes, is_coarse: bool) -> RecurrentNetwork:
            steps = episodes.steps
            starts, _ = visits_of(episodes.states[:, 0], np.ones(len(episodes), np.int64))
            states = np.hstack([steps.inputs[:-1], steps.following[:, steps.is_followed]])
            seen, lone_share = visits_of(
                states, np.append(steps.counts, 0 * steps.counts[steps.is_followed])
            )
            is_covered = lone_share <= _WELL_COVERED and len(seen.states) < MOST_STATES
            # A coarse template imagines far more states than the data shows there to be.
            most = 4 * len(seen.states) if is_coarse and is_covered else MOST_STATES
            model = RecurrentNetwork(
                template, starts, seen, is_covered, most, own, data.discount, problem=data.problem
            )
            return model.replanned(self.horizon, self.discount, self.budget)

        return functools.partial(_steps, train, held_out, whole, finish), settings.stopping


def make_learner(method: str, **settings: Any) -> Learner:
    """The learner for a method's name. Settings that are None are left at their defaults."""
    if method not in (names := [*METHODS, RECURRENT]):
        raise unknown_name("method", method, names)
    learner = RecurrentSPMN() if method == RECURRENT else AnytimeSPMN(method=method)
    given = {name: value for name, value in settings.items() if value is not None}
    if unfit := given.keys() - learner.get_params().keys():
        raise InputError(f"The method '{method}' takes no {min(unfit).replace('_', ' ')}.")
    return learner.set_params(**given)


class _Design(NamedTuple):
    """A template grown without the held-out episodes, and what it was grown with."""

    template: Template
    limits: TemplateLimits
    joint: list[tuple[int, ...]]


def _steps(
    train: Episodes, held_out: Episodes, whole: Episodes, finish: Any, deadline: Deadline
) -> Iterator[Step]:
    best = None
    for template, limits, joint in _designs(train, deadline):
        registers = template.frame.registers
        judged = held_out.remembering(*registers)
        steps = judged.every_step()
        likelihoods, errors = score_steps(template, steps)
        fit = by_episode(judged, likelihoods + gaussian_fit(errors, steps.rewards, steps.counts))
        is_best = best is None or is_as_likely(fit, best, np.ones(len(fit)))
        best = fit if is_best else best
        episodes = whole.remembering(*registers)
        if train is not whole:
            template = grow_template(episodes, joint, limits, deadline)
        model = finish(template, episodes, not limits.searches)
        likelihood = float(likelihoods.sum() / len(judged))
        yield Step(model, limits, likelihood, is_best, False, model.meu())


def _designs(train: Episodes, deadline: Deadline) -> Iterator[_Design]:
    """Loosen the limits. Then add registers one by one, and lastly draw some variables together."""
    for limits in SCHEDULE:
        template = grow_template(train, [], limits, deadline)
        yield _Design(template, limits, [])
    while len(train.registers) < _MOST_REGISTERS and (new := worth_remembering(template, train)):
        if np.prod([float(len(each.table)) for each in (*train.registers, new)]) > _MOST_MEMORY:
            break
        train = train.remembering(new)
        template = grow_template(train, [], limits, deadline)
        yield _Design(template, limits, [])
    if joint := changing_together(template, train.steps):
        yield _Design(grow_template(train, joint, limits, deadline), limits, joint)
