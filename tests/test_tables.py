import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.data.encoding import to_table

ROLES = ("sky < take", "take", "comfort")
ROWS = [
    ("sky", "take", "comfort"),
    *[("dégagé", "nothing", "2.5"), ("grey", "umbrella", "-1"), ("grey", "nothing", "0.25")] * 9,
]


def text(separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in ROWS)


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
    ],
    ids=range(11),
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
        ("", "empty"),
        (",,\n,,\n", "empty"),
        ("sky,take,comfort,sky\n1,2,3,4\n", "More than one column is called 'sky'"),
    ],
    ids=range(8),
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
