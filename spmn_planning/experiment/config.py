"""What an experiment is, as a TOML file."""

import os
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from spmn_common.errors import InputError, unknown_name
from spmn_common.files import PathLike, check_file_size
from spmn_rollouts.evaluation import DEFAULT_BATCHES, DEFAULT_RUNS, MAX_BATCHES, MAX_RUNS

MAX_BYTES = 1 << 20
_MAX_REPEATS = 1_000
"""Of folds, and of seeds."""

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package, and a checkout holds them beside it.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return given


class ProblemConfig(_Section):
    """The arguments of `problem`, and what the results need."""

    name: str
    instance: int | str | None = None
    horizon: PositiveInt | None = None
    noop: bool | None = None
    label: str | None = None
    """Its name in the results. By default, `name` with any instance and horizon."""
    ceiling: FiniteFloat | None = None
    """The best value that is known, which a planner's score is measured against."""

    @property
    def domain(self) -> str:
        return Path(self.name).stem

    @property
    def title(self) -> str:
        instance = "" if self.instance is None else f"-{Path(str(self.instance)).stem}"
        return self.label or self.domain + instance + (f"-h{self.horizon}" if self.horizon else "")


class DatasetConfig(_Section):
    name: str
    """A table's file, or the NAME of NAME.train.* and NAME.test.* in the data folder."""
    label: str | None = None
    encoding: str | None = None
    """That of its text files. By default, this is detected."""

    @property
    def title(self) -> str:
        return self.label or Path(self.name).name.split(".")[0]


class LearningConfig(_Section):
    method: Literal["anytime", "recurrent"] = "anytime"
    """For the problems."""
    folds: int = Field(default=3, ge=2, le=_MAX_REPEATS)
    baseline: bool = True
    time_limit: PositiveFloat | None = None
    max_nodes: PositiveInt | None = None
    max_iterations: PositiveInt | None = None
    schedule_steps: PositiveInt | None = None
    tolerance: PositiveFloat | None = None

    def learner_settings(self) -> dict[str, Any]:
        """The arguments of `AnytimeSPMN` that are set."""
        return self.model_dump(exclude={"method", "folds", "baseline"}, exclude_none=True)


class EvaluationConfig(_Section):
    batches: int = Field(default=DEFAULT_BATCHES, ge=1, le=MAX_BATCHES)
    runs: int = Field(default=DEFAULT_RUNS, ge=1, le=MAX_RUNS)
    exact: bool = True


class CurvesConfig(_Section):
    """In place of one profile per problem: the value by the number of episodes."""

    episodes: list[PositiveInt] = Field(default=[100, 1_000], min_length=1)
    seeds: int = Field(default=5, ge=1, le=_MAX_REPEATS)
    baselines: list[Literal["random", "noop", "tabular", "fitted-q"]] = [
        "random",
        "noop",
        "tabular",
        "fitted-q",
    ]


class PlanningConfig(_Section):
    """In place of learning: the planner on each problem's own rules."""

    time_limit: float = Field(default=60.0, gt=0, allow_inf_nan=False)
    max_iterations: PositiveInt | None = None


class Config(_Section):
    problems: list[ProblemConfig] = []
    datasets: list[DatasetConfig] = []
    data: str | None = None
    """The folder of the data sets."""
    episodes: PositiveInt = 500_000
    seed: NonNegativeInt = 0
    learning: LearningConfig = LearningConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    curves: CurvesConfig | None = None
    planning: PlanningConfig | None = None

    @field_validator("problems", "datasets", mode="before")
    @classmethod
    def _names_alone(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return [{"name": each} if isinstance(each, str) else each for each in given]

    @property
    def titles(self) -> list[str]:
        return [each.title for each in self.problems] + [each.title for each in self.datasets]

    @model_validator(mode="after")
    def _titles_differ(self) -> Self:
        if not (titles := self.titles):
            raise InputError("It lists neither problems nor datasets.")
        if self.curves and self.planning:
            raise InputError("It can have [curves] or [planning], but not both.")
        if repeated := [title for title, count in Counter(titles).items() if count > 1]:
            raise InputError(f"Two problems are called '{repeated[0]}'. Give one a label.")
        return self


def load_config(
    name: PathLike, seed: int | None = None, exact: bool = True, data: PathLike | None = None
) -> Config:
    """Read a TOML file or a shipped config. Files that it names are relative to it."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else shipped.get(str(name))
    if path is None:
        raise (
            InputError(f"There is no file {name}.")
            if Path(name).suffix
            else unknown_name("config", name, shipped)
        )
    check_file_size(path, MAX_BYTES)
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        config = Config.model_validate(settings if seed is None else settings | {"seed": seed})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = first.get("ctx", {}).get("error") or f"{first['msg']}."
        raise InputError(f"{path}{place and ', at '}{place}: {cause}") from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{path} is not valid TOML: {cause}.") from None

    def located(value: Any) -> Any:
        beside = path.parent / str(value)
        return (
            str(beside.resolve())
            if isinstance(value, str) and beside.suffix and os.path.isfile(beside)  # noqa: PTH113
            else value
        )

    problems = [
        each.model_copy(update={"name": located(each.name), "instance": located(each.instance)})
        for each in config.problems
    ]
    evaluation = config.evaluation.model_copy(update={"exact": exact and config.evaluation.exact})
    folder = data or (config.data and path.parent / config.data)
    datasets = [
        each if folder else each.model_copy(update={"name": located(each.name)})
        for each in config.datasets
    ]
    found = {"problems": problems, "datasets": datasets, "evaluation": evaluation}
    return config.model_copy(update=found | {"data": folder and str(Path(folder).resolve())})
