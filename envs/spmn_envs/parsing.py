"""RDDL files to pyRDDLGym's lifted model, with errors that name the file and line."""

import functools
import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import check_file_size
from spmn_envs import upstream
from spmn_envs.blocks import Block, assemble
from spmn_envs.catalog import are_published_together
from spmn_envs.typechecking import check_domain, check_values

MAX_BYTES = 16 << 20
MAX_GROUNDINGS = 10_000_000

NESTED_TOO_DEEPLY = "an expression is nested too deeply. Up to 250 levels are safe."

_parser_in_use = threading.Lock()


class Location(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class RDDLText:
    """The text of a problem's files. It travels with the problem, so workers need no disk."""

    files: tuple[tuple[str, str], ...]
    """Each file's name and content. The last one holds the instance."""
    paired: bool = False
    """Whether the instance is known to be this domain's. Some of rddlrepository's name another."""

    @classmethod
    def read(cls, *paths: Path) -> "RDDLText":
        files = tuple((str(path), _content(path)) for path in dict.fromkeys(paths))
        return cls(files, are_published_together(paths))

    @property
    def names(self) -> str:
        return " with ".join(name for name, _ in self.files)

    @property
    def origin(self) -> str:
        """The name of the domain's file."""
        return self.files[0][0]

    def locate(self, line: int) -> Location:
        """Where a line of the joined text came from."""
        for name, content in self.files[:-1]:
            if line <= content.count("\n"):
                return Location(name, line)
            line -= content.count("\n")
        return Location(self.files[-1][0], line)


def _content(path: Path) -> str:
    check_file_size(path, MAX_BYTES)
    # RDDL is ASCII, like JSON's syntax, so the same test tells UTF-8 from UTF-16. An undecodable
    # byte is harmless in a comment, and a syntax error anywhere else.
    encoding = json.detect_encoding(path.read_bytes())
    return path.read_text(encoding, errors="replace") + "\n"


class _BadTokenError(Exception):
    def __init__(self, token: Any, text: str = "") -> None:
        self.line = token and token.lineno
        self.text = text or (token and token.value)


def _collect(production: Any) -> None:
    """The grammar's action for `list : list item | empty`."""
    production[0] = production[1] or []
    if len(production) > 2:
        production[0].append(production[2])


def _block(production: Any) -> None:
    """The action for `KIND NAME { ... sections }`."""
    sections = production[len(production) - 2]
    production[0] = Block(production[1], production[2], sections, "", production.lineno(1))


def _whole(production: Any) -> None:
    production[0] = production[1]


_ACTIONS = {
    "rddl": _whole,
    **dict.fromkeys(("rddl_block", "domain_list", "instance_list", "nonfluent_list"), _collect),
    **dict.fromkeys(("domain_block", "instance_block", "nonfluent_block", "policy_block"), _block),
}
"""In place of those actions of pyRDDLGym's grammar that overwrite what came before."""


@functools.cache
def _parser() -> Any:
    from ply import yacc

    class StrictParser(upstream.RDDLParser):
        def p_error(self, token: Any) -> NoReturn:
            raise _BadTokenError(token)

    # Use pyRDDLGym's parser tables if it has written them, but never write into site-packages.
    parser = yacc.yacc(
        module=StrictParser(),
        tabmodule="pyRDDLGym.core.parser.parsetab",
        write_tables=False,
        debug=False,
        errorlog=yacc.NullLogger(),
    )
    # Overriding the methods instead would reorder the grammar, which ply sorts by line number.
    for production in parser.productions:
        production.callable = _ACTIONS.get(production.name, production.callable)
    return parser


def _fresh_lexer() -> Any:
    class StrictLexer(upstream.RDDLlex):
        # Text pasted from a paper or a web page brings form feeds and no-break spaces, and files
        # that were joined keep their byte-order marks.
        t_ignore = " \t\f\xa0\ufeff"

        # pyRDDLGym skips a character that it does not know, which can change an expression.
        def t_error(self, token: Any) -> NoReturn:
            raise _BadTokenError(token, token.value[0])

    lexer = StrictLexer()
    lexer.build()
    return lexer


def parse(text: RDDLText) -> Any:
    """Parse the text into a `pyRDDLGym` `RDDLLiftedModel` that keeps the language's rules."""
    tree = assemble(_blocks(text), text.files[-1][0], text.paired)
    with naming_errors(text.names):
        _check_groundings(tree)
        model = upstream.RDDLLiftedModel(tree)
        check_values(model)
    with naming_errors(text.origin):
        check_domain(model)
    return model


@contextmanager
def naming_errors(place: str) -> Iterator[None]:
    """Turn what we or pyRDDLGym find wrong with a problem into an InputError that says where."""
    try:
        yield
    except RecursionError:
        raise TooLargeError(f"{place}: {NESTED_TOO_DEEPLY}") from None
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
    except (SyntaxError, ValueError, TypeError, ArithmeticError, NotImplementedError) as error:
        raise InputError(f"{place}: {' '.join(str(error).split())}") from None


def _blocks(text: RDDLText) -> list[Block]:
    joined = "".join(content for _, content in text.files)
    try:
        with _parser_in_use, naming_errors(text.names):
            blocks = _parser().parse(joined, lexer=_fresh_lexer())
    except _BadTokenError as error:
        if error.line is None:
            raise InputError(f"{text.names}: the text ends inside a block.") from None
        file, line = text.locate(error.line)
        raise InputError(f"{file}, line {line}: syntax error at '{error.text}'.") from None
    return [block._replace(**text.locate(block.line)._asdict()) for block in blocks]


def _check_groundings(tree: Any) -> None:
    """pyRDDLGym would name every one of them before anything else could refuse."""
    types = [*tree.domain.types, *tree.non_fluents.objects]
    sizes = {name: len(members) for name, members in types if isinstance(members, list)}
    count = sum(
        math.prod(sizes.get(kind, 1) for kind in fluent.param_types or ())
        for fluent in tree.domain.pvariables
    )
    if count > MAX_GROUNDINGS:
        raise TooLargeError(f"there are over {MAX_GROUNDINGS:,} ground fluents.")
