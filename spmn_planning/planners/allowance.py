"""How much a planner may spend: time, simulated steps and cores."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from spmn_common.kernels import working_clock

_FIRST_SAMPLES = 30_000
"""About a quarter of a second."""
_GROWTH = 1.5
_LEAST_ITERATIONS = 8
"""No iteration takes more than this share of the time, so that Ctrl-C loses little."""
_MOST_ITERATIONS = 1_000
_PLANNING_SHARE = 0.92
"""Of the time. The rest goes into racing the last plan, and valuing the winner."""


class Allowance:
    """It is used up when either the seconds or the samples are.

    A *sample* is one simulated step that a planner learns from. Only a limit on those gives the
    same plan on every machine.
    """

    def __init__(
        self, seconds: float = math.inf, samples: float = math.inf, workers: int = 1
    ) -> None:
        self.seconds = seconds
        self.samples = samples
        self.workers = workers
        self.spent = 0
        """Samples so far. A planner adds to this."""
        self._started = working_clock()

    @property
    def elapsed(self) -> float:
        return working_clock() - self._started

    @property
    def progress(self) -> float:
        """From 0 to 1, when a planner must hand in its last plan."""
        return min(1, max(self.spent / self.samples, self.elapsed / self.seconds / _PLANNING_SHARE))

    def iterations(self) -> Iterator[Iterator[float]]:
        """Ever longer stretches. Each yields the progress for as long as work in it may go on."""
        for index in range(_MOST_ITERATIONS):
            yield self._stretch(samples_of(index + 1))
            if self.progress >= 1:
                return

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time in this block does not count."""
        elapsed = self.elapsed
        try:
            yield
        finally:
            self._started = working_clock() - elapsed

    def _stretch(self, samples: float) -> Iterator[float]:
        end = self.elapsed + self.seconds / _LEAST_ITERATIONS
        yield self.progress
        while (progress := self.progress) < 1:
            # A last stretch that is too short to gain anything would only cost a race.
            if (self.spent >= samples or self.elapsed >= end) and progress < 0.95:
                return
            yield progress


def samples_of(iterations: int) -> float:
    """How many samples so many iterations learn from, if time does not cut them short."""
    return _FIRST_SAMPLES * (_GROWTH ** min(iterations, _MOST_ITERATIONS) - 1) / (_GROWTH - 1)
