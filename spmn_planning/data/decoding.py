"""Rows of codes back to the user's own names and labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_planning.data.cells import WHOLE_FLOATS, spell
from spmn_planning.data.columns import Column
from spmn_planning.data.frames import as_frame, positions_of, with_index
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Variable

Posteriors = Callable[[Ints, Sequence[int]], list[Floats]]


def decode(rows: Ints, schema: Schema, given: Any, repeats: int = 1) -> pd.DataFrame:
    """Completions of the given cases, in which what was given keeps its own value.

    A measurement that was not given is the mean of its range.
    """
    rows = np.delete(rows, sorted(schema.derived), axis=1)
    schema = schema.plain
    if given is None or isinstance(given, Mapping):
        named = {schema.names[schema.index(name)]: value for name, value in (given or {}).items()}
        known = pd.DataFrame(named, index=[0], columns=schema.names)
    else:
        known = with_index(as_frame(given), schema.names)
    source = np.arange(len(known)).repeat(repeats)
    positions = positions_of(known, schema, partial=True)
    columns = {}
    for variable, codes, position in zip(schema.variables, rows.T, positions, strict=True):
        values = _exactly([variable.shown(each) for each in variable.values]).to_numpy()[codes]
        if position is not None:
            column = Column.of(variable.name, known.iloc[:, position])
            is_own = variable.is_quantity or column.codes(variable)[0] == MISSING
            if (kept := (is_own & ~column.is_empty())[source]).any():
                own = _quantities(column) if variable.is_quantity else column.cells(False)
                values = _exactly(np.where(kept, own[source], values.astype(object))).to_numpy()
        columns[variable.name] = values
    return pd.DataFrame(columns, known.index[source])


def with_gaps_filled(
    frame: pd.DataFrame, schema: Schema, rows: Ints, posteriors: Posteriors
) -> pd.DataFrame:
    """A copy of the table, in which only the empty cells of the schema's variables change."""
    frame = frame.copy()
    own = positions_of(with_index(frame, schema.names), schema.plain, partial=True)
    positions = [*map(dict(zip(schema.plain.names, own, strict=True)).get, schema.names)]
    columns = {
        index: Column.of(schema.names[index], frame.iloc[:, position])
        for index, position in enumerate(positions)
        if position is not None and position < frame.shape[1]
    }
    gaps = {index: column.is_empty() for index, column in columns.items() if column.empty_cells}
    if not gaps:
        return frame
    gapped = np.any(list(gaps.values()), axis=0)
    found = posteriors(rows[gapped], list(gaps))
    for (index, is_empty), chances in zip(gaps.items(), found, strict=True):
        variable, original = schema.variables[index], frame.iloc[:, positions[index]]
        # Text such as `38,5` would not read back beside the numbers that fill its gaps.
        cells = (
            _quantities(columns[index])
            if _is_measured(variable)
            else original.to_numpy(object, copy=True)
        )
        cells[is_empty] = _guesses(variable, chances[is_empty[gapped]])
        filled = _exactly(cells).set_axis(frame.index)
        if isinstance(original.array, pd.arrays.DatetimeArray) and variable.kind == "date":
            moments = pd.to_datetime(filled, format="ISO8601", utc=True).dt.as_unit(
                original.dt.unit
            )
            filled = original.mask(is_empty, moments.dt.tz_convert(original.dt.tz))
        frame.isetitem(positions[index], filled)
    return frame


def _is_measured(variable: Variable) -> bool:
    has_fractions = any(isinstance(each, float) for each in variable.labels)
    return variable.is_quantity and (bool(variable.cuts) or has_fractions)


def _guesses(variable: Variable, chances: Floats) -> list[Any]:
    """A measurement's mean, or else the likeliest value. A few dates have none in between."""
    are_few_dates = (
        variable.kind != "number" and variable.shown(variable.means[0]) in variable.labels
    )
    if _is_measured(variable) and not are_few_dates:
        guesses = chances @ variable.values
    else:
        guesses = np.array(variable.values, object)[chances.argmax(axis=1)]
    return [*map(variable.shown, guesses.tolist())]


def _quantities(column: Column) -> np.ndarray:
    """Each row's number, or its date or time as an answer would give it."""
    if column.kind == "number":
        return column.cells(as_numbers=True)
    texts = [
        None if np.isnan(each) else spell(each, column.kind) for each in column.numbers.tolist()
    ]
    return np.array([*texts, None], object)[column.rows]


def _exactly(cells: Any) -> pd.Series:
    """In the narrowest type that loses no digit."""
    cells = pd.Series(cells, dtype=object)
    inferred = cells.infer_objects()
    is_rounded = inferred.dtype.kind == "f" and (inferred.abs() >= WHOLE_FLOATS).any()
    return cells if is_rounded else inferred
