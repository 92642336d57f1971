"""A network after further rows."""

import logging
from collections.abc import Iterable

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.arrays import BRANCH, LEAF, SUM, Circuit
from spmn_planning.circuit.bundles import lane_count, with_weights
from spmn_planning.circuit.network import Network
from spmn_planning.data.cut_off import continued
from spmn_planning.data.encoding import encode_table
from spmn_planning.data.frames import Data, as_frame, with_index
from spmn_planning.data.schema import Schema
from spmn_planning.data.table import Table
from spmn_planning.learning.online.counting import Choices, absorb
from spmn_planning.learning.online.novelty import refuse_new_labels
from spmn_planning.learning.online.priors import rows_reaching, unshared
from spmn_planning.learning.online.uncertainty import ChoiceNoise
from spmn_rollouts.trajectories import Trajectories

logger = logging.getLogger("spmn")

_ASSUMED_ROWS = 1_000
"""For a network whose file does not say how many rows it learned from."""


def memory_of(forgetting: float) -> float:
    if not 0 <= forgetting < 1:
        raise InputError(f"Forgetting must be at least 0 and below 1, not {forgetting}.")
    return 1.0 - forgetting


def update_network(model: Network, parts: Iterable[Data], forgetting: float) -> Network:
    memory = memory_of(forgetting)
    circuit, strengths = _posterior(model)
    noise = ChoiceNoise(circuit)
    before = circuit.support[noise.slots]
    seen = 0
    for part in parts:
        if seen and not len(part):
            continue
        table = _encoded(part, model.schema)
        utilities = np.ascontiguousarray(table.utilities.T)
        times = 1 + np.arange(len(table.counts))
        choices = Choices.blank(table.rows, model.schema.decisions)
        learn_rows(circuit, strengths, table.rows, utilities, times, memory, choices)
        noise.add(choices.slots, _gains(table))
        seen += len(times)
    # An offset stands for shrinkage towards the old rows, and fades as they do.
    circuit.weight[noise.slots] *= (before + 1) / (circuit.support[noise.slots] + 1) * memory**seen
    if memory == 1:
        noise.store_errors(circuit)
    else:
        circuit.error[noise.slots] = np.nan
    earlier = model.rows or (_ASSUMED_ROWS if model.strengths is None else 0)
    return _rebuilt(model, circuit, strengths, earlier + seen)


def _encoded(part: Data, schema: Schema) -> Table:
    if isinstance(part, Table):
        return part
    frame = as_frame(continued(part) if isinstance(part, Trajectories) else part)
    refuse_new_labels(with_index(frame, schema.names), schema.plain)
    return encode_table(frame, schema, in_order=True)


def _gains(table: Table) -> Floats:
    """[rows, decisions]: the utility gained between each decision and the next."""
    schema = table.schema
    gains = np.zeros((len(schema.decisions), len(table.counts)))
    for stage, own in enumerate(gains, 1):
        own += table.utilities[schema.utilities_at(stage)].sum(axis=0)
    return gains.T


def learn_rows(
    circuit: Circuit,
    strengths: Floats,
    rows: Ints,
    utilities: Floats,
    times: Ints,
    memory: float,
    choices: Choices | None = None,
) -> None:
    choices = choices or Choices.blank(rows)
    if impossible := absorb(circuit, strengths, rows, utilities, times, memory, choices):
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
