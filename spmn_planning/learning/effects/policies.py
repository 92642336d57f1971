"""One decision's policy: plain rules where they do as well, and otherwise the score's advice."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.learning.effects.cases import Cases
from spmn_planning.learning.effects.exclusions import Exclusion, find_exclusions, without_excluded
from spmn_planning.learning.effects.fitting import Effects
from spmn_planning.learning.effects.plain import Rules, best_rules

_MOST_PLAIN_RULES = 8
_TOLERATED_SHARE = 0.015
"""Of the score's gain over the best constant, what fewer rules may give up."""
_TOLERATED_ERRORS = 0.02
"""And besides, in standard errors of the log's mean. No log could show so small a loss."""


class StagePolicy(NamedTuple):
    exclusions: list[Exclusion]
    rules: Rules | None
    """None if it follows the score."""
    choices: Ints
    """In each row."""
    crossed: Ints
    """For the same kind of policy as it is learned without a fold. See `Cases.compared`."""
    advised: Ints
    """The score's own advice in each row, as it is learned without that row."""


def choose_policy(
    cases: Cases, decision: int, effects: Effects, utility: Floats, max_rules: int | None
) -> StagePolicy:
    """A `max_rules` of 0 allows no rules, and None as many as are plain."""
    codes = cases.table.codes
    exclusions = find_exclusions(cases, decision, effects.inputs)
    allowed = [without_excluded(each.is_supported, exclusions, codes) for each in effects.forecasts]
    worth = [*map(_penalised, (each.values for each in effects.forecasts), allowed)]
    advice = [each.argmax(axis=1) for each in worth]
    advised = cases.crossed(advice)
    count = _rule_count(effects, worth[-1], utility, max_rules) if max_rules != 0 else 0
    if not count:
        return StagePolicy(exclusions, None, advice[-1], cases.compared(advice), advised)
    choices = []
    is_excluded = ~without_excluded(np.ones_like(allowed[0]), exclusions, codes)
    for own, best in zip(worth, advice, strict=True):
        rules = best_rules(effects.asked, effects.inputs, own, count)[-1].rules
        chosen = rules.choose(codes)
        choices.append(np.where(is_excluded[np.arange(len(cases)), chosen], best, chosen))
    return StagePolicy(exclusions, rules, choices[-1], cases.compared(choices), advised)


def _rule_count(effects: Effects, worth: Floats, utility: Floats, most: int | None) -> int:
    """The fewest that do as well as the score or, under a limit, as well as any within it."""
    found = best_rules(effects.asked, effects.inputs, worth, most or _MOST_PLAIN_RULES)
    best = found[-1].value if most else 0.0
    noise = ((utility - utility.mean()) / effects.link.scale).std() * effects.link.scale
    tolerance = (
        _TOLERATED_SHARE * (best - found[0].value) + _TOLERATED_ERRORS * noise / len(utility) ** 0.5
    )
    return next((count for count, each in enumerate(found, 1) if each.value >= best - tolerance), 0)


def _penalised(values: Floats, allowed: Bools) -> Floats:
    """A choice that is not allowed counts as worse than any."""
    return np.where(allowed, values, values.min() - (np.ptp(values) or 1))
