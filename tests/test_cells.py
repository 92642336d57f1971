"""A code, a number and a date are each read as what they are, and no digit is lost."""

import datetime as dt
import logging
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import spmn_planning as sp
from spmn_planning.data.binning import Binning
from spmn_planning.data.columns import Column
from spmn_planning.data.encoding import encode_rows, to_table
from spmn_planning.data.labels import variable_of
from spmn_planning.data.schema import Schema
from spmn_planning.data.variable import MISSING, Variable

LONG = 800_000_000_000_000_001


def column(cells):
    return Column.of("x", pd.Series(cells))


def policy(frame, order="d"):
    return sp.LearnSPMN(order, "d", "u", random_state=0).fit(frame).model_


@pytest.mark.parametrize(
    "choices",
    [
        (str(LONG), str(LONG + 1)),
        (LONG, LONG + 1),
        (2**64 + 1, 2**64 + 2),
        ("2.1", "2.10"),
        ("2.9", "2.10"),
        ("7", "007"),
        ("xYzaB", "xyZAb"),
        ("xyzab", "xYZab"),
        ("1_0", "10"),
        ("1,250", "2,500"),
        ("(1)", "(2)"),
        ("$5", "$10"),
        ("01/02/2024", "02/01/2024"),
    ],
    ids=str,
)
def test_choices_stay_apart_and_as_written(choices, tmp_path):
    policy(pd.DataFrame({"d": choices * 10, "u": [0, 1] * 10})).save(tmp_path / "m")
    model = sp.load(tmp_path / "m")
    found = model.decide()
    assert (found.choice, set(found.values)) == (choices[1], set(choices))
    assert [model.meu({"d": str(each)}) for each in choices] == pytest.approx([0, 1], abs=1e-3)
    assert model.sample(1).d[0] == choices[1]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Grey", "grey", "GREY", "grey"], ("grey",)),
        (["iPhone", "iphone", "iPhone"], ("iPhone",)),
        (["2", "2.0", "2.00", "3"], (2, 3)),
        (["2.5", "3.10"], (2.5, 3.1)),
        (["1.125", "2", "1.375"], (1.125, 1.375, 2)),
        (["1.250", "2.500"], (1.25, 2.5)),
        ([Decimal("1.250"), Decimal(900)], (1.25, 900)),
        (["1,5", "2", "1,250"], (1.25, 1.5, 2)),
        (["TRUE", "false"], (False, True)),
    ],
    ids=str,
)
def test_one_value_in_several_spellings(cells, labels):
    variable = variable_of(column(cells), is_decision=False)
    assert variable.labels == labels
    assert MISSING not in column(cells).codes(variable)[0]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1 250", 1250),
        ("1\u202f250,5", 1250.5),
        ("1'250.5", 1250.5),
        ("12,34,567", 1234567),
        ("1.250.000", 1250000),
        ("(406.91)", -406.91),
        ("406.91-", -406.91),
        ("($1,406.91)", -1406.91),
        ("406,91 €", 406.91),
    ],
)
def test_numbers_as_people_write_them(text, number):
    assert column([text, "900"]).as_numbers().tolist() == [number, 900]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.250", "900"], "Row 0, column 'x': the mark in '1.250' could stand for decimals or th"),
        (["900", "12.345"], "Row 1.*decimals or thousands"),
        ([f"{n:,}".replace(",", ".") for n in range(500, 7000)], "decimals or thousands"),
        (["1.5", "2.5", "3,5"], "'3,5' has another decimal mark"),
        ([*(f"${n}" for n in range(20)), "€3"], "another currency"),
        (["01/02/2024", "03/02/2024"], "could start with the day or the month"),
        (["a", "b", "#REF!", "#REF!"], "Row 2.*spreadsheet's error"),
        ([f"{n} kg" for n in range(99)], "Give the unit 'kg' in the header"),
        ([*(f"2023-01-{n:02}" for n in range(1, 29)), "2023-02-30"], "'2023-02-30' is not a date"),
    ],
    ids=range(9),
)
def test_what_is_in_doubt_is_named(cells, message):
    with pytest.raises(sp.InputError, match=message):
        variable_of(column(cells), is_decision=False)


