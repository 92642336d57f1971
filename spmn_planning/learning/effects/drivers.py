"""What a score rests on: how much each input accounts for, and that in words."""

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import listing
from spmn_planning.data.expansion import Expansion
from spmn_planning.data.scores import Forecast, Link
from spmn_planning.data.variable import Variable

_ROWS = 1_000
_LEAST_SHARE, _MOST_DRIVERS = 0.03, 8
_STEADY = 0.8
"""The correlation with its rank above which an input is said to pull one way."""


def weigh_inputs(
    variables: list[Variable],
    decision: Variable,
    codes: Ints,
    expansion: Expansion,
    contrasts: Floats,
    link: Link,
) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Each input's share of the variation in the values, and the drivers of the advice.

    An input accounts for whatever changes when it is shuffled among the rows.
    """
    codes = codes[:, :_ROWS]
    link = link._replace(centre=0.0, scale=1.0)
    values = Forecast.of(expansion(codes), contrasts, link).values
    of_values, of_advice, pulls = np.zeros(len(codes)), np.zeros(len(codes)), []
    for index in range(len(codes)):
        shuffled = codes.copy()
        shuffled[index] = np.roll(codes[index], 1)
        change = values - Forecast.of(expansion(shuffled), contrasts, link).values
        pulls.append(change - change.mean(axis=1, keepdims=True))
        of_values[index], of_advice[index] = np.mean(change**2), np.mean(pulls[-1] ** 2)
    of_advice /= of_advice.sum() or 1
    weights = of_values / (of_values.sum() or 1) + of_advice
    drivers = [
        f"{variables[index].name} ({of_advice[index]:.0%}): "
        + _pull(variables[index], decision, codes[index], pulls[index])
        for index in np.argsort(-of_advice, kind="stable")[:_MOST_DRIVERS]
        if of_advice[index] >= _LEAST_SHARE
    ]
    return tuple((weights / (weights.sum() or 1)).tolist()), tuple(drivers)


def _pull(variable: Variable, decision: Variable, codes: Ints, pulls: Floats) -> str:
    """`pulls` is [rows, choices]: how much better each does for the row having its own value."""
    is_known = codes >= 0
    present, group = np.unique(codes[is_known], return_inverse=True)
    rows = np.bincount(group)
    means = np.array([np.bincount(group, each[is_known]) / rows for each in pulls.T]).T
    if variable.is_quantity and len(present) > 1:
        ranks = rows.cumsum() - rows / 2 - rows.sum() / 2
        slopes = (rows * ranks) @ means
        choice = int(slopes.argmax())
        fit = slopes[choice] / np.sqrt((rows @ ranks**2) * (rows @ means[:, choice] ** 2) + 1e-300)
        if fit > _STEADY:
            opposite = decision.labels[slopes.argmin()]
            return f"higher favours {decision.labels[choice]}, and lower {opposite}"
        choice = int((rows @ means**2).argmax())
        best = variable.shown(variable.values[present[means[:, choice].argmax()]])
        near = best if isinstance(best, str) else f"{best:.3g}"
        return f"{decision.labels[choice]} does best near {near}"
    choice = int((rows @ means**2).argmax())
    order = np.argsort(-rows * means[:, choice], kind="stable")
    labels = [str(variable.labels[present[each]]) for each in order[:3] if means[each, choice] > 0]
    return f"{decision.labels[choice]} does best at {listing(labels) or 'none'}"
