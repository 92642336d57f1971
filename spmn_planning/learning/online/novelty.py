"""Refusing rows that a network has no place for."""

import pandas as pd

from spmn_common.errors import InputError, listing
from spmn_planning.data.columns import Column
from spmn_planning.data.frames import positions_of
from spmn_planning.data.schema import MISSING, Schema, Variable

_MOST_CODES = 8
"""So few numbers may well name sites or grades, where the nearest is no stand-in for a new one."""


def refuse_new_labels(frame: pd.DataFrame, schema: Schema) -> None:
    """Taken as missing, a new label's rows would be counted among those of the others."""
    positions = positions_of(frame, schema, partial=True)
    for variable, position in zip(schema.variables, positions, strict=True):
        is_measured = variable.cuts or (variable.is_quantity and len(variable.labels) > _MOST_CODES)
        if (
            position is None
            or is_measured
            or _are_codes(cells := frame.iloc[:, position], variable)
        ):
            continue
        column = Column.of(variable.name, cells)
        if column.codes(variable)[1]:
            values = column.values[column.counts > 0].tolist()
            new = listing(f"'{each}'" for each in values if variable.encode(each) == MISSING)
            raise InputError(
                f"Column '{variable.name}' has a value that the model never saw: {new}. An update "
                "cannot add one, so learn again from all the rows, or leave those rows out."
            )


def _are_codes(cells: pd.Series, variable: Variable) -> bool:
    """The quick answer for a binary matrix, or for episodes."""
    size = len(variable.labels)
    if cells.dtype.kind not in "biu" or variable.labels != tuple(range(size)):
        return False
    return bool(cells.between(0, size - 1).all())
