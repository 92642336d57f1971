"""Loading a model of either kind."""

from typing import TYPE_CHECKING, Any, TypeAlias

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.circuit.network import Network
from spmn_planning.circuit.storage import network_parts, opened, require_valid

if TYPE_CHECKING:
    from spmn_planning.recurrent.model import RecurrentNetwork

Model: TypeAlias = "Network | RecurrentNetwork"


def load(path: PathLike) -> Any:
    """Read a model file: a `Network`, or a `RecurrentNetwork`."""
    with opened(path) as (header, arrays):
        if "language" in header:
            raise InputError(f"{path} holds a language model. Use spmn lm, or load_language_model.")
        if "recurrent" in header:
            # Planning needs libraries that take longer to import than a network takes to decide.
            from spmn_planning.recurrent.storage import read_recurrent

            return read_recurrent(path, header["recurrent"], arrays)
        model = Network(*network_parts(header, arrays))
        require_valid(path, model.violations())
    return model
