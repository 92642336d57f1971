from .conformance import check_conformance as check_conformance
from .gym.making import make_env as make_env
from .problems import Problem as Problem
from .problems import problem as problem
from .simulator import Simulator as Simulator
