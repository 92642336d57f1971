"""Model files: a zip of NumPy arrays and a JSON header. Nothing in them is ever run."""

import itertools
import json
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from spmn_common.arrays import Floats
from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import PathLike, atomic_write, check_format
from spmn_planning.circuit.arrays import Circuit
from spmn_planning.circuit.assessment import Assessment
from spmn_planning.circuit.bundles import Bundle, node_count
from spmn_planning.circuit.validity import violations
from spmn_planning.data.schema import Schema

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
    msgspec.MsgspecError,
)

Arrays = dict[str, np.ndarray]


class NetworkParts(NamedTuple):
    """The fields of `Network`."""

    bundles: tuple[Bundle, ...]
    schema: Schema
    assessment: Assessment | None
    rows: int
    strengths: Floats | None


@dataclass(frozen=True)
class _NetworkHeader:
    schema: Schema
    bundles: Annotated[int, msgspec.Meta(ge=1)]
    assessment: Assessment | None
    rows: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


def write_network(path: PathLike, parts: NetworkParts) -> None:
    header = _NetworkHeader(parts.schema, len(parts.bundles), parts.assessment, parts.rows)
    arrays = {
        f"{index}/{name}": array
        for index, (circuit, weights, shares) in enumerate(parts.bundles)
        for name, array in (circuit._asdict() | {"weight": weights, "share": shares}).items()
    }
    arrays |= {} if parts.strengths is None else {"strengths": parts.strengths}

    def read(header: Any, arrays: Arrays) -> None:
        found = network_parts(header, arrays)
        if broken := violations(found.bundles, found.schema):
            raise ValueError(f"it is {broken[0]}")

    write_archive(path, msgspec.to_builtins(header), arrays, read=read)


def write_archive(
    path: PathLike,
    header: dict[str, Any],
    arrays: Arrays,
    compressed: bool = True,
    read: Callable[[Any, Arrays], object] | None = None,
) -> None:
    """Write nothing unless it would open again. `read` is what would then take it from `opened`."""
    try:
        text = json.dumps({"format": FORMAT, "version": VERSION} | header, allow_nan=False)
        _check_sizes(
            "it", len(text), len(text) + sum(each.nbytes + 128 for each in arrays.values())
        )
        if read:
            read(json.loads(text), arrays)
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not written, since the model would not load: {error}"
        ) from None
    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with (
        atomic_write(path) as stream,
        zipfile.ZipFile(stream, "w", method, compresslevel=1) as archive,
    ):
        with archive.open(_HEADER, "w") as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[Any, Arrays]]:
    """A model file's header and arrays, in today's version. Errors in the block count as damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            _check_sizes(path, sizes.get(_HEADER, 0), sum(sizes.values()))
            header: Any = _HEADER in sizes and json.loads(archive.read(_HEADER))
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


def network_parts(header: Any, arrays: Arrays) -> NetworkParts:
    known = msgspec.convert(header, _NetworkHeader)
    bundles = tuple(_bundle(arrays, index) for index in range(known.bundles))
    if (strengths := arrays.get("strengths")) is not None:
        check_strengths(strengths, node_count(bundles))
    return NetworkParts(bundles, known.schema, known.assessment, known.rows, strengths)


def check_strengths(strengths: np.ndarray, nodes: int) -> None:
    is_sound = strengths.dtype == float and strengths.shape == (nodes,)
    if not (is_sound and np.isfinite(strengths).all() and strengths.min() > 0):
        raise ValueError("its posterior does not fit its nodes")


def require_valid(path: PathLike, violations: list[str]) -> None:
    if violations:
        raise InputError(f"{path} holds a network that is {violations[0]}.")


def _check_sizes(path: PathLike, header: int, whole: int) -> None:
    if whole > MAX_BYTES:
        raise TooLargeError(f"{path} unpacks to more than {MAX_BYTES >> 30} GB.")
    if header > MAX_HEADER_BYTES:
        raise TooLargeError(f"{path} has a header of over {MAX_HEADER_BYTES >> 20} MB.")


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
