"""A network after further rows."""

import logging
from collections.abc import Iterable

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.arrays import BRANCH, LEAF, MAX, SUM, Circuit
from spmn_planning.circuit.bundles import lane_count, with_weights
from spmn_planning.circuit.network import Network
from spmn_planning.data.encoding import encode_table
from spmn_planning.data.frames import Data
from spmn_planning.learning.online.matching import absorb
from spmn_planning.learning.online.priors import rows_reaching, unshared

logger = logging.getLogger("spmn")

_ASSUMED_ROWS = 1_000
"""For a network whose file does not say how many rows it learned from."""


def memory_of(forgetting: float) -> float:
    if not 0 <= forgetting < 1:
        raise InputError(f"Forgetting must be at least 0 and below 1, not {forgetting}.")
    return 1.0 - forgetting


def update_network(model: Network, parts: Iterable[Data], forgetting: float) -> Network:
    memory, (circuit, strengths) = memory_of(forgetting), _posterior(model)
    choices = np.flatnonzero(circuit.kind[circuit.owners()] == MAX)
    before, seen = circuit.support[choices], 0
    for part in parts:
        if seen and not len(part):
            continue
        table = encode_table(part, model.schema, in_order=True)
        utilities, times = np.ascontiguousarray(table.utilities.T), 1 + np.arange(len(table.counts))
        learn_rows(circuit, strengths, table.rows, utilities, times, memory)
        seen += len(times)
    # An offset stands for shrinkage towards the old rows, and fades as they do.
    kept = (before + 1) / (circuit.support[choices] + 1) * memory**seen
    circuit.weight[choices] *= kept
    circuit.error[choices] = circuit.error[choices] * np.sqrt(kept) if memory == 1 else np.nan
    return _rebuilt(model, circuit, strengths, (model.rows or _ASSUMED_ROWS) + seen)


def learn_rows(
    circuit: Circuit, strengths: Floats, rows: Ints, utilities: Floats, times: Ints, memory: float
) -> None:
    if impossible := absorb(circuit, strengths, rows, utilities, times, memory):
        logger.warning(
            "The network rules out %d of the rows, so it learns nothing from them.", impossible
        )


def with_random_weights(model: Network, seed: int | None = 0) -> Network:
    """The same structure with a weak, random prior, to be learned again by `update`."""
    circuit, strengths = _posterior(model)
    owners = circuit.owners()
    is_chance = np.isin(circuit.kind[owners], (LEAF, SUM, BRANCH)) & (circuit.weight > 0)
    drawn = is_chance * np.random.default_rng(seed).uniform(0.5, 1.5, len(owners))
    totals = np.bincount(owners, drawn, len(strengths))
    circuit.weight[is_chance] = drawn[is_chance] / totals[owners[is_chance]]
    return _rebuilt(model, circuit, np.maximum(totals, 1), 0)


def _posterior(model: Network) -> tuple[Circuit, Floats]:
    """A copy of the network as one circuit, and each node's strength."""
    circuit = model.circuit
    if model.strengths is None and lane_count(model.bundles) == 1 and BRANCH not in circuit.kind:
        circuit = unshared(circuit)
    circuit = circuit.copy()
    if model.strengths is None:
        return circuit, rows_reaching(circuit, float(model.rows or _ASSUMED_ROWS))
    return circuit, model.strengths.copy()


def _rebuilt(model: Network, circuit: Circuit, strengths: Floats, rows: int) -> Network:
    return Network(with_weights(model.bundles, circuit), model.schema, None, rows, strengths)
