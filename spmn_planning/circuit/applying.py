"""A policy applied to every row of a table."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError
from spmn_planning.circuit.choosing import Choices, best_choices
from spmn_planning.data.encoding import encode_rows
from spmn_planning.data.frames import Data, as_frame, column_names, positions_of, with_index
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Variable


def apply_policy(network: Any, data: Data, budget: Mapping[Any, float]) -> pd.DataFrame:
    schema: Schema = network.schema
    if not schema.decisions:
        raise InputError("The model has no decisions, so it gives no policy.")
    frame = as_frame(data).copy(deep=False)
    positions = dict(
        zip(
            schema.plain.names,
            positions_of(with_index(frame, schema.names), schema.plain, True),
            strict=True,
        )
    )
    codes = np.array(
        encode_rows(
            frame, schema, partial=True, derives=True, ignored=_complete(frame, schema, positions)
        )
    )
    is_open = codes[list(schema.decisions)] == MISSING
    stages = np.where(is_open.any(axis=0), is_open.argmax(axis=0), MISSING)
    unspent = dict(budget)
    shares: dict[Any, float] = {}
    for stage in np.unique(stages[stages != MISSING]).tolist():
        _require_columns(schema, positions, stage)
        decision = schema.variables[schema.decisions[stage]]
        rows = np.flatnonzero(stages == stage)
        own = codes if len(rows) == len(frame) else codes[:, rows]
        found = best_choices(network, own, stage)
        for label, share in budget.items():
            if (choice := decision.encode(label)) != MISSING:
                unspent.pop(label, None)
                found = _within_budget(
                    found,
                    choice,
                    share,
                    schema.forecast(own, stage).values if schema.scores else None,
                )
        for label, count in zip(
            decision.labels, np.bincount(found.choice, None, len(decision.labels)), strict=True
        ):
            shares[label] = shares.get(label, 0.0) + count.item() / len(frame)
        _write(frame, positions[decision.name], decision, rows, found)
    for label in unspent:
        decision.interpret(label)
    frame.attrs["shares"] = shares
    return frame


def _complete(frame: pd.DataFrame, schema: Schema, positions: dict[str, int | None]) -> list[int]:
    """The decisions to set aside. In a log that has made them all, those are all."""
    places = [positions[schema.names[each]] for each in schema.decisions]
    if any(each is None or each >= frame.shape[1] for each in places):
        return []
    cells = frame.iloc[:, places]
    return (
        [] if (cells.isna() | (cells.astype(object) == "")).any(axis=None) else [*schema.decisions]
    )


def _require_columns(schema: Schema, positions: dict[str, int | None], stage: int) -> None:
    """A column that the policy reads may have empty cells, but a slip in its name must not pass."""
    earlier = schema.names[: schema.decisions[stage]]
    if absent := [name for name in earlier if positions.get(name, 0) is None and name[0] != "("]:
        raise InputError(
            f"The table has no column '{absent[0]}'. Add it, empty if it is not known."
        )


def _within_budget(found: Choices, choice: int, share: float, exact: Floats | None) -> Choices:
    """Rows that gain alike are told apart by the score's own values."""
    if not 0 <= share <= 1:
        raise InputError(f"A budget is a share from 0 to 1, not {share}.")
    others = np.nan_to_num(found.values, nan=-np.inf)
    others[:, choice] = -np.inf
    second = others.argmax(axis=1)
    wanting = np.flatnonzero(found.choice == choice)
    keys = [others[wanting, second[wanting]] - found.values[wanting, choice]]
    if exact is not None:
        keys.insert(0, exact[wanting, second[wanting]] - exact[wanting, choice])
    refused = wanting[np.lexsort(keys)[math.floor(share * len(others) + 1e-9) :]]
    if (others[refused].max(axis=1) == -np.inf).any():
        raise InputError(
            "The budget is too small for the cases in which the log made no other choice."
        )
    chosen = found.choice.copy()
    chosen[refused] = second[refused]
    return found._replace(choice=chosen)


def _write(
    frame: pd.DataFrame, position: int | None, decision: Variable, rows: Ints, found: Choices
) -> None:
    """No cell of the user's is lost: a column that the advice would replace moves aside."""
    advice = pd.Series(decision.labels, dtype=object).infer_objects().take(found.choice)
    values = found.values
    if len(rows) < len(frame):
        advice = advice.astype(object).set_axis(rows).reindex(range(len(frame)))
        values = np.full((len(frame), values.shape[1]), np.nan)
        values[rows] = found.values
    advice = advice.set_axis(frame.index)
    if position is None or position >= frame.shape[1]:
        frame[decision.name] = advice
    else:
        before = frame.iloc[:, position]
        if len(rows) < len(frame):
            advice = advice.where(advice.notna(), before.astype(object))
        elif (before.notna() & (before.astype(object) != "")).any():
            frame[_unused(f"{decision.name} (logged)", frame)] = before
        frame.isetitem(position, advice)
    for label, own in zip(decision.labels, values.T, strict=True):
        frame[_unused(f"EU({decision.name}={label})", frame)] = own


def _unused(name: str, frame: pd.DataFrame) -> str:
    while name in column_names(frame):
        name += "'"
    return name
