"""An assessment in sentences."""

from spmn_planning.circuit.assessment import Assessment

_OF_TABLES = (
    "The estimate assumes that whatever drove both the logged decisions and the utility stands "
    "before those decisions in the order, and that future cases are like the logged ones."
)
_OF_EPISODES = (
    "The estimate assumes that the episodes show whatever drove both the logged actions and their "
    "outcomes, and that the world stays as it was."
)


def assumptions(found: Assessment) -> str:
    return _OF_EPISODES if found.basis == "episodes" else _OF_TABLES


def findings(found: Assessment) -> list[str]:
    """The verdict first."""
    if found.value is None:
        return [f"This policy has no estimate. {found.reason}"]
    gain = found.value - found.logged
    lines = []
    if found.gain_low is not None and found.gain_high is not None:
        figures = _figures(gain, found.gain_low, found.gain_high)
        if found.gain_low > 0:
            lines.append(f"It gains {figures} a case over the logged decisions.")
        elif found.gain_high < 0:
            lines.append(f"It does worse than the logged decisions: {figures} a case.")
        else:
            lines.append(f"The log does not show a gain over its own decisions: {figures} a case.")
    if over := found.over_constant:
        constant = f"always choosing {found.constant}"
        if over.low > 0:
            lines.append(f"It beats {constant}, the best constant choice, by {_figures(*over)}.")
        elif over.high < 0:
            lines.append(f"It does worse than {constant}: {_figures(*over)}.")
        else:
            lines.append(f"As far as the log shows, {constant} does as well.")
    if found.given_up:
        lines.append(f"With no limit on its rules, it would earn {_figures(*found.given_up)} more.")
    if found.coverage < 0.995:
        allowance = (
            "the network's own estimate stands in"
            if found.basis == "held-out rows"
            else "the intervals allow for that"
        )
        share = f"{1 - found.coverage:.0%}"
        lines.append(f"In {share} of cases the log hardly ever made its choice, and {allowance}.")
    return lines


def _figures(mean: float, low: float, high: float) -> str:
    return "{} (95%: {} to {})".format(
        *(f"{float(f'{each:.3g}'):,g}" for each in (mean, low, high))
    )
