"""What a file holds, judged by its content and never by its name."""

import json
import zipfile
from contextlib import suppress
from enum import Enum
from pathlib import Path

EXPORT_MARK = "// Written by spmn export, which may replace it. Delete this line to keep edits."
"""The first line of exported RDDL."""
PAGE_MARK = "<!doctype html><!-- Written by spmn show, which may replace it. -->"

_HEAD_BYTES = 2048
"""Every mark below lies within this much of a file's start."""
_MAX_HEADER_BYTES = 256 << 20
_MATPLOTLIB_MARKS = {
    b"\x89PNG": b"Software\0Matplotlib",
    b"<?xml": b"<dc:title>Matplotlib",
    b"%PDF": b"\n%\xac\xdc \xab\xba\n",
}
"""By the start of each format. They tell a drawing from a photograph, a logo or a paper."""


class Kind(Enum):
    MODEL = "a model"
    POLICY = "a planned policy"
    LANGUAGE_MODEL = "a language model"
    TRAJECTORIES = "trajectories"
    DRAWING = "a drawing"
    ANIMATION = "an animation"
    EXPORTED_RDDL = "exported RDDL"
    PAGE = "a page on a policy"
    UNMARKED = "something else"
    """Such as a table, whose content cannot show whether it is ours or the user's."""


def kind_of(path: Path) -> Kind:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"PK"):
        return _kind_of_archive(path)
    if head.startswith(b"PAR1"):
        return _kind_of_parquet(path)
    if head.startswith((b"GIF87a", b"GIF89a")):
        return Kind.ANIMATION
    if head.startswith(EXPORT_MARK.encode()):
        return Kind.EXPORTED_RDDL
    if head.startswith(PAGE_MARK.encode()):
        return Kind.PAGE
    if any(head.startswith(start) and mark in head for start, mark in _MATPLOTLIB_MARKS.items()):
        return Kind.DRAWING
    return Kind.UNMARKED


def _kind_of_archive(path: Path) -> Kind:
    # However an archive fails to be read, it is not known to be ours.
    with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open("header.json") as file:
        header = json.loads(file.read(_MAX_HEADER_BYTES))
        if header["format"] == "spmn-model":
            if "policy" in header:
                return Kind.POLICY
            return Kind.LANGUAGE_MODEL if "language" in header else Kind.MODEL
    return Kind.UNMARKED


def _kind_of_parquet(path: Path) -> Kind:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with suppress(pa.ArrowException, OSError, ValueError):
        if b"spmn" in (pq.read_schema(path).metadata or {}):
            return Kind.TRAJECTORIES
    return Kind.UNMARKED
