"""The default: one row's worth of the distribution above, or more for a variable of many values."""

import functools

from spmn_planning.learning.density.leaves import fitted

fit_leaves = functools.partial(fitted.fit_leaves, most_plain_values=8)
