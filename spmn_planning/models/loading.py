"""Loading a model of either kind, or a planned policy."""

from typing import Any

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.storage import network_parts, opened, require_valid


def load(path: PathLike) -> Any:
    """Read a model file: a `Network`, a `RecurrentNetwork` or a `PlannedPolicy`."""
    with opened(path) as (header, arrays):
        if "language" in header:
            raise InputError(f"{path} holds a language model. Use spmn lm, or load_language_model.")
        if "recurrent" in header:
            # Planning needs libraries that take longer to import than a network takes to decide.
            from spmn_planning.recurrent.model import RecurrentNetwork

            return RecurrentNetwork.from_stored(header, arrays)
        if "policy" in header:
            from spmn_planning.models.planned import PlannedPolicy

            return PlannedPolicy.from_stored(header, arrays)
        model = Network(*network_parts(header, arrays))
        require_valid(path, model.violations())
    return model
