"""Results to standard output."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any


def notices_to_stderr() -> AbstractContextManager[Any]:
    """Ray prints a cluster's troubles to standard output, which is for the result alone."""
    return redirect_stdout(sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_figures(figures: Mapping[str, Any], as_json: bool) -> None:
    """One line per figure, or one JSON document."""
    if as_json:
        print_json(figures)
        return
    width = max(map(len, figures))
    for name, value in figures.items():
        print(f"{name.replace('_', ' '):{width}}  {text(value)}")


def print_table(rows: Sequence[Mapping[str, Any]], align: str = "right") -> None:
    """The first column is aligned left. Nothing is cut to fit the terminal, or read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if index and align == "right" else "left")
    for row in rows:
        table.add_row(*map(text, row.values()))
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.8g}"
    return "-" if value is None else str(value)
