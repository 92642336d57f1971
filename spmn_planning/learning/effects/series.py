"""Which tables get scores, and the series of networks for any table with decisions."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.choosing import best_choices
from spmn_planning.circuit.network import Network
from spmn_planning.data.table import Table, group_rows
from spmn_planning.learning.anytime import Split, Step, Stopping
from spmn_planning.learning.effects.cases import Cases
from spmn_planning.learning.effects.contrasts import is_dose
from spmn_planning.learning.effects.doubly_robust import Scores
from spmn_planning.learning.effects.exclusions import find_exclusions, without_excluded
from spmn_planning.learning.effects.networks import LIMITS, Scored, scored_network
from spmn_planning.learning.effects.regrowing import crossed_choices
from spmn_planning.learning.limits import Deadline

Steps = Callable[[Deadline], Iterator[Step]]

_LEAST_ROWS, _MOST_CHOICES = 50, 64
_MOST_PLAIN_VALUES = 12
"""A number with more values is a measurement."""
_ROWS_PER_KIND = 30
"""With fewer for each distinct case, a score may do better than questions, and gets a trial."""
_SAMPLES = 10_000, 80_000
"""Under a time limit, the first scores are learned from samples."""
_ENOUGH_TO_SCORE = 20_000


def can_be_scored(table: Table) -> bool:
    schema = table.schema
    choices = schema.sizes[list(schema.decisions)]
    has_choices = bool(len(choices)) and 1 < choices.min() <= choices.max() <= _MOST_CHOICES
    return has_choices and not (schema.problem or schema.optional) and len(table) >= _LEAST_ROWS


def needs_scores(table: Table) -> bool:
    """Whether a measurement is known before a decision, or a decision is one."""
    schema = table.schema
    return can_be_scored(table) and (
        table.chances is not None
        or any(
            is_dose(each)
            if each.is_decision
            else each.is_quantity and len(each.labels) > _MOST_PLAIN_VALUES
            for each in schema.variables[: schema.decisions[-1] + 1]
        )
    )


def table_steps(
    split: Split,
    plain: Steps,
    stopping: Stopping,
    max_rules: int | None,
    seed: int | None,
    deadline: Deadline,
) -> Iterator[Step]:
    """`plain` grows networks that ask only about the table's own columns."""
    whole = split.whole
    if max_rules and not (can_be_scored(whole) and len(whole.schema.decisions) == 1):
        raise InputError(
            f"A limit on the rules is for a table of at least {_LEAST_ROWS} rows, and one decision "
            f"with 2 to {_MOST_CHOICES} choices."
        )
    if max_rules or needs_scores(whole):
        if stopping.max_nodes and not max_rules:
            yield from itertools.islice(plain(deadline), 1)
        for size in _SAMPLES if stopping.time_limit is not None else ():
            if 2 * size < len(whole):
                yield _scored_step(split, Cases.of(whole, seed, size), max_rules, deadline)[0]
        yield _scored_step(split, Cases.of(whole, seed), max_rules, deadline)[0]
    elif can_be_scored(whole):
        yield from _plain_then_trial(split, plain(deadline), stopping, seed, deadline)
    else:
        yield from plain(deadline)


def _plain_then_trial(
    split: Split, steps: Iterator[Step], stopping: Stopping, seed: int | None, deadline: Deadline
) -> Iterator[Step]:
    """Scores get a trial if rows are scarce, or if the questions advise what was never tried."""
    likelihoods = []
    for step in steps:
        if step.is_best:
            best = step
        likelihoods.append(step.log_likelihood)
        yield step._replace(may_stop=False)
        has_converged = stopping.has_converged(likelihoods, step.may_stop)
        if has_converged or len(likelihoods) + 1 == stopping.max_iterations:
            break
    cases = Cases.of(split.whole, seed)
    if _advises_excluded(best.model, cases):
        yield _scored_step(split, cases, None, deadline)[0]
    elif len(cases.table.schema.decisions) == 1 and _has_few_rows_of_a_kind(cases):
        step, scored = _scored_step(split, cases, None, deadline)
        plain = crossed_choices(cases, best.limits, seed)
        yield step._replace(is_best=_does_better(cases, scored, plain[0][0]))
    elif not has_converged:
        yield from steps


def _has_few_rows_of_a_kind(cases: Cases) -> bool:
    known = cases.table.codes[: cases.table.schema.decisions[0]]
    return len(cases) < _ROWS_PER_KIND * len(group_rows(known, len(cases))[1])


def _advises_excluded(network: Network, cases: Cases) -> bool:
    codes = cases.table.codes
    for stage, decision in enumerate(network.schema.decisions):
        if exclusions := find_exclusions(cases, decision, [*range(decision)]):
            chosen = best_choices(network, codes, stage).choice
            is_allowed = np.ones((len(cases), network.schema.sizes[decision]), bool)
            if not without_excluded(is_allowed, exclusions, codes)[
                np.arange(len(cases)), chosen
            ].all():
                return True
    return False


def _scored_step(
    split: Split, cases: Cases, max_rules: int | None, deadline: Deadline
) -> tuple[Step, Scored]:
    scored = scored_network(cases, max_rules, deadline)
    network = scored.network
    rows = split.held_out.at_most(_ENOUGH_TO_SCORE, np.random.default_rng(0))
    likelihood = float(np.average(network.log_likelihood(rows), weights=rows.counts))
    value = network.assessment.value if network.assessment else None
    return Step(network, LIMITS, likelihood, True, False, value), scored


def _does_better(cases: Cases, scored: Scored, plain: Ints) -> bool:
    """By a standard error, since plain questions are the easier to follow."""
    (decision,) = cases.table.schema.decisions
    scores = Scores.of(cases, decision, scored.effects, cases.gained(0))
    gains = scores.at(scored.crossed[0][0]) - scores.at(plain)
    return bool(gains.mean() > gains.std() / len(gains) ** 0.5)
