"""Undoing the shrinkage of cross-fitted forecasts, before they weigh an assessment.

Both models understate whatever drove the choice and the utility, and a doubly robust estimate is
off by the product of their errors. Each is therefore refitted on itself and on the other.
"""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.scores import Forecast, chances_from, sigmoid

_NEWTON_STEPS = 3
_DAMPING = 2.0
"""In rows. It keeps a fit finite where a column is constant, or separates the choices."""


def calibrated(forecast: Forecast, logged: Ints, utility: Floats) -> Forecast:
    values, chances = forecast
    odds = np.log(chances.clip(1e-9) / (1 - chances).clip(1e-9))
    level = _standard((values * chances).sum(axis=1))
    for choice, own in enumerate(odds.T):
        design = np.array([np.ones(len(own)), _standard(own), level])
        for _ in range(_NEWTON_STEPS):
            chance = sigmoid(own)
            own += _fitted(design, (logged == choice) - chance, chance * (1 - chance))
    chances = chances_from(odds)
    errors = utility - values[np.arange(len(logged)), logged]
    design = np.array([np.ones(len(level)), level, *map(_standard, chances.T[1:])])
    return Forecast(values + _fitted(design, errors, np.ones(len(level)))[:, None], chances)


def _fitted(design: Floats, slopes: Floats, curvatures: Floats) -> Floats:
    gram = (design * curvatures) @ design.T + _DAMPING * np.eye(len(design))
    return np.linalg.solve(gram, design @ slopes) @ design


def _standard(values: Floats) -> Floats:
    centred = (values - values.mean()) / (np.ptp(values) or 1)
    return centred / (centred.std() or 1)
