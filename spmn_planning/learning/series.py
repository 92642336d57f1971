"""The series of networks that the grower gives under a schedule of limits."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator

import numpy as np

from spmn_planning.data.table import Table
from spmn_planning.learning.anytime import Split, Step
from spmn_planning.learning.decisions.memory import Findings
from spmn_planning.learning.effects.regrowing import assess_regrown
from spmn_planning.learning.gaps import without_gaps
from spmn_planning.learning.grower import grow
from spmn_planning.learning.judging import Trial, judge
from spmn_planning.learning.limits import Deadline, Limits

logger = logging.getLogger("spmn")

_FIRST_CELLS = 1 << 22
"""The first iteration samples a larger table down to this. The next takes four times as much."""
_MOST_ROWS, _MOST_HELD_OUT_ROWS = 1 << 21, 1 << 17


def grown_steps(
    split: Split,
    schedule: Iterable[Limits],
    seed: int | None,
    deadline: Deadline,
    *,
    least_steps: int = 1,
    starts_small: bool = False,
) -> Iterator[Step]:
    """Each network is grown twice: to be judged on the held-out rows, and then to be used.

    If it `starts_small`, the first networks of a large table are grown from samples of it.
    """
    rng, variables = np.random.default_rng(seed), len(split.whole.codes)
    if len(split.whole.counts) > _MOST_ROWS:
        logger.warning(
            "Each network is grown from a random sample of up to %s rows.", f"{_MOST_ROWS:,}"
        )
    filled = without_gaps(split, seed)
    judged = filled if filled.whole.schema.decisions else split
    held_out, best = judged.held_out.at_most(_MOST_HELD_OUT_ROWS, rng), None
    findings = {filled.train: Findings(), filled.whole: Findings()}
    for count, limits in enumerate(schedule, 1):
        sample = (_FIRST_CELLS << 2 * (count - 1)) // variables
        rows = min(_MOST_ROWS, sample) if starts_small else _MOST_ROWS
        train = filled.train.at_most(rows, rng)
        grown = grow(train, limits, deadline, findings.get(train))
        trial = Trial.of(grown.network, held_out)
        is_best, assessment = judge(trial, best)
        best = trial if is_best else best
        if filled.train is not filled.whole and len(filled.train.counts) <= rows:
            grown = grow(filled.whole, limits, deadline, findings[filled.whole])
        model = grown.network
        if model.decides and not model.schema.problem:
            model = dataclasses.replace(
                model, judge=functools.partial(assess_regrown, split.whole, limits, seed)
            )
        elif split.held_out is not split.train:
            model = dataclasses.replace(model, judge=assessment)
        may_stop = grown.is_complete and count >= least_steps
        yield Step(
            model,
            limits,
            trial.log_likelihood,
            is_best,
            may_stop,
            assessment.value if assessment else None,
        )


def fold_log_likelihood(table: Table, limits: Limits, fold: int, folds: int, seed: int) -> float:
    """One fold of cross-validation."""
    train, test = table.fold(fold, folds, seed)
    return float(np.average(grow(train, limits).network.log_likelihood(test), weights=test.counts))
