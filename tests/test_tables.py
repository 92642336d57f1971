import gzip
import io

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.data import delimited
from spmn_planning.data.encoding import to_table

ROLES = ("sky < take", "take", "comfort")
ROWS = [
    ("sky", "take", "comfort"),
    *[("dégagé", "nothing", "2.5"), ("grey", "umbrella", "-1"), ("grey", "nothing", "0.25")] * 9,
]


def text(separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in ROWS)


def workbook():
    stream = io.BytesIO()
    with pd.ExcelWriter(stream) as book:
        pd.DataFrame().to_excel(book, sheet_name="unused")
        table = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({"comfort": float})
        table.to_excel(book, sheet_name="log", index=False, startrow=2, startcol=1)
        book.sheets["log"]["A1"] = "Weather log"
    return stream.getvalue()


def read(tmp_path, content):
    (tmp_path / "table.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return to_table(sp.read_data(tmp_path / "table.csv"), *ROLES)


@pytest.mark.parametrize(
    "content",
    [
        text("\t"),
        text().replace("-", "\u2212").replace("é", "e\u0301", 2),
        text(";").replace(".", ","),
        text(" , "),
        text(ending="\r\r\n"),
        text(ending=",\n"),
        text().encode("utf-8-sig"),
        text().encode("utf-16"),
        "Weather log\n\n" + text(),
        "Weather log, 2026;;\n;;\n" + text(";") + ";;\n\n",
        text().replace("grey", "Grey", 2),
        gzip.compress(text("\t").encode("utf-16")),
        workbook(),
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it(tmp_path, content):
    clean, saved = read(tmp_path, text()), read(tmp_path, content)
    assert saved.schema == clean.schema
    assert all(
        np.array_equal(getattr(saved, name), getattr(clean, name))
        for name in ("codes", "utilities", "counts")
    )


@pytest.mark.parametrize("number", ["1.200,5", "1 200,5", "1,200.5", "1200,5"])
def test_separators_in_numbers(tmp_path, number):
    assert read(
        tmp_path, f"sky;take;comfort\ngrey;nothing;{number}\ngrey;umbrella;3\n"
    ).utilities.tolist() == [[1200.5, 3]]


def test_column_names_may_differ_in_case(tmp_path):
    assert len(read(tmp_path, text().replace("sky,take", "SKY,Take"))) == 27


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sky,take,comfort\ngrey,,1\n", "In every row, 'take' is empty"),
        (text() + "grey,nothing,lots\n", "Row 29, column 'comfort': 'lots' is not a number"),
        (text() + "grey,nothing,1,2\n", "line 29 has more cells"),
        ('sky,take,comfort\ngrey,nothing,"1,250"\n', "decimals or thousands"),
        ("sky,take,comfort\n", "no rows"),
        (text() + "grey,nothing,inf\n", "Row 29, column 'comfort': 'inf' is not a number"),
        (gzip.compress(text().encode())[:-12], "Cannot read"),
        (workbook()[:-40], "Cannot read"),
        ("", "empty"),
        (",,\n,,\n", "empty"),
        ("sky,take,comfort,sky\n1,2,3,4\n", "More than one column is called 'sky'"),
    ],
    ids=range(11),
)
def test_a_bad_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(sp.InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("order", "decisions", "utility", "message"),
    [
        ("skye < take", "take", "comfort", "Unknown column 'skye'. Did you mean 'sky'"),
        ("sky < take < sky", "take", "comfort", "'sky' appears twice"),
        ("sky, take", "take", "comfort", "whether 'sky' is known before"),
        ("sky", "take", "comfort", "'take' is not in the order"),
        ("sky < < take", "take", "comfort", "A name is missing"),
        ("sky < take", "take", None, "was not given a utility"),
        (None, "take", "comfort", "was not given an order"),
        ("sky < take", "take", "take", "both a decision and a utility"),
    ],
)
def test_a_bad_order(order, decisions, utility, message):
    with pytest.raises(sp.InputError, match=message):
        to_table(pd.DataFrame(ROWS[1:], columns=ROWS[0]), order, decisions, utility)


def test_columns_outside_the_order_are_left_out_and_listed(caplog):
    table = to_table(pd.DataFrame(ROWS[1:], columns=ROWS[0]).assign(id=range(27)), *ROLES)
    assert table.counts.tolist() == [9, 9, 9]
    assert "left out: id" in caplog.text


def test_the_folds_share_out_every_row():
    table = to_table(sp.collect(sp.problem("navigation"), 3000))
    folds = [table.fold(index, 3, seed=0) for index in range(3)]
    assert all(len(train) + len(test) == 3000 for train, test in folds)
    assert sum(test.utilities @ test.counts for _, test in folds) == pytest.approx(
        table.utilities @ table.counts
    )


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("0,1,1\n1,0,1\n1,1,0\n", "012", 3),
        ("1,,\n1,0,1\n1,1,0\n0,1,1\n", "012", 4),
        ("Survey\n\n2,5;7\n3,5;8\n", "01", 2),
        ("red,tall\nblue,short\nred,short\nblue,tall\n", "01", 4),
        ("0,1,2\n1,0,1\n1,1,0\n", "012", 2),
        ("x,y\nred,tall\nblue,short\nred,short\n", "xy", 3),
        ("land,2019,2020\nPeru,5,7\nChad,2,1\n", ["land", "2019", "2020"], 2),
    ],
)
def test_whether_there_is_a_header(tmp_path, content, names, rows):
    (path := tmp_path / "table.csv").write_text(content)
    frame = sp.read_data(path)
    assert (list(frame.columns), len(frame)) == (list(names), rows)


def test_the_user_can_say_whether_there_is_a_header(tmp_path):
    (path := tmp_path / "table.csv").write_text("7,3\n1,0\n")
    assert list(sp.read_data(path, header=True).columns) == ["7", "3"]
    path.write_text("x,y\n1,0\n")
    assert len(sp.read_data(path, header=False)) == 2


def test_markers_are_gaps_among_numbers_and_labels_among_words(caplog):
    table = to_table(pd.DataFrame({"n": ["1", "NA", " ", "2.0"], "w": ["EU", "NA", "", "EU"]}))
    assert [each.labels for each in table.schema.variables] == [(1, 2), ("EU", "NA")]
    assert table.codes.tolist() == [[0, -1, -1, 1], [0, 1, -1, 0]]
    assert "'NA' counts as a label" in caplog.text


def test_a_slip_in_a_column_of_numbers_is_named():
    with pytest.raises(sp.InputError, match="Row 30, column 'age': '4o' is not a number"):
        to_table(pd.DataFrame({"age": [*map(str, range(30)), "4o"]}))


def test_a_long_file_is_read_in_pieces_that_agree(tmp_path, monkeypatch):
    """Each column looks like something else in its first piece than in its last."""
    monkeypatch.setattr(delimited, "_CELLS_AT_ONCE", 400)
    columns = {
        "gap": ["1"] * 599 + [""],
        "word": ["1.50"] * 599 + ["none"],
        "code": ["007"] * 300 + ["12"] * 300,
        "many": [f"{number}.50" for number in range(600)],
    }
    pd.DataFrame(columns).to_csv(path := tmp_path / "long.csv", index=False)
    found = sp.read_data(path)
    assert found.astype(str).to_dict("list") == columns
    assert found.index.tolist() == list(range(2, 602))
