"""The ways to learn, by the names that `--method` takes."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from spmn_common.errors import InputError
from spmn_planning.data.schema import Schema
from spmn_planning.learning import limits
from spmn_planning.learning.anytime import Split, Step, Stopping
from spmn_planning.learning.effects.series import table_steps
from spmn_planning.learning.mixtures.search import mixture_steps
from spmn_planning.learning.series import grown_steps

_SCHEDULE_STEPS = 10
_ITERATIONS = 30
_MIXTURE_WINDOW = 6
"""One member's failure says little about the next, so convergence is judged over more of them."""


class Settings(NamedTuple):
    stopping: Stopping
    schedule_steps: int | None
    seed: int | None
    max_rules: int | None = None


Plan = tuple[Callable[[limits.Deadline], Iterator[Step]], Stopping]


Method = Callable[[Split, Settings], Plan]


def grown(**parts: Any) -> Method:
    """The grower under Algorithm 2's schedule, with any fields of `Limits` fixed."""

    def plan(split: Split, settings: Settings) -> Plan:
        steps = settings.schedule_steps or _SCHEDULE_STEPS
        schedule = limits.schedule(split.whole.schema, steps)
        own = (dataclasses.replace(each, **parts) for each in schedule)
        method = functools.partial(
            grown_steps, split, own, settings.seed, least_steps=steps, starts_small=steps > 1
        )
        return method, _bounded(settings.stopping, _ITERATIONS)

    return plan


def _bounded(stopping: Stopping, iterations: int) -> Stopping:
    return dataclasses.replace(stopping, max_iterations=stopping.max_iterations or iterations)


def _anytime(split: Split, settings: Settings) -> Plan:
    if split.whole.schema.decisions:
        plain, stopping = grown()(split, settings)
        return functools.partial(
            table_steps, split, plain, stopping, settings.max_rules, settings.seed
        ), stopping
    stopping = dataclasses.replace(settings.stopping, window=_MIXTURE_WINDOW)
    method = functools.partial(mixture_steps, split, stopping.max_nodes, settings.seed)
    return method, _bounded(stopping, _ITERATIONS)


def _paper(split: Split, settings: Settings) -> Plan:
    (stopping, steps, seed, _), schema = settings, split.whole.schema
    if schema.decisions:
        raise InputError("The method 'paper' is AnytimeSPN, which takes no decisions.")
    steps = steps or limits.printed_steps(schema)
    schedule = limits.published_schedule(schema, steps)
    method = functools.partial(
        grown_steps, split, schedule, seed, least_steps=steps, starts_small=steps > 1
    )
    return method, _bounded(stopping, steps + _ITERATIONS)


def _svd(split: Split, settings: Settings) -> Plan:
    method = functools.partial(grown_steps, split, limits.svd_schedule(), settings.seed)
    return method, settings.stopping


def _once(under: Callable[[Schema], limits.Limits], split: Split, settings: Settings) -> Plan:
    if settings.stopping.time_limit is not None or settings.stopping.max_nodes is not None:
        raise InputError(
            "This method learns one network, so it takes no time limit or node budget."
        )
    schedule = [under(split.whole.schema)]
    return functools.partial(grown_steps, split, schedule, settings.seed), settings.stopping


METHODS: dict[str, Method] = {
    "anytime": _anytime,
    "paper": _paper,
    "batch": functools.partial(_once, limits.batch),
    "unbounded": functools.partial(_once, limits.unlimited),
    "svd": _svd,
}
