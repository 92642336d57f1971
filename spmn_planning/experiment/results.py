"""What an experiment found."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from spmn_planning.experiment.config import Config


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

    @property
    def seconds(self) -> float:
        return sum(point.seconds for point in self.iterations)

    def regret(self, point: Point) -> float | None:
        """How far a policy's exact value is from optimal, as a share of (optimal - random)."""
        if point.exact is None or self.optimal is None or self.random is None:
            return None
        return max(0.0, self.optimal - point.exact) / max(self.optimal - self.random, 1e-12)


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
    """(value - random) / (optimal - random)"""
    seconds: float
    values: list[float]


@dataclass(frozen=True)
class CurveResult:
    optimal: float | None
    random: float | None
    points: list[CurvePoint]
    optimal_is_upper_bound: bool = False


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

    def to_json(self) -> dict[str, Any]:
        problems = {name: asdict(result) for name, result in self.problems.items()}
        return {
            "problems": problems,
            "datasets": {name: asdict(result) for name, result in self.datasets.items()},
            "curves": {name: asdict(result) for name, result in self.curves.items()},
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
        return pd.DataFrame(rows)

    def curve_summary(self) -> list[dict[str, str]]:
        """The closing table for curves: each method's score or value, with the most episodes."""
        rows = []
        for name, curve in self.curves.items():
            row = {"problem": name, "figure": "value" if curve.optimal is None else "score"}
            for each in sorted(curve.points, key=lambda point: point.episodes):
                row[each.method] = _number(each.value if each.score is None else each.score)
            rows.append(row)
        headings = dict.fromkeys(heading for row in rows for heading in row)
        return [{heading: row.get(heading, "-") for heading in headings} for row in rows]

    def dataset_summary(self) -> list[dict[str, str]]:
        """The closing table for data sets: one row per method, for the returned networks."""
        return [
            {
                "data set": name,
                "method": METHOD_NAMES[method],
                "log-likelihood": _number(profile.log_likelihood),
                "nodes": f"{profile.iterations[profile.best].nodes:,}",
                "iterations": str(len(profile.iterations)),
                "time per fold": f"{sum(each.seconds for each in profile.iterations):.2f} s",
            }
            for name, dataset in self.datasets.items()
            for method, profile in dataset.methods.items()
        ]

    def summary(self) -> list[dict[str, str]]:
        """The closing table, as text: one row per problem, for the returned network."""
        rows = []
        for name, result in self.problems.items():
            best = result.iterations[result.best]
            regret = result.regret(best)
            rows.append(
                {
                    "problem": name,
                    "reward (95%)": "-"
                    if best.reward is None
                    else f"{_number(best.reward)} ± {_number(best.reward_margin)}",
                    "exact": _number(best.exact),
                    "MEU": _number(best.meu),
                    "optimal": "≤ " * result.optimal_is_upper_bound + _number(result.optimal),
                    "random": _number(result.random),
                    "regret": "-" if regret is None else f"{regret:.2%}",
                    "nodes": f"{best.nodes:,}",
                    "time": f"{result.seconds:.1f} s",
                }
            )
        return rows


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"
