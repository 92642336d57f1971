"""The anytime series of templates."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
    joint: list[tuple[int, ...]]
    log_likelihood: float = math.nan
    """Per held-out episode, of the template as it was grown without those."""
    is_best: bool = True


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
    for template, limits, joint in _designs(train, SCHEDULE, deadline):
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
        yield Grown(
            template, episodes, limits, joint, float(likelihoods.sum() / len(held_out)), is_best
        )


def grow_fully(whole: Episodes) -> Grown:
    """The last design of the series alone, with no episodes held out and no habits kept."""
    schedule = [TemplateLimits(keeps_to_habits=False)]
    template, limits, joint = deque(_designs(whole, schedule, Deadline()), maxlen=1)[0]
    return Grown(template, whole.remembering(*template.scope.registers), limits, joint)


def without_habits(grown: Grown, deadline: Deadline) -> Grown | None:
    """The same with the log's rare actions allowed too, unless that changes nothing."""
    if grown.episodes.is_free:
        return None
    limits = replace(grown.limits, keeps_to_habits=False)
    template = grow_template(grown.episodes, grown.joint, limits, deadline)
    if np.array_equal(template.circuit.support, grown.template.circuit.support):
        return None
    return grown._replace(template=template, limits=limits)


def _split(whole: Episodes, seed: int | None) -> tuple[Episodes, Episodes]:
    lengths = whole.coded.lengths
    count = min(len(whole) // HELD_OUT_ONE_IN, 1 + int(_MOST_HELD_OUT_STEPS / lengths.mean()))
    if not (count and lengths.min()):
        return whole, whole
    order = np.random.default_rng(seed).permutation(len(whole))
    return whole.take(order[count:]), whole.take(order[:count])


def _designs(
    train: Episodes, schedule: Sequence[TemplateLimits], deadline: Deadline
) -> Iterator[_Design]:
    """Loosen the limits. Then add registers one by one, and lastly draw some variables together."""
    for limits in schedule:
        template = grow_template(train, [], limits, deadline)
        yield _Design(template, limits, [])
    while len(train.registers) < _MOST_REGISTERS and (new := worth_remembering(template, train)):
        train = train.remembering(new)
        template = grow_template(train, [], limits, deadline)
        yield _Design(template, limits, [])
    is_joined = len(template.scope.blocks) < len(train.variables)
    if not is_joined and (joint := changing_together(template, train.steps)):
        yield _Design(grow_template(train, joint, limits, deadline), limits, joint)
