"""The series of networks that the grower gives under a schedule of limits."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from spmn_planning.data.table import Table
from spmn_planning.learning.anytime import Split, Step
from spmn_planning.learning.gaps import without_gaps
from spmn_planning.learning.grower import grow
from spmn_planning.learning.judging import Trial, judge
from spmn_planning.learning.limits import Deadline, Limits


def grown_steps(
    split: Split, schedule: Iterable[Limits], least_steps: int, seed: int | None, deadline: Deadline
) -> Iterator[Step]:
    """Each network is grown twice: to be judged on the held-out rows, and then to be used."""
    train, held_out, whole = without_gaps(split, seed)
    best = None
    for count, limits in enumerate(schedule, 1):
        grown = grow(train, limits, deadline)
        trial = Trial.of(grown.network, held_out if whole.schema.decisions else split.held_out)
        is_best, assessment = judge(trial, best)
        best = trial if is_best else best
        model, is_complete = grown if train is whole else grow(whole, limits, deadline)
        if held_out is not train:
            model = dataclasses.replace(model, assessment=assessment)
        yield Step(
            model, limits, trial.log_likelihood, is_best, is_complete and count >= least_steps
        )


def fold_log_likelihood(table: Table, limits: Limits, fold: int, folds: int, seed: int) -> float:
    """One fold of cross-validation."""
    train, test = table.fold(fold, folds, seed)
    return float(np.average(grow(train, limits).network.log_likelihood(test), weights=test.counts))