def test_choices_with_decimal_commas():
    assert policy(pd.DataFrame({"d": ["0,5", "1,5"] * 9, "u": [0, 1] * 9})).decide().choice == 1.5


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_codes_through_files_with_gaps(suffix, tmp_path, spmn):
    codes = pd.array([LONG, LONG + 1] * 20 + [None], "Int64")
    frame = pd.DataFrame({"code": codes, "kind": ["a", "b"] * 20 + ["b"]})
    data, model, out = (tmp_path / each for each in (f"in.{suffix}", "m.spmn", f"out.{suffix}"))
    getattr(frame, f"to_{suffix}")(data, index=False)
    spmn("learn", data, "--method", "batch", "--out", model)
    spmn("impute", model, data, "--out", out)
    assert [*map(int, sp.read_data(out).code)] == [LONG, LONG + 1] * 20 + [LONG + 1]
    found = spmn("query", model, "kind", "--given", f"code={LONG}", "--json")
    assert found["probabilities"]["a"] > 0.9


def test_filling_a_measurement_keeps_the_digits_of_the_rest():
    stamps = pd.Series([LONG + 10**9 * n for n in range(0, 300, 3)] + [None], dtype=object)
    frame = pd.DataFrame({"stamp": stamps, "x": [0, 1] * 50 + [0]})
    model = sp.LearnSPMN("stamp, x").fit(frame).model_
    assert model.impute(frame).stamp[:100].tolist() == stamps[:100].tolist()


DAYS = pd.Series(pd.date_range("2021-01-01", "2022-12-31", freq="3D").repeat(2))


@pytest.mark.parametrize(
    "written",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"),
        *map(DAYS.dt.strftime, ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y"]),
        DAYS.dt.strftime("%Y-%m-%dT05:30:00+0530"),
    ],
    ids=range(9),
)
def test_dates_however_they_are_written(written):
    variable = variable_of(Column.of("x", written), is_decision=False)
    assert variable == variable_of(Column.of("x", DAYS), is_decision=False)
    assert variable.kind == "date"
    assert variable.span == (1609459200, 1609459200 + 729 * 86400)


