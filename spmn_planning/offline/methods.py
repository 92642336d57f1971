"""The learner for each name that `--method` takes."""

from typing import Any

from spmn_common.errors import InputError, unknown_name
from spmn_planning.learning.learners import Learner
from spmn_planning.learning.methods import METHODS
from spmn_planning.offline.network_learners import AnytimeSPMN

RECURRENT = "recurrent"


def make_learner(method: str, **settings: Any) -> Learner:
    """The learner for a method's name. Settings that are None are left at their defaults."""
    if method not in (names := [*METHODS, RECURRENT]):
        raise unknown_name("method", method, names)
    learner: Learner = AnytimeSPMN(method=method)
    if method == RECURRENT:
        # The planners are slow to import, and a table needs none.
        from spmn_planning.offline.recurrent_learner import RecurrentSPMN

        learner = RecurrentSPMN()
    given = {name: value for name, value in settings.items() if value is not None}
    if unfit := given.keys() - learner.get_params().keys():
        raise InputError(f"The method '{method}' takes no {min(unfit).replace('_', ' ')}.")
    return learner.set_params(**given)
