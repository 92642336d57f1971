"""Model files: a zip of NumPy arrays and a JSON header. Nothing in them is ever run."""

import json
import zipfile
import zlib

import numpy as np

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import PathLike, atomic_write, check_format
from spmn_planning.circuit.arrays import Circuit
from spmn_planning.circuit.validity import violations
from spmn_planning.data.schema import Schema

FORMAT, VERSION = "spmn-model", 1
MAX_BYTES = 4 << 30
_HEADER = "header.json"


def write_model(path: PathLike, circuit: Circuit, schema: Schema) -> None:
    header = {"format": FORMAT, "version": VERSION, "schema": schema.to_json()}
    with (
        atomic_write(path) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_HEADER, "w") as member:
            member.write(json.dumps(header).encode())
        for name, array in circuit._asdict().items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model(path: PathLike) -> tuple[Circuit, Schema]:
    """Read a model file, and refuse it unless it holds a valid network."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise TooLargeError(f"{path} unpacks to more than {MAX_BYTES >> 30} GB.")
            header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
            check_format(path, header, FORMAT, VERSION)
            schema = Schema.from_json(header["schema"])  # type: ignore[index]
            arrays = [
                np.load(archive.open(f"{name}.npy"), allow_pickle=False) for name in Circuit._fields
            ]
        circuit = Circuit(*arrays)
        problems = violations(circuit, schema)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"There is no model file {path}.") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise InputError(f"{path} is damaged, or is not a model file: {error}") from None
    if problems:
        raise InputError(f"{path} holds a network that is {problems[0]}.")
    return circuit, schema
