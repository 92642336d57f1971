"""The experiment on one data set: each method's profile, by cross-validation."""

import logging
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spmn_common.errors import InputError
from spmn_planning.circuit.network import Network
from spmn_planning.data.encoding import to_table
from spmn_planning.data.frames import as_frame
from spmn_planning.data.readers import read_data
from spmn_planning.data.table import Table
from spmn_planning.experiment.config import DatasetConfig
from spmn_planning.experiment.results import DatasetResult, Profile, Score
from spmn_planning.experiment.study import Study

logger = logging.getLogger("spmn")

_BASELINES = ("batch", "unbounded")


def load_dataset(dataset: DatasetConfig, folder: str | None) -> Table:
    """A file, or as in the paper, the folder's NAME.train.* and NAME.test.* together."""
    base = Path(folder or "")
    if (base / dataset.name).is_file():
        return to_table(read_data(base / dataset.name, encoding=dataset.encoding))
    if folder is None:
        raise InputError(f"There is no file {dataset.name}. Name the data's folder with --data.")
    if not base.is_dir():
        raise InputError(f"There is no folder {folder}.")
    frames = []
    for part in ("train", "test"):
        start = f"{dataset.name}.{part}."
        files = [each for each in base.iterdir() if each.name.lower().startswith(start.lower())]
        if len(files) != 1:
            raise InputError(f"{folder} must have one file called {start}*, and has {len(files)}.")
        frames.append(as_frame(read_data(files[0], encoding=dataset.encoding)))
    if set(frames[0].columns) != set(frames[1].columns):
        raise InputError(f"The training and test files of {dataset.name} have different columns.")
    return to_table(pd.concat(frames, ignore_index=True))


@dataclass
class DatasetStudy(Study):
    """Hands every fold of every method to the engine."""

    table: Table

    def start(self) -> None:
        table, shared, folds = self.table, self.engine.share(self.table), self.config.learning.folds
        logger.info("%s: %s rows of %d variables", self.title, f"{len(table):,}", len(table.codes))
        path = self.folder.model_path(self.title, "best")
        if not (self.piece("best") in self.progress and path.exists()):
            model = self.engine.submit(_learn, shared, self._methods()["anytime"])
            self.progress.expect(self.piece("best"), [model], lambda: model.result().save(path))
        for name, settings in self._methods().items():
            for fold in range(folds):
                task = _scores, shared, settings, fold, folds
                self.progress.submit(self.piece(name, fold), self.engine.submit, *task)

    def result(self) -> DatasetResult | None:
        """Of the methods whose folds have all finished."""
        profiles, folds = {}, range(self.config.learning.folds)
        for name in self._methods():
            found = [self.progress.get(self.piece(name, fold)) for fold in folds]
            if None not in found:
                profiles[name] = _averaged(
                    [([Score(*s) for s in own], best) for own, best in found]
                )
        return DatasetResult(len(self.table), len(self.table.codes), profiles) if profiles else None

    def _methods(self) -> dict[str, dict[str, Any]]:
        learning, seed = self.config.learning, {"random_state": self.config.seed}
        methods = {name: seed | learning.learner_settings() for name in ("anytime", "paper")}
        methods |= {name: seed for name in _BASELINES if learning.baseline}
        return {name: own | {"method": name} for name, own in methods.items()}


def _learn(table: Table, settings: dict[str, Any]) -> Network:
    from spmn_planning.learning.learners import AnytimeSPN

    return AnytimeSPN(**settings).fit(table).model_


def _scores(
    table: Table, settings: dict[str, Any], fold: int, folds: int
) -> tuple[list[tuple[float, ...]], int]:
    """Each iteration's figures on one fold, which the learner never sees, and the returned one."""
    from spmn_planning.learning.learners import AnytimeSPN

    train, test = table.fold(fold, folds, settings["random_state"])
    learner, scores = AnytimeSPN(**settings), list[tuple[float, ...]]()
    for each in learner.iter_fit(train):
        likelihood = float(np.average(each.model.log_likelihood(test), weights=test.counts))
        scores.append((likelihood, each.nodes, each.edges, each.seconds))
    return scores, learner.best_index_


def _averaged(folds: list[tuple[list[Score], int]]) -> Profile:
    """A fold that converged early keeps its last network, and spends no more time."""

    def mean(scores: list[Score]) -> Score:
        likelihood, nodes, edges, seconds = np.mean([*map(astuple, scores)], axis=0)
        return Score(float(likelihood), round(nodes), round(edges), float(seconds))

    def at(scores: list[Score], index: int) -> Score:
        return scores[index] if index < len(scores) else replace(scores[-1], seconds=0.0)

    longest = max(len(scores) for scores, _ in folds)
    return Profile(
        [mean([at(scores, index) for scores, _ in folds]) for index in range(longest)],
        max(best for _, best in folds),
        mean([scores[best] for scores, best in folds]).log_likelihood,
    )
