"""Reading a run folder's JSON files."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from spmn_common.errors import InputError
from spmn_common.files import check_file_size, check_format

T = TypeVar("T")

_MAX_BYTES = 256 << 20


def read_document(path: Path, name: str, version: int, kind: type[T]) -> T:
    check_file_size(path, _MAX_BYTES)
    try:
        document = json.loads(
            path.read_bytes()
        )  # A figure may be -Infinity, which msgspec refuses.
        check_format(path, document, name, version)
        return msgspec.convert(document, kind)
    except InputError:
        raise
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise damaged(path) from None


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Choose another folder to run the experiment afresh.")
