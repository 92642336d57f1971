"""The call by which recurrent templates bin an observation."""

from spmn_common.arrays import Floats
from spmn_planning.data.binning import Binning
from spmn_planning.data.variable import Variable


def numeric_variable(name: str, seen: Floats, most_whole: int, ranges: int) -> Variable:
    return Binning(ranges, most_whole).fit_observed(name, None, seen)
