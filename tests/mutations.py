"""Random damage to files, both blind and aware of their structure."""

import io
import json
import re
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

NUMBERS = [-7, -1, 0, 1, 2, 3, 4, 5, 19, 120, 32_767, 2**31 - 1]
ODD_VALUES = [*NUMBERS, 10**30, 0.5, float("nan"), float("inf"), None, True, "", "x", [], [[0]], {}]


def pick(rng, items):
    return items[rng.integers(len(items))]


def of_bytes(rng, content):
    start = rng.integers(len(content))
    if rng.random() < 0.3:
        return content[:start]
    return content[:start] + rng.bytes(rng.integers(1, 4)) + content[start + pick(rng, [0, 1, 3]) :]


def of_text(rng, text, extra):
    """Drop, repeat or replace a few tokens."""
    tokens = re.findall(r"[\w-]+|\s+|.", text)
    for _ in range(rng.integers(1, 4)):
        place, new = rng.integers(len(tokens)), pick(rng, pick(rng, [tokens, extra]))
        tokens[place : place + pick(rng, [0, 1, 1, 1, 4])] = [new] * pick(rng, [0, 1, 1, 1, 3]) or [
            ""
        ]
    return "".join(tokens)


def of_json(rng, value):
    """Replace, drop or repeat one part."""
    if not value or not isinstance(value, list | dict) or rng.random() < 0.08:
        return pick(rng, ODD_VALUES)
    changed = value.copy()
    key = pick(rng, list(value) if isinstance(value, dict) else range(len(value)))
    if (chance := rng.random()) < 0.08:
        del changed[key]
    elif chance < 0.16 and isinstance(value, list):
        changed.append(value[key])
    else:
        changed[key] = of_json(rng, value[key])
    return changed


def of_array(rng, array):
    if (chance := rng.random()) < 0.15 or not array.size:
        return pick(rng, [array[:-1], array[:0], array[None], array.ravel(), array[::-1], array.T])
    if chance < 0.25:
        return array.astype(pick(rng, ["u1", "i2", "i8", ">i4", "f4", "f8", "?", "U2"]))
    array = array.copy()
    odd = [np.nan, np.inf, 1e300, 0.5] if array.dtype.kind == "f" else []
    new = pick(rng, [*NUMBERS, *odd, *rng.choice(array.ravel(), 6)])
    array.flat[rng.integers(array.size)] = np.array(new).astype(array.dtype)
    return array


def of_model(rng, content):
    if (chance := rng.random()) < 0.1:
        return of_bytes(rng, content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if chance < 0.55:
        members["header.json"] = json.dumps(of_json(rng, json.loads(members["header.json"])))
    else:
        name = pick(rng, list(members)[1:])
        np.save(stream := io.BytesIO(), of_array(rng, np.load(io.BytesIO(members[name]))))
        members[name] = stream.getvalue() if chance < 0.95 else of_bytes(rng, members[name][:150])
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return stream.getvalue()


def of_trajectories(rng, content):
    if (chance := rng.random()) < 0.2:
        return of_bytes(rng, content)
    table = pq.read_table(io.BytesIO(content))
    header, place = json.loads(table.schema.metadata[b"spmn"]), int(rng.integers(table.num_columns))
    if chance < 0.55:
        header = of_json(rng, header)
    elif chance < 0.65:
        table = pick(rng, [table.remove_column(place), table[1:], table[:-1], table[:0]])
    else:
        cells = table.column(place).to_pylist()
        cells[rng.integers(len(cells))] = odd = pick(rng, ODD_VALUES)
        try:
            column = pa.array(cells)
        except (pa.ArrowException, OverflowError):
            column = pa.array([str(odd)] * len(cells))
        table = table.set_column(place, table.column_names[place], column)
    pq.write_table(table.replace_schema_metadata({"spmn": json.dumps(header)}), out := io.BytesIO())
    return out.getvalue()
