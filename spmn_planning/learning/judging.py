"""Deciding on held-out rows whether a new network replaces the best so far."""

import math
from dataclasses import dataclass

import numpy as np

from spmn_common.arrays import Floats, Ints, dot
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.routing import best_group
from spmn_planning.data.table import Table, group_rows

# In standard errors. The newer network has the benefit of the doubt, because each of its further
# splits has already passed a test.
_BETTER_VALUE, _WORSE_VALUE, _WORSE_LIKELIHOOD = 1.0, -3.0, -2.0
_ROWS_PER_SEQUENCE = 10
"""With fewer, an estimate from episodes shares the blind spots of the network's own contexts."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A network, and how it reads rows that it was not learned from."""

    network: Network
    rows: Table
    log_likelihoods: Floats
    contexts: list[Ints]
    """By stage, each row's context."""

    @classmethod
    def of(cls, network: Network, rows: Table) -> "Trial":
        return cls(network, rows, network.log_likelihood(rows), contexts_of(network, rows))

    @property
    def fit(self) -> Floats:
        """Each row's log-likelihood together with that of its last utility, taken as Gaussian."""
        rows, schema = self.rows, self.rows.schema
        utility = rows.utilities[schema.utilities_at(len(self.contexts))].sum(axis=0)
        expected = self.network.routes.values[-1][
            self.contexts[-1], rows.codes[schema.decisions[-1]]
        ]
        return self.log_likelihoods + gaussian_fit(utility - expected, utility, rows.counts)

    @property
    def log_likelihood(self) -> float:
        return float(np.average(self.log_likelihoods, weights=self.rows.counts))


def contexts_of(network: Network, rows: Table) -> list[Ints]:
    """By stage, each row's context."""
    schema, codes = network.schema, rows.codes.astype(np.int32)
    places, contexts = np.zeros(len(rows.counts), np.int32), []
    for stage, decision in enumerate(schema.decisions):
        routes = network.routes
        contexts.append(
            routes.advance(stage, places, codes, np.array(schema.observations(stage), np.int64))[0]
        )
        places = routes.next_places[stage][contexts[-1], rows.codes[decision]]
    return contexts


def judge(new: Trial, best: Trial | None) -> tuple[bool, Assessment | None]:
    """Whether `new` takes over, by its value and then by its likelihood, and what it is worth."""
    if not new.contexts:
        return best is None or new.log_likelihood >= best.log_likelihood, None
    rival = best or new
    cells = [
        group_rows(pair, len(pair[0])) for pair in zip(new.contexts, rival.contexts, strict=True)
    ]
    value, influence, coverage = _held_out_value(new, new, cells)
    assessment = _assess(new.rows, value, influence, coverage)
    if best is None:
        return True, assessment
    best_value, best_influence, _ = _held_out_value(best, new, cells)
    gain = _standardised(value, best_value, dot(new.rows.counts, (influence - best_influence) ** 2))
    is_tied = _WORSE_VALUE < gain < _BETTER_VALUE
    return is_as_likely(new.fit, best.fit, new.rows.counts) if is_tied else gain > 0, assessment


def _assess(rows: Table, value: float, influence: Floats, coverage: float) -> Assessment:
    earned = rows.utilities.sum(axis=0)
    logged = dot(rows.counts, earned) / len(rows)
    own = (earned - logged) / len(rows)
    stderr, logged_stderr, gain_stderr = (
        dot(rows.counts, each**2) ** 0.5 for each in (influence, own, influence - own)
    )
    found = Assessment.normal(
        value, stderr, logged, logged_stderr, gain_stderr, len(rows), coverage
    )
    schema = rows.schema
    sequences = math.prod(schema.sizes[list(schema.decisions)].tolist())
    if schema.problem and len(rows) < _ROWS_PER_SEQUENCE * sequences:
        return found.withheld("The held-out episodes are too few to show each sequence of actions.")
    return found


def gaussian_fit(errors: Floats, utility: Floats, counts: Ints) -> Floats:
    """Each error's log-likelihood, up to a constant."""
    # The floor keeps a nearly exact fit from outweighing everything else.
    floor = 0.01 * np.var(utility) + 1e-12 * np.mean(utility**2) + 1e-300
    variance = np.average(errors**2, weights=counts) + floor
    return -(errors**2 / variance + np.log(variance)) / 2


def is_as_likely(new: Floats, best: Floats, counts: Ints) -> bool:
    """Whether the new network's fit to the held-out rows is not clearly the worse."""
    new_mean, best_mean = (dot(counts, each) / counts.sum() for each in (new, best))
    variance = dot(counts, (new - best - (new_mean - best_mean)) ** 2) / counts.sum() ** 2
    return _standardised(new_mean, best_mean, variance) > _WORSE_LIKELIHOOD


def _standardised(first: float, second: float, variance: float) -> float:
    rounding = 1e-9 * max(abs(first), abs(second)) + 1e-300
    return float((first - second) / (np.sqrt(variance) + rounding))


def _held_out_value(
    trial: Trial, filler: Trial, cells: list[tuple[Ints, Ints]]
) -> tuple[float, Floats, float]:
    """Fitted-Q evaluation on the held-out rows: the value, each row's influence, the coverage.

    Cells tell apart whatever either of two networks does, so that a coarse one is not flattered
    by its own blind spots. Where no row makes a choice, `filler`'s estimate stands in.
    """
    rows, schema, routes = trial.rows, trial.network.schema, trial.network.routes
    to_come = np.zeros(len(rows.counts))
    stages = []
    for stage in reversed(range(len(cells))):
        cell, example = cells[stage]
        members = best_group(routes.scores(stage), routes.groups[stage])[
            trial.contexts[stage][example]
        ]
        policy = (members / members.sum(axis=1, keepdims=True)).ravel()
        expected = filler.network.routes.values[stage][filler.contexts[stage][example]].ravel()
        move = cell * members.shape[1] + rows.codes[schema.decisions[stage]]
        target = to_come + rows.utilities[schema.utilities_at(stage + 1)].sum(axis=0)
        seen = np.bincount(move, rows.counts, len(policy))
        worth = np.where(
            seen > 0,
            np.bincount(move, rows.counts * target, len(policy)) / np.maximum(seen, 1),
            expected,
        )
        # A lone row cannot show its own noise, so it is set against the filler's estimate.
        n = seen[move]
        residual = np.where(
            n > 1,
            (target - worth[move]) * np.sqrt(n / np.maximum(n - 1, 1)),
            target - expected[move],
        )
        stages.append((cell, policy[move] / n, residual))
        to_come = (policy * worth).reshape(members.shape).sum(axis=1)[cell]

    weight = np.full(len(to_come), 1 / len(rows))
    value = dot(rows.counts, weight * to_come)
    influence = weight * (to_come - value)
    for cell, share, residual in reversed(stages):
        weight = np.bincount(cell, rows.counts * weight)[cell] * share
        influence += weight * residual
    return value, influence, min(1.0, dot(rows.counts, weight))
