"""A learned network, and the questions that it answers."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError, TooLargeError, require_at_least
from spmn_common.files import PathLike
from spmn_planning.circuit import deciding, storage, validity
from spmn_planning.circuit.arrays import Circuit
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.bundles import Bundle, flatten, lane_count, node_count
from spmn_planning.circuit.queries import Queries
from spmn_planning.circuit.routing import Routes
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING

if TYPE_CHECKING:
    import pandas as pd

    from spmn_planning.data.frames import Data

MAX_SAMPLED_CELLS = 500_000_000

Evidence = Mapping[str, Any]
"""Values of observations and decisions, by name."""
Cases: TypeAlias = "Evidence | Data | None"
"""One case, or a table with a row for each. Whatever it leaves out or empty is summed out."""


class Completion(NamedTuple):
    rows: "pd.DataFrame"
    is_exact: Bools
    """For each row, whether no other completion can be more probable."""


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A sum-product-max network or, without decisions, a sum-product network.

    In a query, a decision that is not given is made by the network's own policy.
    """

    bundles: tuple[Bundle, ...]
    schema: Schema
    judge: Callable[["Network"], Assessment] | Assessment | None = None
    """The assessment, or what makes it when it is first asked for."""
    rows: int = 0
    """How many it has learned from, or 0 if that is not known."""
    strengths: Floats | None = None
    """After an update: for each node of `circuit`, the rows' worth of belief behind its weights."""

    @classmethod
    def of(cls, circuit: Circuit, schema: Schema) -> "Network":
        return cls((Bundle.of(circuit),), schema)

    def __repr__(self) -> str:
        return f"Network({self.nodes:,} nodes, {len(self.schema.decisions)} decisions)"

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out what is only cached."""
        return Network, tuple(self._parts)

    @property
    def nodes(self) -> int:
        return node_count(self.bundles)

    @property
    def edges(self) -> int:
        lanes = lane_count(self.bundles)
        return sum(bundle.edges for bundle in self.bundles) + lanes * (lanes > 1)

    @property
    def decides(self) -> bool:
        return bool(self.schema.decisions)

    @property
    def preconditions(self) -> str | None:
        return self.schema.preconditions

    @functools.cached_property
    def assessment(self) -> Assessment | None:
        """What the data that it was learned from says of its policy. An update drops this."""
        return self.judge(self) if callable(self.judge) else self.judge

    @functools.cached_property
    def circuit(self) -> Circuit:
        return flatten(self.bundles)

    @functools.cached_property
    def routes(self) -> Routes:
        return Routes(self.circuit, self.schema)

    @functools.cached_property
    def queries(self) -> Queries:
        return Queries(self.bundles, self.schema)

    def meu(self, given: Evidence | None = None) -> float:
        """The expected total utility of acting as well as possible, given the evidence."""
        rows = self.schema.encode_evidence(given or {}, derives=bool(given))[None]
        if not self.schema.decisions:
            return 0.0
        return float(deciding.evaluate(self.circuit, self.schema, rows)[0, 1])

    def decide(self, given: Evidence | None = None, seed: int | None = 0) -> deciding.Decision:
        """The first decision that the evidence leaves open. Missing observations are summed out.

        The seed picks among the choices of the best group.
        """
        return self._situation(given).decide(seed)

    def apply(self, data: "Data", budget: Mapping[Any, float] | None = None) -> "pd.DataFrame":
        """The table with each row's next decision, and the expected utility of every choice.

        In a log that has made all its decisions, that is the first, and its column moves aside.

        Args:
            budget: The most that a choice may get, as a share of the rows. Those that gain most do.
        """
        from spmn_planning.circuit.applying import apply_policy

        return apply_policy(self, data, budget or {})

    def value_of_information(self, variable: str, given: Evidence | None = None) -> float:
        """The utility to be gained by observing a variable before the next decision."""
        return self._situation(given).value_of_observing(self.schema.index(variable))

    def log_likelihood(self, data: "Data") -> Floats:
        """For each row, the log-probability of its observations given its decisions, in nats."""
        from spmn_planning.data.encoding import distinct_rows

        rows, group = distinct_rows(data, self.schema)
        if self.schema.decisions:
            return deciding.evaluate(self.circuit, self.schema, rows)[group, 0]
        return self.queries.log_likelihood(rows)[group]

    def probability(self, event: Cases, given: Cases = None) -> Any:
        """The chance of the event given the evidence: a number, or for tables an array."""
        (asked, _), (known, _) = self._cases(event, strict=True), self._cases(given)
        if (asked[:, self.schema.decisions] != MISSING).any():
            raise InputError("A decision has no probability. Put it in `given`.")
        if 1 != len(asked) != len(known) != 1:
            raise InputError(f"There are {len(asked)} events and {len(known)} rows of evidence.")
        joint = self.queries.log_likelihood(np.where(known == MISSING, asked, known))
        agrees = ((asked == known) | (asked == MISSING) | (known == MISSING)).all(axis=1)
        chances = agrees * np.exp(joint - self.queries.log_likelihood(known))
        return float(chances[0]) if _is_single(event) and _is_single(given) else chances

    def distribution(self, variable: str, given: Cases = None) -> Any:
        """The chance of each of a variable's labels: a series, or for a table a frame."""
        import pandas as pd

        index, (rows, row_names) = self.schema.index(variable), self._cases(given)
        (chances,) = self.queries.posteriors(rows, [index])
        labels = pd.Index(self.schema.variables[index].labels, name=self.schema.names[index])
        frame = pd.DataFrame(chances, row_names, labels)
        return frame.iloc[0].rename("probability") if _is_single(given) else frame

    def expectation(self, variable: str, given: Cases = None) -> Any:
        """A numeric variable's mean given the evidence: a number, or for a table an array.

        The mean of a date or a time is text.
        """
        described = self.schema.variables[self.schema.index(variable)]
        if not described.is_ordered:
            raise InputError(f"{described.name} is not a number, so it has no expectation.")
        means = self.distribution(variable, given).to_numpy() @ np.array(described.values, float)
        shown = np.array([described.shown(each) for each in np.ravel(means).tolist()])
        return shown.item() if _is_single(given) else shown

    def sample(self, rows: int = 1, given: Cases = None, seed: int | None = None) -> "pd.DataFrame":
        """Draw this many rows that agree with the evidence, or with each row of a table."""
        from spmn_planning.data.decoding import decode

        require_at_least(1, rows=rows)
        known, _ = self._cases(given)
        if known.size * rows > MAX_SAMPLED_CELLS:
            raise TooLargeError(f"One sample may have at most {MAX_SAMPLED_CELLS:,} cells.")
        drawn = self.queries.sample(known, np.full(len(known), rows), np.random.default_rng(seed))
        return decode(drawn, self.schema, given, rows).reset_index(drop=True)

    def most_probable(self, given: Cases = None) -> Completion:
        """The likeliest values of all that is not given, taken together.

        It is exact where there are at most 1,024 completions, or the network has no sum node.
        """
        from spmn_planning.data.decoding import decode

        found, is_exact = self.queries.most_probable(self._cases(given)[0])
        return Completion(decode(found, self.schema, given), is_exact)

    def impute(self, data: "Data") -> "pd.DataFrame":
        """The table with each empty cell's likeliest label in it, or for a measurement its mean."""
        from spmn_planning.data.decoding import with_gaps_filled
        from spmn_planning.data.frames import as_frame

        data = as_frame(data)
        return with_gaps_filled(data, self.schema, self._cases(data)[0], self.queries.posteriors)

    def violations(self) -> list[str]:
        """What keeps the network from being a valid SPMN. Empty for any that a learner returns."""
        return validity.violations(self.bundles, self.schema)

    def is_valid(self) -> bool:
        """Whether it is sum-complete, decomposable, max-complete, max-unique and in order."""
        return not self.violations()

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically. One that would not load is refused."""
        storage.write_network(path, self._parts)

    @property
    def _parts(self) -> storage.NetworkParts:
        return storage.NetworkParts(*(getattr(self, name) for name in storage.NetworkParts._fields))

    def _situation(self, given: Evidence | None) -> deciding.Situation:
        codes = self.schema.encode_evidence(given or {}, derives=True)
        return deciding.Situation(self.bundles[0].circuit, self.schema, self.queries, codes)

    def _cases(self, cases: Any, strict: bool = False) -> tuple[Ints, Any]:
        """Rows of codes, and their names. If `strict`, a value never seen is refused."""
        if _is_single(cases):
            return self.schema.encode_evidence(cases or {}, strict)[None], None
        from spmn_planning.data.encoding import encode_rows
        from spmn_planning.data.frames import as_frame

        frame = as_frame(cases)
        columns = encode_rows(frame, self.schema, partial=True, strict=strict)
        return np.ascontiguousarray(np.transpose(columns), np.int16), frame.index


def _is_single(cases: Cases) -> bool:
    return cases is None or isinstance(cases, Mapping)
