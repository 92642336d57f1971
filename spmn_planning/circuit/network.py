"""A learned network, and the questions that it answers."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.circuit import passes, storage, validity
from spmn_planning.circuit.arrays import MAX, NONE, Circuit
from spmn_planning.circuit.routing import Routes
from spmn_planning.data.schema import MISSING, Label, Schema

if TYPE_CHECKING:
    import pandas as pd

    from spmn_planning.data.encoding import Data

Evidence = Mapping[str, Any]
"""Values of observations and decisions, by name."""


@dataclass(frozen=True)
class Decision:
    """The next decision, and the case for each choice."""

    decision: str
    choice: Label
    values: dict[Label, float | None]
    """The expected total utility of each choice. None if it was never tried in this situation."""

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.Series(self.values, name="expected_utility").rename_axis(self.decision).to_frame()


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A sum-product-max network or, without decisions, a sum-product network."""

    circuit: Circuit
    schema: Schema

    def __repr__(self) -> str:
        return f"Network({self.nodes:,} nodes, {len(self.schema.decisions)} decisions)"

    @property
    def nodes(self) -> int:
        return len(self.circuit.kind)

    @property
    def edges(self) -> int:
        """A group of choices counts as one edge."""
        owners, child = self.circuit.owners(), self.circuit.child
        chosen = self.circuit.kind[owners] == MAX
        branches = np.unique(owners[chosen] * self.nodes + child[chosen])
        return int(np.count_nonzero(child[~chosen] != NONE)) + len(branches)

    @functools.cached_property
    def routes(self) -> Routes:
        return Routes(self.circuit, self.schema)

    def meu(self, given: Evidence | None = None) -> float:
        """The expected total utility of acting as well as possible, given the evidence."""
        return float(self._evaluate(self.schema.encode_evidence(given or {})[None])[0, 1])

    def decide(self, given: Evidence | None = None, seed: int | None = 0) -> Decision:
        """The first decision that the evidence leaves open. Missing observations are summed out.

        The seed picks among the choices of the best group.
        """
        codes, variables = self.schema.encode_evidence(given or {}), self.schema.variables
        undecided = [index for index in self.schema.decisions if codes[index] == MISSING]
        if not undecided:
            raise InputError(
                "Every decision is given already."
                if self.schema.decisions
                else "The model has no decisions."
            )
        index, variable = undecided[0], variables[undecided[0]]
        if later := np.flatnonzero(codes[index:] != MISSING).tolist():
            raise InputError(
                f"{variables[index + later[0]].name} comes after the decision {variable.name}, "
                f"so give {variable.name} too."
            )
        rows = np.tile(codes, (len(variable.labels), 1))
        rows[:, index] = np.arange(len(rows))
        _, values, support = self._evaluate(rows, counted=index).T
        scores = np.where(support > 0, values, -np.inf)
        choice = np.random.default_rng(seed).choice(np.flatnonzero(scores == scores.max()))
        known = [float(score) if score > -np.inf else None for score in scores]
        return Decision(
            variable.name, variable.labels[choice], dict(zip(variable.labels, known, strict=True))
        )

    def log_likelihood(self, data: "Data") -> Floats:
        """For each row, the log-probability of its observations given its decisions, in nats."""
        from spmn_planning.data.encoding import encode_rows
        from spmn_planning.data.table import Table, group_rows

        if isinstance(data, Table):
            return self._evaluate(data.codes.T)[:, 0]
        columns, _ = encode_rows(data, self.schema)
        group, example = group_rows(columns, len(columns[0]))
        return self._evaluate(np.transpose([column[example] for column in columns]))[group, 0]

    def violations(self) -> list[str]:
        """What keeps the network from being a valid SPMN. Empty for any that a learner returns."""
        return validity.violations(self.circuit, self.schema)

    def is_valid(self) -> bool:
        """Whether it is sum-complete, decomposable, max-complete, max-unique and in order."""
        return not self.violations()

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically."""
        storage.write_model(path, self.circuit, self.schema)

    def _evaluate(self, rows: Ints, counted: int = NONE) -> Floats:
        rows = np.ascontiguousarray(rows, np.int16)
        observed = rows != MISSING
        observed[:, self.schema.decisions] = False
        settled = np.where(
            observed.any(axis=1), rows.shape[1] - 1 - observed[:, ::-1].argmax(axis=1), NONE
        )
        return passes.evaluate(self.circuit, rows, settled, counted)


def load(path: PathLike) -> Network:
    """Read a model file."""
    return Network(*storage.read_model(path))
