"""Rows of codes back to the user's own names and labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.columns import Column
from spmn_planning.data.frames import Data, as_frame, positions_of
from spmn_planning.data.schema import MISSING, Schema

Posteriors = Callable[[Ints, Sequence[int]], list[Floats]]


def decode(rows: Ints, schema: Schema, given: Any, repeats: int = 1) -> pd.DataFrame:
    """Completions of the given cases, in which what was given keeps its own value.

    A measurement that was not given is the mean of its range.
    """
    if given is None or isinstance(given, Mapping):
        named = {schema.names[schema.index(name)]: value for name, value in (given or {}).items()}
        known = pd.DataFrame(named, index=[0], columns=schema.names)
    else:
        known = as_frame(given)
    source, columns = np.arange(len(known)).repeat(repeats), {}
    for variable, codes, position in zip(
        schema.variables, rows.T, positions_of(known, schema, partial=True), strict=True
    ):
        values = pd.Series(variable.values).to_numpy()[codes]
        if position is not None:
            column = Column.of(variable.name, known.iloc[:, position])
            own = column.cells(variable.is_quantity)[source]
            is_own = variable.is_quantity | (column.codes(variable)[0] == MISSING)
            if (kept := (is_own & ~column.is_empty())[source]).any():
                values = np.where(kept, own, values.astype(np.result_type(own, values)))
        columns[variable.name] = values
    return pd.DataFrame(columns, known.index[source])


def with_gaps_filled(
    data: Data, schema: Schema, rows: Ints, posteriors: Posteriors
) -> pd.DataFrame:
    """A copy of the table, in which only the empty cells of the schema's variables change."""
    frame = as_frame(data).copy()
    positions = positions_of(frame, schema, partial=True)
    gaps = {
        index: empty
        for index, position in enumerate(positions)
        if position is not None
        and (empty := Column.of(schema.names[index], frame.iloc[:, position]).is_empty()).any()
    }
    if not gaps:
        return frame
    gapped = np.any(list(gaps.values()), axis=0)
    found = posteriors(rows[gapped], list(gaps))
    for (index, empty), chances in zip(gaps.items(), found, strict=True):
        variable, chances = schema.variables[index], chances[empty[gapped]]
        values = np.array(variable.values, object)
        is_measured = variable.cuts or any(isinstance(each, float) for each in variable.labels)
        original = frame.iloc[:, positions[index]]
        cells = original.to_numpy(object, copy=True)
        if is_measured:
            # Text such as `38,5` would not read back beside the numbers that fill its gaps.
            cells = Column.of(variable.name, original).cells(as_numbers=True).astype(object)
        cells[empty] = chances @ values.astype(float) if is_measured else values[chances.argmax(1)]
        filled = pd.Series(cells, frame.index).infer_objects()
        frame.isetitem(positions[index], filled)
    return frame
