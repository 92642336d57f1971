"""A digest of all of our source that a kernel may have been compiled from."""

import ast
import functools
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_OURS = "spmn_"
_COMMENT = re.compile(rb"#.*")
_IMPORT = re.compile(rb"\n *(from (?:spmn_|\.)[\w.]* import (?:\([^)]*\)|.*)|import .*spmn_.*)")
"""Only these statements are parsed. Whole files would add a tenth of a second to every start."""


class _Source(NamedTuple):
    digest: bytes
    imported: frozenset[Path]


@functools.cache
def source_digest(module: str) -> str:
    """Of a module and all of ours that it imports, however indirectly or under whatever name."""
    waiting = {Path(str(sys.modules[module].__file__))}
    reached: set[Path] = set()
    while waiting:
        reached.add(file := waiting.pop())
        waiting |= _source(file).imported - reached
    # The paths are left out, so that copies of one release share their kernels.
    return hashlib.sha256(b"".join(sorted(_source(file).digest for file in reached))).hexdigest()


@functools.cache
def _source(file: Path) -> _Source:
    content = file.read_bytes()
    imported: set[Path] = set()
    for statement in _IMPORT.findall(b"\n" + _COMMENT.sub(b"", content)):
        with suppress(SyntaxError):  # A line of prose may start like an import.
            for node in ast.parse(statement).body:
                imported.update(_files_named(node, file))
    return _Source(hashlib.sha256(content).digest(), frozenset(imported))


def _files_named(node: ast.stmt, importer: Path) -> Iterator[Path]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield from _file_of(_place_of(alias.name))
    elif isinstance(node, ast.ImportFrom):
        name = node.module or ""
        place = (
            importer.parents[node.level - 1] / name.replace(".", "/")
            if node.level
            else _place_of(name)
        )
        yield from _file_of(place)
        if place and place.is_dir():
            for alias in node.names:
                yield from _file_of(place / alias.name)


@functools.cache
def _place_of(module: str) -> Path | None:
    """The path of one of our modules, less any suffix. Nothing is imported to find it."""
    top = module.partition(".")[0]
    spec = importlib.util.find_spec(top) if top.startswith(_OURS) else None
    if not (spec and spec.origin):
        return None
    origin = Path(spec.origin)
    return origin.parents[origin.stem == "__init__"] / module.replace(".", "/")


@functools.cache
def _file_of(place: Path | None) -> list[Path]:
    candidates = (place.with_suffix(".py"), place / "__init__.py") if place else ()
    return [each for each in candidates if each.is_file()]
