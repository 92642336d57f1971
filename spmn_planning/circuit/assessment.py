"""What a log says that a policy is worth, beside what the logged decisions earned."""

import math
from dataclasses import astuple, dataclass
from typing import Self

_NORMAL_975 = 1.959964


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
    is_simulated: bool = False
    """Whether it comes from models of the episodes, and not from held-out rows."""

    def __post_init__(self) -> None:
        if not all(math.isfinite(each) for each in astuple(self) if isinstance(each, float)):
            raise ValueError("its figures are not numbers")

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
        low, high = (value + sign * _NORMAL_975 * stderr for sign in (-1, 1))
        gain_low, gain_high = (
            value - logged + sign * _NORMAL_975 * gain_stderr for sign in (-1, 1)
        )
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
        return Assessment(None, None, *own, reason=reason, is_simulated=self.is_simulated)
