"""scikit-learn estimators that answer from an SPN's conditionals."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from spmn_common.arrays import Floats
from spmn_common.errors import InputError, listing
from spmn_planning.circuit.network import Network
from spmn_planning.data.encoding import encode_rows, to_table
from spmn_planning.data.frames import as_frame, column_names, column_position, is_bare
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING
from spmn_planning.learning.learners import AnytimeSPN, TableEstimator


class _Predictor(TableEstimator):
    """After fitting, `model_` is the network. The arguments are those of `AnytimeSPN`."""

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        max_nodes: int | None = None,
        max_iterations: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.time_limit = time_limit
        self.max_nodes = max_nodes
        self.max_iterations = max_iterations
        self.random_state = random_state

    def _learn(self, frame: pd.DataFrame, targets: int = 0) -> Self:
        """The last columns may be targets, which are kept however seldom they repeat."""
        table = to_table(frame, keep_last=targets)
        self.model_: Network = AnytimeSPN(**self.get_params()).fit(table).model_
        return self


class SPNClassifier(ClassifierMixin, _Predictor):
    """Learns features and targets together, and predicts each target from the features.

    `y` is one column of classes, or several, such as a multi-label indicator matrix.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        features = as_frame(self._checked(X, reset=True))
        if y is None:
            raise ValueError("SPNClassifier requires y to be passed, but the target y is None.")
        y = check_array(y, dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(y)
        check_consistent_length(features, y)
        self._is_multi_label = type_of_target(y) == "multilabel-indicator"
        self._is_flat = y.ndim == 1
        found = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        self._classes = [classes for classes, _ in found]
        self.classes_ = self._classes[0] if len(found) == 1 else self._classes
        if self._is_multi_label:
            self.classes_ = np.arange(len(found))
        # As text, a class is not mistaken for a quantity.
        targets = {
            f"(target {index})": pd.Categorical.from_codes(codes, _class_names(len(classes)))
            for index, (classes, codes) in enumerate(found)
        }
        return self._learn(
            pd.concat([features, pd.DataFrame(targets, features.index)], axis=1), len(targets)
        )

    def predict_proba(self, X: Any) -> Any:
        """[rows, classes], or for multi-label [rows, labels]. Otherwise a list, one per target."""
        chances = self._chances(X)
        if self._is_multi_label:
            pairs = zip(chances, self._classes, strict=True)
            return np.transpose([each[:, classes == 1].sum(axis=1) for each, classes in pairs])
        return chances[0] if len(chances) == 1 else chances

    def predict(self, X: Any) -> np.ndarray:
        """Each target's likeliest class."""
        pairs = zip(self._chances(X), self._classes, strict=True)
        found = np.transpose([classes[each.argmax(axis=1)] for each, classes in pairs])
        return found[:, 0] if self._is_flat else found

    def _chances(self, X: Any) -> list[Floats]:
        check_is_fitted(self)
        variables = self.model_.schema.variables
        targets = range(len(variables) - len(self._classes), len(variables))
        features = encode_rows(self._checked(X, reset=False), Schema(variables[: targets.start]))
        rows = np.full((len(features[0]), len(variables)), MISSING, np.int16)
        rows[:, : targets.start] = np.transpose(features)
        return self.model_.queries.posteriors(rows, targets)


class SPNImputer(OneToOneFeatureMixin, TransformerMixin, _Predictor):
    """Fills each empty cell from the rest of its row, as `Network.impute` does."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._learn(as_frame(self._checked(X, reset=True)))

    def transform(self, X: Any) -> Any:
        """A pandas frame for any frame, and otherwise an array. Columns are in `fit`'s order."""
        check_is_fitted(self)
        frame = as_frame(self._checked(X, reset=False))
        fitted, names = [*getattr(self, "feature_names_in_", ())], column_names(frame)
        is_unnamed = names == [*map(str, range(len(fitted)))] and set(names) != set(fitted)
        if fitted and not is_unnamed:
            order = [column_position(frame, name) for name in fitted]
            if extra := [name for place, name in enumerate(names) if place not in order]:
                raise InputError(f"Feature names unseen at fit time: {listing(extra)}.")
            frame = frame.iloc[:, order]
        filled = self.model_.impute(frame)
        return filled.to_numpy() if is_bare(X) else filled


def _class_names(count: int) -> list[str]:
    """They sort in the order of their numbers."""
    return [f"class {index:0{len(str(count))}}" for index in range(count)]
