"""Refusing rows that a network has no place for."""

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats
from spmn_common.errors import InputError, listing
from spmn_planning.data.columns import Column
from spmn_planning.data.frames import positions_of
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING

_MOST_CODES = 8
"""So few numbers may well name sites or grades, where the nearest is no stand-in for a new one."""


def refuse_new_labels(frame: pd.DataFrame, schema: Schema) -> None:
    """Taken as missing, a new label's rows would be counted among those of the others."""
    positions = positions_of(frame, schema, partial=False)
    highest = _highest_counts(frame)
    kinds = frame.dtypes.tolist()
    for variable, position in zip(schema.variables, positions, strict=True):
        size = len(variable.labels)
        if position is None or (highest[position] < size and variable.labels == (*range(size),)):
            continue  # The cells are codes already, as in a binary matrix.
        kind = kinds[position]
        if isinstance(kind, pd.CategoricalDtype) and tuple(kind.categories) == variable.labels:
            continue  # So are those of episodes.
        if variable.cuts or (variable.is_quantity and size > _MOST_CODES):
            continue
        column = Column.of(variable.name, frame.iloc[:, position])
        if column.codes(variable)[1]:
            values = column.values[column.counts > 0].tolist()
            new = listing(f"'{each}'" for each in values if variable.encode(each) == MISSING)
            raise InputError(
                f"Column '{variable.name}' has a value that the model never saw: {new}. An update "
                "cannot add one, so learn again from all the rows, or leave those rows out."
            )


def _highest_counts(frame: pd.DataFrame) -> Floats:
    """For each column of whole numbers from 0 its highest, and for any other infinity."""
    is_whole = np.array([isinstance(each, np.dtype) and each.kind in "iu" for each in frame.dtypes])
    highest = np.full(len(is_whole), np.inf)
    if not is_whole.any():
        return highest
    whole = (frame if is_whole.all() else frame.iloc[:, is_whole]).to_numpy()
    highest[is_whole] = np.where(whole.min(axis=0) < 0, np.inf, whole.max(axis=0))
    return highest
