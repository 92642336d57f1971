"""A recurrent network as an RDDL file."""

from spmn_common.errors import InputError
from spmn_common.files import PathLike, write_bytes
from spmn_envs.export.document import Exported, to_rddl
from spmn_planning.recurrent.model import RecurrentNetwork


def export(model: RecurrentNetwork, path: PathLike) -> Exported:
    """Write `model.as_problem()` as one RDDL file, with its domain and its instance."""
    if not isinstance(model, RecurrentNetwork):
        raise InputError("Only a recurrent model has one step to write as RDDL. Learn one.")
    exported = to_rddl(model.as_problem())
    write_bytes(path, exported.text.encode())
    return exported
