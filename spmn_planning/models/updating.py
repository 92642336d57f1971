"""Updating a model of either kind."""

import os
from typing import Any

from spmn_planning.circuit.network import Network
from spmn_planning.data.readers import read_parts
from spmn_planning.learning.online.updating import update_network


def update(model: Any, data: Any, forgetting: float = 0.0, **reading: Any) -> Any:
    """A new model that has also learned from the data, in one pass.

    The structure stays. Updating twice gives the same model as updating once with both parts.

    Args:
        model: A network, or a recurrent one.
        data: A table or trajectories, or the path of a file, which is streamed.
        forgetting: The share of its confidence that the model loses with each row or episode.
        reading: `header`, `sheet` and `encoding`, as for `read_data`.
    """
    is_network = isinstance(model, Network)
    parts = [data]
    if isinstance(data, str | os.PathLike):
        # The rows of a table of steps may be in any order, so it cannot be taken in parts.
        parts = read_parts(data, whole_tables=not is_network, **reading)  # type: ignore[assignment]
    if is_network:
        return update_network(model, parts, forgetting)
    for part in parts:
        model = model.updated(part, forgetting)
    return model
