import gzip

import pytest

import spmn_planning as sp
from spmn_planning.data.readers import read_parts


def table(word):
    return "group,plan,gain\n" + f"{word},send,1\n{word},none,0\nadult,send,0\n" * 10


@pytest.mark.parametrize("word", ["niño", "año", "naïve", "à faire", "São Paulo", "µg", "“ok”"])
def test_one_western_word(word, tmp_path, caplog):
    (path := tmp_path / "table.csv").write_text(table(word), "cp1252")
    assert sp.read_data(path).group.iloc[0] == word
    assert "give --encoding" in caplog.text


@pytest.mark.parametrize(("word", "encoding"), [("Москва", "cp1251"), ("Łódź", "cp1250")])
def test_a_named_encoding(word, encoding, tmp_path, caplog):
    (path := tmp_path / "table.csv.gz").write_bytes(gzip.compress(table(word).encode(encoding)))
    assert sp.read_text(path, encoding=encoding) == table(word)
    assert sp.read_data(path, encoding=encoding).group.iloc[0] == word
    assert next(read_parts(path, encoding=encoding)).group.iloc[0] == word
    assert not caplog.text


def test_a_byte_order_mark_under_a_named_encoding(tmp_path):
    (path := tmp_path / "table.csv").write_text(table("niño"), "utf-8-sig")
    assert sp.read_text(path, encoding="UTF8") == table("niño")


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "Give its --encoding"), ("klingon", "Unknown encoding"), ("hex", "Unknown enc")],
)
def test_a_wrong_encoding(encoding, message, tmp_path):
    (path := tmp_path / "table.csv").write_text(table("niño"), "cp1252")
    with pytest.raises(sp.InputError, match=message):
        sp.read_data(path, encoding=encoding)
