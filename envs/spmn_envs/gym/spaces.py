"""A problem's Gymnasium spaces."""

import numpy as np
from gymnasium import spaces

from spmn_envs.problems import Problem


def observation_space(problem: Problem) -> spaces.MultiDiscrete | spaces.Box:
    """One integer per observed fluent. It is a Box only if some fluent is an unbounded integer."""
    fluents = problem.observation_fluents
    if all(fluent.labels for fluent in fluents):
        return spaces.MultiDiscrete([len(fluent.labels or ()) for fluent in fluents])
    limit = np.iinfo(np.int32)
    bounds = [(0, len(f.labels) - 1) if f.labels else (limit.min, limit.max) for f in fluents]
    low, high = np.array(bounds).T
    return spaces.Box(low, high, dtype=np.int64)
