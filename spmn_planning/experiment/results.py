"""What an experiment found."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from spmn_planning.experiment.config import Config
from spmn_planning.planners.racing import PlanIteration


@dataclass(frozen=True)
class Point:
    """One network's figures. Those that an interrupted run did not reach are None."""

    nodes: int
    edges: int
    seconds: float
    meu: float | None
    held_out_value: float | None
    exact: float | None
    log_likelihood: float | None = None
    """Cross-validated."""
    reward: float | None = None
    reward_std: float | None = None
    """Over the batches."""
    reward_margin: float | None = None
    """Half the width of the reward's 95% confidence interval."""
    fallback_rate: float | None = None


@dataclass(frozen=True)
class ProblemResult:
    optimal: float | None
    random: float | None
    optimal_is_upper_bound: bool
    iterations: list[Point]
    best: int
    baseline: Point | None
    """Batch LearnSPMN."""
    planned: float | None = None
    """Where the optimum is not known, the planner's value. It is not proven optimal."""

    @property
    def seconds(self) -> float:
        return sum(point.seconds for point in self.iterations)

    def regret(self, point: Point) -> float | None:
        """How far a policy is from the yardstick, as a share of (yardstick - random)."""
        best = yardstick(self)
        value = point.reward if point.exact is None else point.exact
        if value is None or best is None or self.random is None:
            return None
        return max(0.0, best - value) / max(best - self.random, 1e-12)


@dataclass(frozen=True)
class Score:
    """One iteration on a data set, as a mean over the folds."""

    log_likelihood: float
    nodes: int
    edges: int
    seconds: float


@dataclass(frozen=True)
class Profile:
    iterations: list[Score]
    best: int
    """The latest iteration that some fold returned."""
    log_likelihood: float
    """Of the networks that the folds returned."""


@dataclass(frozen=True)
class DatasetResult:
    rows: int
    variables: int
    methods: dict[str, Profile]


@dataclass(frozen=True)
class CurvePoint:
    """One method with one number of episodes, as a mean over the seeds."""

    method: str
    episodes: int
    """0 for a method that learns nothing."""
    value: float
    margin: float | None
    """Half the width of the value's 95% confidence interval."""
    score: float | None
    """(value - random) / (yardstick - random)"""
    seconds: float
    values: list[float]


@dataclass(frozen=True)
class CurveResult:
    optimal: float | None
    random: float | None
    points: list[CurvePoint]
    optimal_is_upper_bound: bool = False
    planned: float | None = None


def yardstick(result: ProblemResult | CurveResult) -> float | None:
    return result.planned if result.optimal is None else result.optimal


@dataclass(frozen=True)
class PlanResult:
    domain: str
    value: float
    stderr: float
    is_optimal: bool
    floor: float
    """The better of the no-op and the random policy."""
    ceiling: float | None
    """The optimum if it is proven, and otherwise the config's."""
    iterations: list[PlanIteration]

    @property
    def span(self) -> float | None:
        is_known = self.ceiling is not None and self.ceiling > self.floor
        return self.ceiling - self.floor if is_known else None  # type: ignore[operator]

    @property
    def score(self) -> float | None:
        return 1.0 if self.is_optimal else self.span and (self.value - self.floor) / self.span


DomainResult = dict[str, PlanResult]
"""The problems of one domain, by title."""


METHOD_NAMES = {
    "anytime": "default (mixtures)",
    "paper": "AnytimeSPN as published",
    "batch": "LearnSPN",
    "unbounded": "Upper Limit",
}


@dataclass(frozen=True)
class Results:
    config: Config = field(repr=False)
    folder: Path
    problems: dict[str, ProblemResult] = field(repr=False)
    datasets: dict[str, DatasetResult] = field(repr=False)
    curves: dict[str, CurveResult] = field(repr=False)
    seconds: float
    interrupted: bool
    plans: dict[str, PlanResult] = field(default_factory=dict, repr=False)

    @property
    def domains(self) -> dict[str, DomainResult]:
        domains: dict[str, DomainResult] = {}
        for title, result in self.plans.items():
            domains.setdefault(result.domain, {})[title] = result
        return domains

    def to_json(self) -> dict[str, Any]:
        problems = {name: asdict(result) for name, result in self.problems.items()}
        return {
            "problems": problems,
            "datasets": {name: asdict(result) for name, result in self.datasets.items()},
            "curves": {name: asdict(result) for name, result in self.curves.items()},
            "plans": {
                name: asdict(result) | {"score": result.score}
                for name, result in self.plans.items()
            },
            "folder": str(self.folder),
            "seconds": self.seconds,
            "interrupted": self.interrupted,
        }

    def to_frame(self) -> pd.DataFrame:
        """The performance profile: one row per problem or data set, method and iteration."""
        rows = []
        for name, result in self.problems.items():
            points: list[tuple[str, int, Point]] = [
                (self.config.learning.method, index, point)
                for index, point in enumerate(result.iterations)
            ]
            points += [("batch", 0, result.baseline)] if result.baseline else []
            for method, index, point in points:
                row = {
                    "problem": name,
                    "method": method,
                    "iteration": index,
                    "best": point is result.iterations[result.best],
                }
                rows.append(
                    row | asdict(point) | {"optimal": result.optimal, "random": result.random}
                )
        for name, dataset in self.datasets.items():
            for method, profile in dataset.methods.items():
                for index, score in enumerate(profile.iterations):
                    row = {"problem": name, "method": method, "iteration": index}
                    rows.append(row | {"best": index == profile.best} | asdict(score))
        for name, curve in self.curves.items():
            for each in curve.points:
                figures = {key: value for key, value in asdict(each).items() if key != "values"}
                rows.append(
                    {"problem": name} | figures | {"optimal": curve.optimal, "random": curve.random}
                )
        for name, plan in self.plans.items():
            scale = {"floor": plan.floor, "ceiling": plan.ceiling}
            rows += [{"problem": name} | asdict(each) | scale for each in plan.iterations]
        return pd.DataFrame(rows)
