"""The limits under which a network is grown, and the schedule that loosens them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from spmn_common.kernels import working_clock
from spmn_planning.data.schema import Schema

UNLIMITED = 2**31 - 1
LEARNSPN_THRESHOLD = 0.3


@dataclass(frozen=True)
class Limits:
    max_clusters: int = UNLIMITED
    """κ: the children of a sum node that X-means finds."""
    max_tested_variables: int = UNLIMITED
    """η: the variables that are tested for dependence, pair by pair."""
    max_decision_groups: int = UNLIMITED
    """d: the branches of a max node."""
    max_depth: int = UNLIMITED
    """d_max: the layers of a sub-network that holds no decision. At 1 it is fully factorised."""
    max_contexts: int = UNLIMITED
    """The situations that one decision tells apart, besides those that later decisions need."""
    dependence_threshold: float = 0.0
    """The least RDC that counts as dependence, besides being more than chance."""
    least_rows: int = 0
    """ι: fewer rows than this are fully factorised."""
    begins_with_sum: bool = False
    ignores_chance: bool = False
    """Trust any RDC over the threshold, and split a cluster once whatever the BIC says."""
    rank_one_penalty: float = 2.0
    """γ: for SPN-SVD, how heavily a submatrix's distance from rank one counts against its size."""
    column_splitter: str = "rdc"
    row_splitter: str = "xmeans"
    """These two are modules of `density.splitters`."""
    leaves: str = "smoothed"
    """A module of `density.leaves`."""


def unlimited(schema: Schema) -> Limits:
    """The paper's Upper Limit. Without decisions, it follows Algorithm 3 to the letter."""
    limits = Limits(dependence_threshold=LEARNSPN_THRESHOLD)
    if schema.decisions:
        return limits
    return replace(
        limits, least_rows=20, begins_with_sum=True, ignores_chance=True, leaves="laplace"
    )


def batch(schema: Schema) -> Limits:
    """LearnSPN and LearnSPMN: two clusters at a time, and no other limit."""
    return replace(unlimited(schema), max_clusters=2)


def schedule(schema: Schema, steps: int) -> Iterator[Limits]:
    """Algorithm 2's limits, without end. η and d are at their largest in iteration `steps`."""
    variables = len(schema.variables) + len(schema.utilities)
    choices = max((int(schema.sizes[decision]) for decision in schema.decisions), default=2)

    def between(start: int, end: int, index: int) -> int:
        return (
            min(end, start + math.ceil((end - start) * index / (steps - 1))) if steps > 1 else end
        )

    for index in itertools.count():
        yield Limits(
            max_clusters=2 + index,
            max_tested_variables=between(math.ceil(math.sqrt(variables)), variables, index),
            max_decision_groups=between(2, choices, index),
            max_depth=1 + index,
            max_contexts=min(4 << index, UNLIMITED),
        )


def published_schedule(schema: Schema, steps: int) -> Iterator[Limits]:
    """Algorithm 1's limits, which are κ and η alone."""
    for each in schedule(schema, steps):
        yield replace(
            unlimited(schema),
            max_clusters=each.max_clusters,
            max_tested_variables=each.max_tested_variables,
        )


def svd_schedule() -> list[Limits]:
    limits = Limits(column_splitter="svd", row_splitter="svd", leaves="fitted")
    return [replace(limits, rank_one_penalty=each) for each in (2.0, 1.85, 1.7, 1.4)]


def printed_steps(schema: Schema) -> int:
    """The number of steps at which η rises by one each time, as the paper prints it."""
    return len(schema.variables) - math.ceil(math.sqrt(len(schema.variables))) + 1


class OutOfTimeError(Exception):
    """Raised inside a grower to abandon an iteration."""


@dataclass
class Deadline:
    moment: float = math.inf
    """On the `working_clock`."""

    def check(self) -> None:
        if working_clock() > self.moment:
            raise OutOfTimeError
