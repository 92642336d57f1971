from spmn_rollouts.evaluation import Comparison as Comparison
from spmn_rollouts.evaluation import Evaluation as Evaluation
from spmn_rollouts.minari_sets import from_minari as from_minari
from spmn_rollouts.minari_sets import to_minari as to_minari
from spmn_rollouts.policies import Policy as Policy
from spmn_rollouts.policies import RandomPolicy as RandomPolicy
from spmn_rollouts.policies import Turn as Turn
