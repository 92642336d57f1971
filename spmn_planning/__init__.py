"""Learn decision policies from data with anytime sum-product-max networks."""

from typing import TYPE_CHECKING

from spmn_common.errors import InputError, TooLargeError
from spmn_common.lazy import lazy_exports

if TYPE_CHECKING:
    from spmn_envs.exact.solver import Solution as Solution
    from spmn_envs.exact.solver import solve as solve
    from spmn_envs.problems import Problem as Problem
    from spmn_envs.problems import problem as problem
    from spmn_planning.circuit.assessment import Assessment as Assessment
    from spmn_planning.circuit.deciding import Decision as Decision
    from spmn_planning.circuit.network import Completion as Completion
    from spmn_planning.circuit.network import Network as Network
    from spmn_planning.data.long_tables import from_table as from_table
    from spmn_planning.data.readers import read_data as read_data
    from spmn_planning.data.text_files import read_text as read_text
    from spmn_planning.data.unrolled import wide_frame as wide_frame
    from spmn_planning.experiment.running import run as run
    from spmn_planning.explaining.drawing import draw as draw
    from spmn_planning.explaining.rules import Rule as Rule
    from spmn_planning.explaining.rules import rules as rules
    from spmn_planning.language.learner import SPNLanguageModel as SPNLanguageModel
    from spmn_planning.language.model import LanguageModel as LanguageModel
    from spmn_planning.language.storage import load_language_model as load_language_model
    from spmn_planning.learning.anytime import Iteration as Iteration
    from spmn_planning.learning.learners import AnytimeSPMN as AnytimeSPMN
    from spmn_planning.learning.learners import AnytimeSPN as AnytimeSPN
    from spmn_planning.learning.learners import LearnSPMN as LearnSPMN
    from spmn_planning.learning.learners import LearnSPN as LearnSPN
    from spmn_planning.learning.online.updating import with_random_weights as with_random_weights
    from spmn_planning.learning.predictors import SPNClassifier as SPNClassifier
    from spmn_planning.learning.predictors import SPNImputer as SPNImputer
    from spmn_planning.planning.agent import Agent as Agent
    from spmn_planning.planning.animation import save_gif as save_gif
    from spmn_planning.planning.evaluating import compare as compare
    from spmn_planning.planning.evaluating import evaluate as evaluate
    from spmn_planning.planning.optimal_agent import OptimalAgent as OptimalAgent
    from spmn_planning.planning.policy import NetworkPolicy as NetworkPolicy
    from spmn_planning.planning.recurrent_policy import RecurrentPolicy as RecurrentPolicy
    from spmn_planning.recurrent.learner import RecurrentSPMN as RecurrentSPMN
    from spmn_planning.recurrent.loading import load as load
    from spmn_planning.recurrent.model import RecurrentNetwork as RecurrentNetwork
    from spmn_planning.recurrent.updating import update as update
    from spmn_rollouts.collection import collect as collect
    from spmn_rollouts.engines import open_engine as open_engine
    from spmn_rollouts.evaluation import Comparison as Comparison
    from spmn_rollouts.evaluation import Evaluation as Evaluation
    from spmn_rollouts.exact import exact_value as exact_value
    from spmn_rollouts.minari_sets import from_minari as from_minari
    from spmn_rollouts.minari_sets import to_minari as to_minari
    from spmn_rollouts.policies import OptimalPolicy as OptimalPolicy
    from spmn_rollouts.policies import Policy as Policy
    from spmn_rollouts.policies import RandomPolicy as RandomPolicy
    from spmn_rollouts.policies import Turn as Turn
    from spmn_rollouts.trajectories import Trajectories as Trajectories

_EXPORTS = {
    # Problems
    "spmn_envs.problems": ("Problem", "problem"),
    "spmn_envs.exact.solver": ("Solution", "solve"),
    # Data
    "spmn_rollouts.collection": ("collect",),
    "spmn_rollouts.trajectories": ("Trajectories",),
    ".data.readers": ("read_data",),
    ".data.text_files": ("read_text",),
    ".data.long_tables": ("from_table",),
    "spmn_rollouts.minari_sets": ("from_minari", "to_minari"),
    ".data.unrolled": ("wide_frame",),
    # Learning
    ".learning.learners": ("AnytimeSPMN", "AnytimeSPN", "LearnSPMN", "LearnSPN"),
    ".learning.predictors": ("SPNClassifier", "SPNImputer"),
    ".recurrent.learner": ("RecurrentSPMN",),
    ".recurrent.model": ("RecurrentNetwork",),
    ".learning.anytime": ("Iteration",),
    ".circuit.network": ("Completion", "Network"),
    ".recurrent.loading": ("load",),
    ".recurrent.updating": ("update",),
    ".learning.online.updating": ("with_random_weights",),
    # Language
    ".language.learner": ("SPNLanguageModel",),
    ".language.model": ("LanguageModel",),
    ".language.storage": ("load_language_model",),
    # Explaining
    ".circuit.deciding": ("Decision",),
    ".circuit.assessment": ("Assessment",),
    ".explaining.rules": ("Rule", "rules"),
    ".explaining.drawing": ("draw",),
    # Acting
    ".planning.agent": ("Agent",),
    ".planning.optimal_agent": ("OptimalAgent",),
    ".planning.recurrent_policy": ("RecurrentPolicy",),
    ".planning.policy": ("NetworkPolicy",),
    "spmn_rollouts.policies": ("OptimalPolicy", "Policy", "RandomPolicy", "Turn"),
    # Evaluating
    ".planning.evaluating": ("compare", "evaluate"),
    ".planning.animation": ("save_gif",),
    "spmn_rollouts.evaluation": ("Comparison", "Evaluation"),
    "spmn_rollouts.exact": ("exact_value",),
    "spmn_rollouts.engines": ("open_engine",),
    ".experiment.running": ("run",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = ["InputError", "TooLargeError"]
__all__.extend(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
