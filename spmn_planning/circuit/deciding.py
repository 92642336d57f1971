"""The case for each choice at the next decision, and what an observation would add to it."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, listing
from spmn_planning.circuit import passes
from spmn_planning.circuit.arrays import MAX, NONE, SUM, Circuit
from spmn_planning.circuit.queries import Queries
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Label

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger("spmn")

_CHANCE_LEVEL = 1e-3


@dataclass(frozen=True)
class Decision:
    """The next decision, and the case for each choice."""

    decision: str
    choice: Label
    values: dict[Label, float | None]
    """The expected total utility of each choice. None if it was never tried in this situation."""
    stderr: dict[Label, float | None]
    """The standard error of each value."""
    rows: dict[Label, int]
    """How many rows made each choice in this situation."""

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"expected_utility": self.values, "stderr": self.stderr, "rows": self.rows}
        return pd.DataFrame(columns).rename_axis(self.decision)


def evaluate(circuit: Circuit, schema: Schema, rows: Ints) -> Floats:
    """Each row's log-likelihood and MEU."""
    rows = np.ascontiguousarray(rows)
    observed = rows != MISSING
    observed[:, schema.decisions] = False
    last_observed = rows.shape[1] - 1 - observed[:, ::-1].argmax(axis=1)
    return passes.evaluate(circuit, rows, np.where(observed.any(axis=1), last_observed, NONE))


class Situation:
    """The first decision that some evidence leaves open."""

    def __init__(self, circuit: Circuit, schema: Schema, queries: Queries, codes: Ints) -> None:
        self._index = index = _next_decision(schema, codes)
        if index in schema.optional and codes[index - 1] == MISSING:
            codes = codes.copy()
            codes[index - 1] = _is_never_reached(circuit, schema, codes, flag=index - 1)
        self._circuit = circuit
        self._schema = schema
        self._queries = queries
        self._codes = codes
        self._rows = np.tile(codes, (schema.sizes[index], 1))
        self._rows[:, index] = np.arange(len(self._rows))

        self._flows = queries.flows(codes)
        nodes = np.flatnonzero((circuit.kind == MAX) & (circuit.variable == index))
        nodes = nodes[self._flows[nodes] > 0]
        if not len(nodes):
            raise InputError("The network rules out this evidence.")
        slots = circuit.first[nodes, None] + np.arange(len(self._rows))
        # Several contexts count by their share of the situation, as in an effective sample size.
        rows = circuit.support[slots]
        shares = self._flows[nodes, None] * (rows > 0)
        spread = (shares**2 / np.maximum(rows, 1)).sum(axis=0)
        self._support = np.round(shares.sum(axis=0) ** 2 / np.maximum(spread, 1e-300)).astype(int)
        self._errors = np.linalg.norm(self._flows[nodes, None] * circuit.error[slots], axis=0)

    def decide(self, seed: int | None) -> Decision:
        variable, circuit = self._schema.variables[self._index], self._circuit
        asked = np.unique(circuit.variable[(circuit.kind == SUM) & (self._flows > 0)])
        if absent := self._absent(asked.tolist()):
            logger.warning("Not given, and so summed out: %s.", listing(absent))
        is_tried = self._support > 0
        values = evaluate(circuit, self._schema, self._rows)[:, 1]
        best = np.flatnonzero(is_tried & (values == values[is_tried].max()))

        def by_choice(numbers: Floats) -> dict[Label, float | None]:
            is_known = is_tried & np.isfinite(numbers)
            return {
                label: float(number) if known else None
                for label, number, known in zip(variable.labels, numbers, is_known, strict=True)
            }

        return Decision(
            variable.name,
            variable.labels[np.random.default_rng(seed).choice(best)],
            by_choice(values),
            by_choice(self._errors),
            dict(zip(variable.labels, self._support.tolist(), strict=True)),
        )

    def _absent(self, asked: list[int]) -> list[str]:
        """What the network asks about and is not given. For a score, its weightier inputs."""
        schema = self._schema
        unknown = [each for each in asked if 0 <= each < self._index and self._codes[each] < 0]
        names = [schema.names[each] for each in unknown if each not in schema.scored]
        if schema.scores:
            score = schema.scores[schema.decisions.index(self._index)]
            pairs = zip(score.inputs, score.weights, strict=True)
            names += [
                name
                for name, weight in pairs
                if weight > 0.01 and self._codes[schema.index(name)] < 0
            ]
        return [*dict.fromkeys(names)]

    def value_of_observing(self, variable: int) -> float:
        """What choosing anew for each of its values gains over making one choice for all."""
        name, decision = self._schema.names[variable], self._schema.names[self._index]
        if variable in self._schema.decisions:
            raise InputError(f"{name} is a decision, not an observation.")
        if self._codes[variable] != MISSING:
            return 0.0
        rows, support = self._rows[self._support > 0], self._support[self._support > 0]
        (chances,) = self._queries.posteriors(rows, [variable])
        pooled = np.average(chances, axis=0, weights=support)
        if _differ(chances, pooled, support):
            raise InputError(
                f"In the data, {name} depends on the choice of {decision}, so it cannot be "
                "observed before it."
            )
        possible = np.flatnonzero(pooled)
        cases = rows.repeat(len(possible), axis=0)
        cases[:, variable] = np.tile(possible, len(rows))
        self._schema.fill_scores(cases.T)
        cases[:, [each for each in self._schema.scored if each > self._index]] = MISSING
        values = evaluate(self._circuit, self._schema, cases)[:, 1].reshape(len(rows), -1)
        values *= pooled[possible]
        return max(0.0, float(values.max(axis=0).sum() - values.sum(axis=1).max()))


def _next_decision(schema: Schema, codes: Ints) -> int:
    undecided = [index for index in schema.decisions if codes[index] == MISSING]
    if not undecided:
        raise InputError(
            "Every decision is given already."
            if schema.decisions
            else "The model has no decisions."
        )
    index, names = undecided[0], schema.names
    if later := np.flatnonzero(codes[index:] != MISSING).tolist():
        raise InputError(
            f"{names[index + later[0]]} comes after the decision {names[index]}, "
            f"so give {names[index]} too."
        )
    return index


def _is_never_reached(circuit: Circuit, schema: Schema, codes: Ints, flag: int) -> bool:
    """Whether the data has such cases, and none of them went on to the decision after the flag."""
    is_unseen = (circuit.kind[circuit.owners()] == SUM) & (circuit.support == 0)
    as_seen = circuit._replace(weight=np.where(is_unseen, 0, circuit.weight))
    rows = np.tile(codes, (2, 1))
    rows[:, flag] = 0, 1
    goes_on, ends = evaluate(as_seen, schema, rows)[:, 0] > -np.inf
    return ends and not goes_on


def _differ(chances: Floats, pooled: Floats, rows: Ints) -> bool:
    """A chi-squared test of whether the choices lead to different distributions."""
    from scipy.special import chdtrc

    possible = pooled > 0
    statistic = (rows[:, None] * (chances - pooled)[:, possible] ** 2 / pooled[possible]).sum()
    freedom = (len(rows) - 1) * (possible.sum() - 1)
    return bool(freedom and chdtrc(freedom, statistic) < _CHANCE_LEVEL)
