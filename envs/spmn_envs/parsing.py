"""RDDL files to pyRDDLGym's lifted model, with errors that name the file and line."""

import functools
import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import check_file_size

MAX_BYTES = 16 << 20
MAX_GROUNDINGS = 10_000_000

NESTED_TOO_DEEPLY = "an expression is nested too deeply. Up to 250 levels are safe."

_parser_in_use = threading.Lock()


@dataclass(frozen=True)
class RDDLText:
    """The text of a problem's files. It travels with the problem, so workers need no disk."""

    files: tuple[tuple[str, str], ...]
    """Each file's name and content."""

    @classmethod
    def read(cls, *paths: Path) -> "RDDLText":
        for path in paths:
            check_file_size(path, MAX_BYTES)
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
        _check_groundings(tree, text)
        return RDDLLiftedModel(tree)
    except TooLargeError:
        raise
    except RecursionError:
        raise TooLargeError(f"{text.names}: {NESTED_TOO_DEEPLY}") from None
    except _BadTokenError as error:
        if error.line is None:
            raise InputError(f"{text.names}: the text ends inside a block.") from None
        raise InputError(f"{text.locate(error.line)}: syntax error at '{error.text}'.") from None
    except (KeyError, AttributeError) as error:
        # This is how pyRDDLGym's syntax tree reports a block that is not there.
        part = error.name if isinstance(error, AttributeError) else error.args[0]
        hint = " Name the instance file too." if len(text.files) == 1 else ""
        raise InputError(f"{text.names}: the '{part}' section is missing.{hint}") from None
    except (SyntaxError, ValueError, TypeError, ArithmeticError, NotImplementedError) as error:
        raise InputError(f"{text.names}: {error}") from None


def _check_groundings(tree: Any, text: RDDLText) -> None:
    """pyRDDLGym would name every one of them before anything else could refuse."""
    types = [*tree.domain.types, *filter(None, tree.non_fluents.objects)]
    sizes = {name: len(members) for name, members in types if isinstance(members, list)}
    count = sum(
        math.prod(sizes.get(kind, 1) for kind in fluent.param_types or ())
        for fluent in tree.domain.pvariables
    )
    if count > MAX_GROUNDINGS:
        raise TooLargeError(f"{text.names}: there are over {MAX_GROUNDINGS:,} ground fluents.")
