"""The experiment on one data set: each method's profile, by cross-validation."""

import logging
from concurrent.futures import Future
from dataclasses import replace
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
from spmn_planning.experiment.config import Config, DatasetConfig
from spmn_planning.experiment.results import DatasetResult, Profile, Score
from spmn_rollouts.engines import Engine

logger = logging.getLogger("spmn")

_BASELINES = ("batch", "unbounded")


def load_dataset(dataset: DatasetConfig, folder: str | None) -> Table:
    """A file, or as in the paper, the folder's NAME.train.* and NAME.test.* together."""
    base = Path(folder or "")
    if (base / dataset.name).is_file():
        return to_table(read_data(base / dataset.name))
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
        frames.append(as_frame(read_data(files[0])))
    if set(frames[0].columns) != set(frames[1].columns):
        raise InputError(f"The training and test files of {dataset.name} have different columns.")
    return to_table(pd.concat(frames, ignore_index=True))


class DatasetStudy:
    """Hands every fold of every method to the engine."""

    def __init__(self, title: str, table: Table, config: Config, engine: Engine) -> None:
        self.title, self._table = title, table
        learning, shared = config.learning, engine.share(table)
        logger.info("%s: %s rows of %d variables", title, f"{len(table):,}", len(table.codes))
        settings = learning.learner_settings() | {"random_state": config.seed}
        methods = {name: settings | {"method": name} for name in ("anytime", "paper")}
        if learning.baseline:
            methods |= {name: {"method": name, "random_state": config.seed} for name in _BASELINES}
        self.model = engine.submit(_learn, shared, methods["anytime"])
        self._folds = {
            name: [
                engine.submit(_scores, shared, each, fold, learning.folds)
                for fold in range(learning.folds)
            ]
            for name, each in methods.items()
        }

    @property
    def tasks(self) -> list[Future[Any]]:
        return [self.model, *(fold for folds in self._folds.values() for fold in folds)]

    def result(self) -> DatasetResult:
        """Of the methods whose folds have all finished."""
        profiles = {
            name: _averaged([fold.result() for fold in folds])
            for name, folds in self._folds.items()
            if all(fold.done() and fold.exception() is None for fold in folds)
        }
        return DatasetResult(len(self._table), len(self._table.codes), profiles)


def _learn(table: Table, settings: dict[str, Any]) -> Network:
    from spmn_planning.learning.learners import AnytimeSPN

    return AnytimeSPN(**settings).fit(table).model_


def _scores(
    table: Table, settings: dict[str, Any], fold: int, folds: int
) -> tuple[list[Score], int]:
    """Each iteration's figures on one fold, which the learner never sees, and the returned one."""
    from spmn_planning.learning.learners import AnytimeSPN

    train, test = table.fold(fold, folds, settings["random_state"])
    learner, scores = AnytimeSPN(**settings), []
    for each in learner.iter_fit(train):
        likelihood = float(np.average(each.model.log_likelihood(test), weights=test.counts))
        scores.append(Score(likelihood, each.nodes, each.edges, each.seconds))
    return scores, learner.best_index_


def _averaged(folds: list[tuple[list[Score], int]]) -> Profile:
    """A fold that converged early keeps its last network, and spends no more time."""

    def mean(scores: list[Score]) -> Score:
        likelihood, nodes, edges, seconds = np.mean(
            [[*vars(each).values()] for each in scores], axis=0
        )
        return Score(float(likelihood), round(nodes), round(edges), float(seconds))

    def at(scores: list[Score], index: int) -> Score:
        return scores[index] if index < len(scores) else replace(scores[-1], seconds=0.0)

    longest = max(len(scores) for scores, _ in folds)
    return Profile(
        [mean([at(scores, index) for scores, _ in folds]) for index in range(longest)],
        max(best for _, best in folds),
        mean([scores[best] for scores, best in folds]).log_likelihood,
    )
