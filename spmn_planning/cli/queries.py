"""Commands that ask a network about its variables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spmn_planning as sp
from spmn_common.file_kinds import Kind
from spmn_common.files import check_output
from spmn_planning.cli import options as o
from spmn_planning.cli.output import print_figures, print_json, print_table

TableOut = Annotated[Path, Option(help="The CSV, TSV or Parquet file to write.")]


def query(
    model: o.ModelFile,
    variable: Annotated[str, Argument(help="The variable to ask about.", show_default=False)],
    given: o.Given = None,
    as_json: o.Json = False,
) -> None:
    """Give a variable's exact distribution, given any evidence."""
    network = o.network(model)
    chances = network.distribution(variable, o.evidence(given))
    described = network.schema.variables[network.schema.index(variable)]
    mean = described.shown(float(chances @ described.values)) if described.is_ordered else None
    by_label = dict(zip(described.labels, chances.tolist(), strict=True))
    if as_json:
        print_json({"variable": described.name, "probabilities": by_label, "expectation": mean})
        return
    print_table([{described.name: str(k), "probability": f"{p:.4f}"} for k, p in by_label.items()])
    if described.is_quantity:
        print(f"\nexpectation  {mean if isinstance(mean, str) else format(mean, '.6g')}")


def sample(
    model: o.ModelFile,
    rows: Annotated[int, Option(help="How many rows.")],
    out: TableOut,
    given: o.Given = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Draw rows that agree with the evidence."""
    from spmn_planning.data.writers import check_table_destination, write_table

    check_table_destination(out)
    check_output(out, Kind.UNMARKED, [model])
    write_table(o.network(model).sample(rows, o.evidence(given), seed), out)
    print_figures({"rows": rows}, as_json)


def impute(
    model: o.ModelFile,
    data: o.DataFile,
    out: TableOut,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Fill each empty cell from the rest of its row."""
    from spmn_planning.data.writers import check_table_destination, write_table

    check_table_destination(out)
    check_output(out, Kind.UNMARKED, [model, data])
    filled = o.network(model).impute(
        sp.read_data(data, header=header, sheet=sheet, encoding=encoding)
    )
    write_table(filled, out)
    print_figures({"rows": len(filled)}, as_json)
