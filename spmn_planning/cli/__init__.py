"""The `spmn` command. Arguments in, tables out. Each command imports only what it needs."""

import atexit
import gc
import io
import logging
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from spmn_common.errors import InputError, plain_interrupts
from spmn_common.files import cache_folder
from spmn_planning.cli import (
    episodes,
    experiments,
    explanations,
    language,
    models,
    policies,
    problems,
    queries,
)
from spmn_planning.cli.output import PrintableFormatter, printable

BAD_INPUT = 2

app = typer.Typer(
    help="Learn decision policies from data with sum-product-max networks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    experiments.run,
    problems.solve,
    problems.plan,
    problems.collect,
    models.learn,
    episodes.explore,
    policies.assess,
    policies.apply,
    models.update,
    models.export,
    experiments.evaluate,
    explanations.decide,
    explanations.show,
    models.score,
    queries.query,
    queries.sample,
    queries.impute,
    problems.problems,
    problems.check,
):
    app.command()(_command)
app.add_typer(language.app, name="lm")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("spmn-planning"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release and exit.")
    ] = False,
) -> None:
    pass


def _set_up_process() -> None:
    # Looking for cycles among the libraries' objects would take a tenth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with suppress(RuntimeError):  # There is no home folder.
        # Matplotlib would make a folder of its own, and follow settings meant for other plots.
        os.environ.setdefault("MPLCONFIGDIR", str(cache_folder() / "matplotlib"))


def main(arguments: list[str] | None = None) -> None:
    """Run the process's own command line, or these arguments inside another program."""
    if arguments is None:
        _set_up_process()
    logger, handler = logging.getLogger("spmn"), logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with plain_interrupts():
            app(arguments, prog_name="spmn")
    except KeyboardInterrupt:
        sys.exit(experiments.INTERRUPTED)
    except (InputError, OSError, MemoryError) as error:
        cause = "There is not enough memory. " * isinstance(error, MemoryError) + str(error)
        print(f"Error: {printable(cause)}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
