"""Results to standard output."""

import json
import logging
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from spmn_planning.circuit.assessment import Assessment
from spmn_planning.explaining.findings import assumptions, findings

_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in b"\t\n"
}


def printable(text: str) -> str:
    """A label could otherwise send commands to the terminal."""
    return text.translate(_CONTROLS)


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def print_lines(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")


def print_json(document: Any) -> None:
    """JSON has no infinity, so the log-likelihood of an impossible row is null."""
    finite = json.loads(json.dumps(document, default=vars), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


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
        table.add_column(text(heading), justify="right" if index and align == "right" else "left")
    for row in rows:
        table.add_row(*map(text, row.values()))
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def policy_figures(policy: Any, as_json: bool) -> dict[str, Any]:
    return {
        "value": policy.value,
        "stderr": policy.stderr,
        "is_optimal": policy.is_optimal or (not as_json and "not proven"),
        "method": policy.method,
        "iterations": policy.iterations if as_json else len(policy.iterations),
    }


def assessment_lines(found: Assessment) -> list[str]:
    def line(name: str, mean: float, error: Any, *ends: Any) -> str:
        interval = "" if ends[:1] in ((), (None,)) else "  (95%: {:,.5g} to {:,.5g})".format(*ends)
        return f"  {name:17}{mean:,.7g} ± {float(f'{error:.2g}'):,g}{interval}"

    logged = line("logged decisions", found.logged, found.logged_stderr)
    title = {
        "all rows": f"Mean utility, cross-fitted on {found.rows:,} rows",
        "held-out rows": f"Mean utility on {found.rows:,} held-out rows",
        "episodes": f"Mean return, judged from {found.rows:,} episodes",
    }[found.basis]
    lines = [f"{title}, with standard errors:", logged]
    words = findings(found)
    if found.value is not None:
        lines.insert(1, line("this policy", found.value, found.stderr, found.low, found.high))
        lines.append(line("gain", found.value - found.logged, found.gain_stderr))
        words.append(assumptions(found))
    return lines + [wrapped for each in words for wrapped in textwrap.wrap(each, 100)]


def text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.8g}"
    return "-" if value is None else printable(str(value))
