"""Model files: a zip of NumPy arrays and a JSON header. Nothing in them is ever run."""

import itertools
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

import numpy as np

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import PathLike, atomic_write, check_format
from spmn_planning.circuit.arrays import Circuit
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.bundles import Bundle, node_count
from spmn_planning.data.schema import Schema

if TYPE_CHECKING:
    from spmn_planning.circuit.network import Network

FORMAT, VERSION = "spmn-model", 3
MAX_BYTES, MAX_HEADER_BYTES = 4 << 30, 256 << 20
_HEADER = "header.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
    AttributeError,
    MemoryError,
    SyntaxError,
    tokenize.TokenError,
    OSError,
    RuntimeError,
)

Arrays = dict[str, np.ndarray]


def write_network(path: PathLike, network: "Network") -> None:
    header = {
        "schema": network.schema.to_json(),
        "bundles": len(network.bundles),
        "assessment": network.assessment and asdict(network.assessment),
        "rows": network.rows,
    }
    arrays = {
        f"{index}/{name}": array
        for index, (circuit, weights, shares) in enumerate(network.bundles)
        for name, array in (circuit._asdict() | {"weight": weights, "share": shares}).items()
    }
    posterior = {} if network.strengths is None else {"strengths": network.strengths}
    write_archive(path, header, arrays | posterior)


def write_archive(
    path: PathLike, header: dict[str, Any], arrays: Arrays, compressed: bool = True
) -> None:
    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with (
        atomic_write(path) as stream,
        zipfile.ZipFile(stream, "w", method, compresslevel=1) as archive,
    ):
        with archive.open(_HEADER, "w") as member:
            member.write(json.dumps({"format": FORMAT, "version": VERSION} | header).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[Any, Arrays]]:
    """A model file's header and arrays, in today's version. Errors in the block count as damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise TooLargeError(f"{path} unpacks to more than {MAX_BYTES >> 30} GB.")
            has_header = _HEADER in archive.namelist()
            if has_header and archive.getinfo(_HEADER).file_size > MAX_HEADER_BYTES:
                raise TooLargeError(f"{path} has a header of over {MAX_HEADER_BYTES >> 20} MB.")
            header: Any = has_header and json.loads(archive.read(_HEADER))
            check_format(path, header, FORMAT, VERSION)
            arrays = {
                name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        yield _from_version_1(header, arrays) if header["version"] == 1 else (header, arrays)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"There is no model file {path}.") from None
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a model file: {error}") from None


def network_parts(header: Any, arrays: Arrays) -> tuple[Any, ...]:
    """The fields of `Network`."""
    bundles = tuple(_bundle(arrays, index) for index in range(header["bundles"]))
    assessment = Assessment(**header["assessment"]) if header["assessment"] else None
    if not 0 <= header["rows"] < 2**63 or (
        assessment and not np.isfinite(astuple(assessment)).all()
    ):
        raise ValueError("its figures are not numbers")
    if (strengths := arrays.get("strengths")) is not None:
        check_strengths(strengths, node_count(bundles))
    return bundles, Schema.from_json(header["schema"]), assessment, int(header["rows"]), strengths


def check_strengths(strengths: np.ndarray, nodes: int) -> None:
    is_sound = strengths.dtype == float and strengths.shape == (nodes,)
    if not (is_sound and np.isfinite(strengths).all() and strengths.min() > 0):
        raise ValueError("its posterior does not fit its nodes")


def require_valid(path: PathLike, violations: list[str]) -> None:
    if violations:
        raise InputError(f"{path} holds a network that is {violations[0]}.")


def _bundle(arrays: Arrays, index: int) -> Bundle:
    circuit = Circuit(*(arrays[f"{index}/{name}"] for name in Circuit._fields))
    return Bundle.in_shape_of(circuit, circuit.weight, arrays[f"{index}/share"])


def _from_version_1(header: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    """One circuit, without standard errors. The middle of a range stands in for its mean."""
    for variable in header["schema"]["variables"]:
        cuts = variable["cuts"]
        ends = [*cuts[:1], *cuts, *cuts[-1:]]
        variable["means"] = [(low + high) / 2 for low, high in itertools.pairwise(ends)]
    weight = arrays["weight"]
    arrays |= {
        "weight": weight[:, None],
        "error": np.full(len(weight), np.nan),
        "share": np.ones(1),
    }
    numbered = {f"0/{name}": array for name, array in arrays.items()}
    return header | {"bundles": 1, "assessment": None, "rows": 0}, numbered