@pytest.fixture(scope="module")
def dated():
    choice = np.tile(["old", "new"], len(DAYS) // 2)
    return pd.DataFrame({"day": DAYS, "d": choice, "u": (choice == "new") == (DAYS.dt.year > 2021)})


@pytest.mark.parametrize("write", ["to_csv", "to_parquet", "to_excel"])
def test_a_policy_that_changes_with_the_date(dated, write, tmp_path):
    getattr(dated, write)(tmp_path / "log.xlsx", index=False)
    policy(sp.read_data(tmp_path / "log.xlsx"), "day < d").save(tmp_path / "m")
    model = sp.load(tmp_path / "m")
    rules = {"if day < 2022-01-01: d = old", "if day >= 2022-01-01: d = new"}
    assert set(map(str, sp.rules(model))) == rules
    given = ["2021-12-31 23:59", dt.date(2022, 1, 1), "15 Jan 2022", np.datetime64("2021-05-05")]
    assert [model.decide({"day": each}).choice for each in given] == ["old", "new", "new", "old"]
    with pytest.raises(sp.InputError, match="day takes a date"):
        model.decide({"day": 2022})


def test_dates_in_answers(dated):
    frame = pd.DataFrame({"day": dated.day, "late": dated.day.dt.year > 2021})
    model = sp.AnytimeSPN(max_iterations=3, random_state=0).fit(frame).model_
    assert "2022-04" < model.expectation("day", {"late": True}) < "2022-09"
    assert pd.to_datetime(model.sample(9, seed=0).day).dt.year.isin([2021, 2022]).all()
    assert model.sample(1, {"day": "31/01/2022"}).day[0] == "2022-01-31"
    filled = model.impute(frame.assign(day=frame.day.mask(frame.index == 0)))
    assert (filled.day[0].year, filled.day[1:].equals(frame.day[1:])) == (2021, True)


def test_times_of_day():
    times = [f"{hour}:{minute:02}" for hour in range(6, 18) for minute in range(0, 60, 5)] * 2
    choice = np.repeat([0, 1], len(times) // 2)
    is_late = np.array([int(each.split(":")[0]) >= 12 for each in times])
    model = policy(pd.DataFrame({"at": times, "d": choice, "u": choice == is_late}), "at < d")
    assert "if at >= 12:00: d = 1" in map(str, sp.rules(model))
    assert model.decide({"at": "1:05 PM"}).choice == 1


@pytest.mark.parametrize("values", [20, 200])
def test_a_number_far_outside_the_data(values, caplog):
    variable = variable_of(column(np.linspace(35, 41, values)), is_decision=False)
    schema = Schema((variable,))
    assert schema.encode_evidence({"x": 41.2}) == len(variable.labels) - 1
    assert "far outside" not in caplog.text
    schema.encode_evidence({"x": "98.6"})
    encode_rows(pd.DataFrame({"x": [37, 98.6]}), schema)
    assert caplog.text.count("x = 98.6 is far outside the data, which ran from 35 to 41") == 2


@pytest.mark.parametrize(
    ("variable", "codes"),
    [
        (Variable("x", (5, 1, 2)), [1, 1, 1, 1, 2, 0]),
        (Variable("x", ("a", "b"), cuts=(1.0,), means=(0.0, 2.0)), [0, 0, 0, 1, 1, 1]),
        (Variable("x", (0, 1)), [-1, 0, 1, -1, -1, -1]),
        (Variable("x", ("2", "many")), [-1, -1, -1, -1, 0, -1]),
    ],
)
def test_arrays_tables_and_single_cases_agree_on_every_number(variable, codes):
    numbers, schema = [-9, 0, 1, 1.4, 2, 99], Schema((variable,))
    assert variable.encode_numbers(np.array([*numbers, np.nan])).tolist() == [*codes, MISSING]
    assert encode_rows(pd.DataFrame({"x": numbers}), schema)[0].tolist() == codes
    assert [schema.encode_evidence({"x": each})[0] for each in numbers] == codes


def test_whole_numbers_that_recur_may_be_states():
    cells, binning = np.arange(100), Binning(ranges=10, most_states=1000)
    assert binning.fit_observed("x", None, cells.repeat(20)).labels == tuple(range(100))
    assert len(binning.fit_observed("x", None, cells.repeat(19)).labels) == 10
    assert len(Binning().fit_observed("x", None, cells.repeat(20)).labels) == 64


@pytest.mark.parametrize(("offset", "gap"), [(1e8, 1), (-1e15, 1), (1, 1e-13), (0, 1e-200)])
def test_a_small_difference_in_utility(offset, gap):
    x, choice = np.tile([0, 0, 1, 1], 30), np.tile([0, 1], 60)
    frame = pd.DataFrame({"x": x, "d": choice, "u": offset + gap * (x == choice)})
    model = sp.AnytimeSPMN("x < d", "d", "u", max_iterations=3, random_state=0).fit(frame).model_
    assert sorted(map(str, sp.rules(model))) == ["if x = 0: d = 0", "if x = 1: d = 1"]


def test_close_numbers_on_a_large_offset_have_their_own_ranges():
    labels = to_table(pd.DataFrame({"x": 1e15 + np.arange(200)})).schema.variables[0].labels
    assert len(set(labels)) == 64


def test_a_clean_table_gives_no_notice(dated, caplog):
    to_table(dated.astype(str), "day < d", "d", "u")
    assert not [each for each in caplog.records if each.levelno >= logging.WARNING]
