"""RDDL files to pyRDDLGym's lifted model, with errors that name the file and line."""

import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from spmn_common.errors import InputError

_parser_in_use = threading.Lock()


@dataclass(frozen=True)
class RDDLText:
    """The text of a problem's files. It travels with the problem, so workers need no disk."""

    files: tuple[tuple[str, str], ...]
    """Each file's name and content."""

    @classmethod
    def read(cls, *paths: Path) -> "RDDLText":
        # RDDL itself is ASCII, so an undecodable byte is harmless unless it is outside a comment.
        return cls(
            tuple(
                (str(path), path.read_text(encoding="utf-8-sig", errors="replace") + "\n")
                for path in dict.fromkeys(paths)
            )
        )

    @property
    def names(self) -> str:
        return " with ".join(name for name, _ in self.files)

    def locate(self, line: int) -> str:
        """Name the file and line for a line number of the joined text."""
        for name, content in self.files:
            if line <= content.count("\n"):
                return f"{name}, line {line}"
            line -= content.count("\n")
        return self.names


class _BadTokenError(Exception):
    def __init__(self, token: Any, text: str = "") -> None:
        self.line = token and token.lineno
        self.text = text or (token and token.value)


@functools.cache
def _parser() -> Any:
    from ply import yacc

    from spmn_envs.upstream import RDDLParser

    class StrictParser(RDDLParser):
        def p_error(self, token: Any) -> NoReturn:
            raise _BadTokenError(token)

    parser = StrictParser()
    # Use pyRDDLGym's parser tables if it has written them, but never write into site-packages.
    parser.build(
        tabmodule="pyRDDLGym.core.parser.parsetab",
        write_tables=False,
        debug=False,
        errorlog=yacc.NullLogger(),
    )
    return parser


def _fresh_lexer() -> Any:
    from spmn_envs.upstream import RDDLlex

    class StrictLexer(RDDLlex):
        # pyRDDLGym skips a character that it does not know, which can change an expression.
        def t_error(self, token: Any) -> NoReturn:
            raise _BadTokenError(token, token.value[0])

    lexer = StrictLexer()
    lexer.build()
    return lexer


def parse(text: RDDLText) -> Any:
    """Parse the text into a `pyRDDLGym` `RDDLLiftedModel`."""
    from spmn_envs.upstream import RDDLLiftedModel

    try:
        with _parser_in_use:
            parser = _parser()
            parser.lexer = _fresh_lexer()
            tree = parser.parse("".join(content for _, content in text.files))
        return RDDLLiftedModel(tree)
    except _BadTokenError as error:
        if error.line is None:
            raise InputError(f"{text.names}: the text ends inside a block.") from None
        raise InputError(f"{text.locate(error.line)}: syntax error at '{error.text}'.") from None
    except (KeyError, AttributeError) as error:
        # This is how pyRDDLGym's syntax tree reports a block that is not there.
        part = error.name if isinstance(error, AttributeError) else error.args[0]
        hint = " Name the instance file too." if len(text.files) == 1 else ""
        raise InputError(f"{text.names}: the '{part}' section is missing.{hint}") from None
    except (SyntaxError, ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"{text.names}: {error}") from None
