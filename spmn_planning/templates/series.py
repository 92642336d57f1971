"""The anytime series of templates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spmn_planning.data.steps import Steps
from spmn_planning.learning.anytime import HELD_OUT_ONE_IN
from spmn_planning.learning.judging import gaussian_fit, is_as_likely
from spmn_planning.learning.limits import Deadline
from spmn_planning.templates.episodes import Episodes
from spmn_planning.templates.growing import TemplateLimits, grow_template
from spmn_planning.templates.residuals import changing_together, worth_remembering
from spmn_planning.templates.scoring import score_steps
from spmn_planning.templates.template import Template

SCHEDULE = (TemplateLimits(2, 16, False), TemplateLimits(5, 128, False), TemplateLimits())
_MOST_REGISTERS = 4
"""Each multiplies the states, and none of the problems tried has gained from a fifth."""
_MOST_HELD_OUT_STEPS = 100_000
"""Enough to tell two templates apart."""


class Grown(NamedTuple):
    template: Template
    episodes: Episodes
    """All of them, with its registers."""
    limits: TemplateLimits
    log_likelihood: float
    """Per held-out episode, of the template as it was grown without those."""
    is_best: bool


class _Design(NamedTuple):
    """A template grown without the held-out episodes, and what it was grown with."""

    template: Template
    limits: TemplateLimits
    joint: list[tuple[int, ...]]


def grow_series(
    whole: Episodes, valid: Episodes | None, seed: int | None, deadline: Deadline
) -> Iterator[Grown]:
    train, held_out = (whole, valid) if valid else _split(whole, seed)
    best = None
    for template, limits, joint in _designs(train, deadline):
        registers = template.scope.registers
        steps = Steps.of(held_out.remembering(*registers).coded)
        likelihoods, errors = score_steps(template, steps)
        fits = likelihoods + gaussian_fit(errors, steps.rewards, steps.counts)
        fit = np.bincount(steps.episode, fits, len(held_out))
        is_best = best is None or is_as_likely(fit, best, np.ones(len(fit)))
        best = fit if is_best else best
        episodes = whole.remembering(*registers)
        if train is not whole:
            template = grow_template(episodes, joint, limits, deadline)
        yield Grown(template, episodes, limits, float(likelihoods.sum() / len(held_out)), is_best)


def _split(whole: Episodes, seed: int | None) -> tuple[Episodes, Episodes]:
    lengths = whole.coded.lengths
    count = min(len(whole) // HELD_OUT_ONE_IN, 1 + int(_MOST_HELD_OUT_STEPS / lengths.mean()))
    if not (count and lengths.min()):
        return whole, whole
    order = np.random.default_rng(seed).permutation(len(whole))
    return whole.take(order[count:]), whole.take(order[:count])


def _designs(train: Episodes, deadline: Deadline) -> Iterator[_Design]:
    """Loosen the limits. Then add registers one by one, and lastly draw some variables together."""
    for limits in SCHEDULE:
        template = grow_template(train, [], limits, deadline)
        yield _Design(template, limits, [])
    while len(train.registers) < _MOST_REGISTERS and (new := worth_remembering(template, train)):
        train = train.remembering(new)
        template = grow_template(train, [], limits, deadline)
        yield _Design(template, limits, [])
    if joint := changing_together(template, train.steps):
        yield _Design(grow_template(train, joint, limits, deadline), limits, joint)
