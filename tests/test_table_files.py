"""Text files, workbooks and Parquet folders give the table that their user sees."""

import openpyxl
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.data.columns import Column
from spmn_planning.data.encoding import to_table
from spmn_planning.data.readers import read_parts

ROWS = [["site", "plan", "gain"], ["east", "mend", 1.253], ["east", "wait", 900]]


def read(tmp_path, text):
    (path := tmp_path / "table.txt").write_text(text)
    return sp.read_data(path)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("age arm x\n20 a 0\n21 b 4\n", [0, 4]),
        ('  age  arm      x\n   20  "a b"  1,5\n   21  b      4\n', [1.5, 4]),
        ("x\n38,5\n37\n36,25\n", [38.5, 37, 36.25]),
        ("x\n38,5\n37,1\n", [38.5, 37.1]),
        ("t;x\n38,5;1.250\n37,1;2.100\n", [1250, 2100]),
        ("t;x\n38.5;1.250\n37.1;2.100\n", [1.25, 2.1]),
        ("plan,x\na,1\nb,2\nTotal,3\n", [1, 2]),
        ("plan,x\ntotal,1\npartial,2\ntotal,3\n", [1, 2, 3]),
        ('note,x\n"one,\ntwo, three",1\nb,2\n', [1, 2]),
    ],
    ids=range(9),
)
def test_text(text, numbers, tmp_path):
    assert Column.of("x", read(tmp_path, text).x).as_numbers().tolist() == numbers


def test_what_may_be_thousands_or_dates_gets_a_notice(tmp_path, caplog):
    to_table(read(tmp_path, "start date;x\n44927;1.250\n45292;2.100\n"))
    assert "the point in '1.250' could part thousands" in caplog.text
    assert "Column 'start date' counts as numbers" in caplog.text


def test_one_column_of_words_with_spaces(tmp_path):
    assert read(tmp_path, "city\nNew York\nSan Jose\n").city.tolist() == ["New York", "San Jose"]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("between", [0, 3])
def test_stray_quotes_swallow_no_rows(separator, between, tmp_path):
    rows = ["size plan gain", *["s go 1"] * 40, '"tall go 0', *["l go 1"] * between, 'wide" go 1']
    with pytest.raises(sp.InputError, match="a quote in line 42"):
        read(tmp_path, "\n".join(rows).replace(" ", separator))


def workbook(tmp_path, change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path := tmp_path / "book.xlsx")
    return path


def gains(frame):
    return to_table(frame, "site < plan", "plan", "gain").utilities[0].tolist()


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    def hide(book):
        book["old"].sheet_state = "hidden"

    path = workbook(tmp_path, hide, old=[ROWS[0], ["west", "wait", 7]], new=ROWS)
    assert gains(sp.read_data(path)) == [1.253, 900]
    assert gains(sp.read_data(path, sheet="old")) == [7]


def test_a_merged_cell_holds_for_its_rows(tmp_path):
    def merge(book):
        book["log"].merge_cells("A1:C1")
        book["log"].merge_cells("A3:A4")

    frame = sp.read_data(workbook(tmp_path, merge, log=[["Repairs"], *ROWS]))
    assert frame.site.tolist() == ["east", "east"]


def test_an_error_cell(tmp_path):
    with pytest.raises(sp.InputError, match="Row 4, column 'gain': '#DIV/0!' is not a number"):
        gains(sp.read_data(workbook(tmp_path, log=[*ROWS, ["west", "mend", "#DIV/0!"]])))


def test_a_table_on_the_second_sheet(tmp_path):
    notes = workbook(tmp_path, notes=[["Exported today"], ["By the depot"]], log=ROWS)
    assert gains(sp.read_data(notes)) == [1.253, 900]
    cover = workbook(tmp_path, cover=[["field", "meaning"], ["a", "b"]], log=ROWS)
    with pytest.raises(sp.InputError, match="sheet 'cover' was read, and not: log"):
        gains(sp.read_data(cover))


def test_a_folder_of_parquet_parts(tmp_path):
    parts = {
        "shop=007/part-2.parquet": {"a": [1], "b": ["x"]},
        "shop=007/part-10.parquet": {"b": ["y"], "a": [2]},
        "shop=east%20end/part-0": {"a": [3], "b": [None]},
        "_temporary/part-0.parquet": {"a": [9], "b": ["z"]},
    }
    for name, columns in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame(columns).to_parquet(tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    for found in (sp.read_data(tmp_path), pd.concat(read_parts(tmp_path))):
        expected = {"a": [1, 2, 3], "b": ["x", "y", ""], "shop": ["007", "007", "east end"]}
        assert found.fillna("").to_dict("list") == expected
    pd.DataFrame({"a": [4]}).to_parquet(tmp_path / "shop=007" / "part-11.parquet")
    with pytest.raises(sp.InputError, match="has the column 'b'"):
        sp.read_data(tmp_path)


def test_a_folder_without_data(tmp_path):
    with pytest.raises(sp.InputError, match="neither Parquet files nor a Minari"):
        sp.read_data(tmp_path)
