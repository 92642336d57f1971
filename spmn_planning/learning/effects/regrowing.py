"""Judging a network of plain questions, by growing it again without each fold."""

from spmn_common.arrays import Ints
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.choosing import best_choices
from spmn_planning.circuit.network import Network
from spmn_planning.data.table import Table
from spmn_planning.learning.anytime import Split
from spmn_planning.learning.effects.cases import Cases
from spmn_planning.learning.effects.doubly_robust import LEAST_ROWS, assess_choices
from spmn_planning.learning.gaps import without_gaps
from spmn_planning.learning.grower import grow
from spmn_planning.learning.limits import Limits


def assess_regrown(table: Table, limits: Limits, seed: int | None, _: Network) -> Assessment:
    cases = Cases.of(table, seed)
    return assess_choices(
        cases, crossed_choices(cases, limits, seed) if len(cases) >= LEAST_ROWS else []
    )


def crossed_choices(cases: Cases, limits: Limits, seed: int | None) -> list[Ints]:
    """For each decision, as `Cases.compared` gives them."""
    stages = range(len(cases.table.schema.decisions))
    by_model = []
    for fold in cases.folds:
        train = without_gaps(Split(*[cases.without(fold).grouped()] * 3), seed).whole
        network = grow(train, limits).network
        by_model.append([best_choices(network, cases.table.codes, each).choice for each in stages])
    return [cases.compared([each[stage] for each in by_model]) for stage in stages]
