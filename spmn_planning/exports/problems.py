from spmn_envs.models import Step as Step
from spmn_envs.problems import Problem as Problem
from spmn_envs.problems import problem as problem
from spmn_envs.simulator import Simulator as Simulator
