"""What a log says that a policy is worth, beside what the logged decisions earned."""

import math
from dataclasses import astuple, dataclass, field
from typing import Literal, NamedTuple, Self

Label = bool | int | float | str
"""As for a variable, which is slow to import."""
NORMAL_975 = 1.959964
OVERLAP_EDGES = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)


class Difference(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Point(NamedTuple):
    share: float
    gain: float
    low: float
    high: float


@dataclass(frozen=True)
class Assessment:
    """Whatever the log cannot support is None, and `reason` then says why."""

    value: float | None
    stderr: float | None
    logged: float
    """The log's own mean utility."""
    logged_stderr: float
    gain_stderr: float | None
    """Of `value - logged`."""
    rows: int
    """Or episodes."""
    coverage: float
    """The share of cases in which the log made each of the policy's choices."""
    low: float | None = None
    high: float | None = None
    """A 95% interval for the policy's true value."""
    gain_low: float | None = None
    gain_high: float | None = None
    reason: str | None = None
    basis: Literal["all rows", "held-out rows", "episodes"] = "held-out rows"
    """Doubly robust scores of all rows, a fitted-Q estimate, or models of the episodes."""
    constant: Label | None = None
    """For a table with one decision, the best choice to make in every case."""
    over_constant: Difference | None = None
    given_up: Difference | None = None
    """What a policy with a limit on its rules would earn more without that."""
    usual: Label | None = None
    """The choice that the log made most."""
    gain_by_share: tuple[Point, ...] = field(default=(), repr=False)
    """Over always making that, if the share of cases that seem to gain most get another."""
    overlap: tuple[float, ...] = field(default=(), repr=False)
    """Shares of cases, by the log's chance of the advised choice, between `OVERLAP_EDGES`."""

    def __post_init__(self) -> None:
        if not all(math.isfinite(each) for each in astuple(self) if isinstance(each, float)):
            raise ValueError("its figures are not numbers")
        if self.gain_by_share and len(self.overlap) != len(OVERLAP_EDGES) - 1:
            raise ValueError("its overlap is incomplete")

    @classmethod
    def normal(
        cls,
        value: float,
        stderr: float,
        logged: float,
        logged_stderr: float,
        gain_stderr: float,
        rows: int,
        coverage: float,
    ) -> Self:
        low, high = (value + sign * NORMAL_975 * stderr for sign in (-1, 1))
        gain_low, gain_high = (value - logged + sign * NORMAL_975 * gain_stderr for sign in (-1, 1))
        return cls(
            value,
            stderr,
            logged,
            logged_stderr,
            gain_stderr,
            rows,
            coverage,
            low,
            high,
            gain_low,
            gain_high,
        )

    def withheld(self, reason: str) -> "Assessment":
        own = self.logged, self.logged_stderr, None, self.rows, self.coverage
        return Assessment(None, None, *own, reason=reason, basis=self.basis)
