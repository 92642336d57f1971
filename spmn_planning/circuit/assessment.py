"""What a policy is worth on held-out rows, beside what the logged decisions earned."""

from dataclasses import dataclass

ASSUMPTIONS = (
    "The estimate assumes that whatever drove both the logged decisions and the utility stands "
    "before those decisions in the order, that future cases are like the logged ones, and that "
    "cells are empty at random."
)


@dataclass(frozen=True)
class Assessment:
    """The policy is the one learned without these rows. See ASSUMPTIONS."""

    value: float
    stderr: float
    logged: float
    """The rows' own mean utility."""
    logged_stderr: float
    gain_stderr: float
    """Of `value - logged`."""
    rows: int
    coverage: float
    """The share of cases in which held-out rows made each of the policy's choices. For the
    others, the network's own estimate stands in."""
