"""A network's choice for each of many cases, and what every choice is worth there."""

from typing import Any, NamedTuple

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.circuit import deciding
from spmn_planning.circuit.arrays import SUM
from spmn_planning.data.table import group_rows
from spmn_planning.data.variable import MISSING


class Choices(NamedTuple):
    choice: Ints
    values: Floats
    """[rows, choices], as `decide` gives them. NaN where a choice was never tried."""


def best_choices(network: Any, codes: Ints, stage: int) -> Choices:
    """`codes` is [variables, rows], with scores filled in. Those before the decision count."""
    schema, circuit, routes = network.schema, network.circuit, network.routes
    decision = schema.decisions[stage]
    known = codes[:decision]
    places = np.zeros(codes.shape[1], np.int32)
    for earlier in range(stage + 1):
        columns = np.array(schema.observations(earlier), np.int64)
        own = np.ascontiguousarray(codes[columns], np.int32)
        contexts = routes.advance(earlier, places, own, np.arange(len(columns)))[0]
        if earlier < stage:
            places = routes.next_places[earlier][contexts, codes[schema.decisions[earlier]]]
    values = routes.values[stage][contexts]
    is_tried = routes.tried[stage][contexts]

    # The quick way knows nothing of earlier utilities, and cannot sum anything out.
    asked = np.unique(circuit.variable[circuit.kind == SUM])
    is_slow = (known[asked[(asked >= 0) & (asked < decision)]] == MISSING).any(axis=0) | (stage > 0)
    if is_slow.any():
        group, example = group_rows(known[:, is_slow], int(is_slow.sum()))
        choices = values.shape[1]
        rows = np.full((len(example), choices, len(schema.variables)), MISSING, np.int16)
        rows[..., :decision] = known[:, is_slow][:, example].T[:, None]
        rows[..., decision] = np.arange(choices)
        exact = deciding.evaluate(circuit, schema, rows.reshape(-1, rows.shape[-1]))[:, 1]
        exact = exact.reshape(-1, choices)[group]
        values[is_slow] = np.where(np.isfinite(exact), exact, values[is_slow])
    return Choices(
        np.where(is_tried, values, -np.inf).argmax(axis=1), np.where(is_tried, values, np.nan)
    )
