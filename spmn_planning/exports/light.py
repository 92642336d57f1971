"""Those that do not need Gymnasium, which is slow to import."""

from spmn_common.errors import InputError as InputError
from spmn_common.errors import TooLargeError as TooLargeError
from spmn_rollouts.engines import open_engine as open_engine
from spmn_rollouts.joining import concatenate as concatenate
from spmn_rollouts.trajectories import Trajectories as Trajectories
