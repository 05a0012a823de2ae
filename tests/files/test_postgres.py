"""What a real Postgres writes with COPY comes back as the values that it holds."""

import psycopg
import pytest

from nearkin.times import instant_key
from tests.files.helpers import Reader

TEXTS = ["a\tb", "two\nlines\r", "C:\\new\\table", "\\", '"quoted"', '"open', "\b\f\v", "é \\n"]


@pytest.fixture(scope="module")
def copy(postgres):
    with psycopg.connect(postgres.new_database()) as connection:

        def copy(kind, values, how):
            rows = ", ".join([f"('[1,2]', %s::{kind})"] * len(values))
            query = f"COPY (SELECT * FROM (VALUES {rows}) t(embedding, c)) TO STDOUT ({how})"
            with connection.cursor().copy(query, values) as out:
                return b"".join(out)

        yield copy


def column(read: Reader, *content, **options):
    return [row[2].get("c") for row in read("a.tsv", *content, **options)]


@pytest.mark.parametrize("how", ["FORMAT text", "FORMAT csv"])
def test_text(read, copy, how):
    values = [*TEXTS, None]
    assert column(read, copy("text", values, f"{how}, HEADER")) == values


def test_text_with_another_delimiter(read, copy):
    values = [*TEXTS[:5], None]
    assert column(read, copy("text", values, "DELIMITER '|', HEADER")) == values


def test_escapes_that_first_show_late(read, copy):
    values = ["one\ntwo", *["w" * 3200] * 1400, "\\N", None]
    assert column(read, copy("text", values, "FORMAT text, HEADER")) == values


def test_ids_and_json_are_unescaped_too(read):
    content = 'id\tvector\tmetadata\na\\\\b\t[1,2]\t{"t": "x\\\\ny \\\\"z\\\\""}\n'
    assert read("a.tsv", content) == [("a\\b", [1, 2], {"t": 'x\ny "z"'})]


@pytest.mark.parametrize("how", ["FORMAT text", "FORMAT csv"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("text[]", [["red", "blue"], [], None, ["one"]]),
        ("text[]", [TEXTS, ["a,b", "{c}", "", " ", "NULL", None, "it's", "a:1"], None]),
        ("text[]", [["007", "12"], ["1"]]),
        ("text[]", [["1", "2"], ["a"]]),
        ("int[]", [[1, -2], [None, 3], [[1, 2], [3, 4]]]),
        ("float8[]", [[0.5, 1e-30], []]),
        ("bool[]", [[True, False], [True]]),
        ("jsonb", [{"a": ["x\ny"]}, {}, None]),
    ],
)
def test_arrays(read, copy, how, kind, values):
    sent = [psycopg.types.json.Jsonb(v) if isinstance(v, dict) else v for v in values]
    assert repr(column(read, copy(kind, sent, f"{how}, HEADER"))) == repr(values)


def test_an_array_with_its_bounds(read, copy):
    assert column(read, copy("int[]", ["[0:1]={7,8}"], "FORMAT csv, HEADER")) == [[7, 8]]


@pytest.mark.parametrize(
    "cells",
    [
        ["C:\\new", *["w" * 3200] * 1400, "C:\\Users"],
        ["\\frac{a}{b} \\\\ \\alpha"],
        ["a\\\\b", '"say ""\\n"""'],
    ],
)
def test_backslashes_that_are_not_postgres_stay(read, cells):
    content = "vector\tc\n" + "".join(f"[1,2]\t{cell}\n" for cell in cells)
    assert column(read, content)[0] == cells[0]


@pytest.mark.parametrize("cell", ["C:\\new", "\\\\server\\new"])
def test_backslashes_that_could_be_either_are_asked_about(read, cell):
    message = read.refusal("a.tsv", f"vector\tc\n[1,2]\t{cell}\n")
    assert "line 2" in message
    assert "escapes=true" in message
    assert column(read, escapes=False) == [cell]
    assert column(read, escapes=True)[0].endswith("\new")


def test_escapes_beside_a_null_between_semicolons_are_asked_about(read):
    assert "escapes=true" in read.refusal("a.csv", "vector;c\n[1,2];a\\nb\n[1,2];\\N\n")


def test_a_boolean_in_another_row_shows_that_escapes_are_meant(read):
    assert column(read, "vector\tc\tok\n[1,2]\ta\\nb\t\n[1,2]\tc\tt\n") == ["a\nb", "c"]


@pytest.mark.parametrize("how", ["FORMAT text, HEADER", "FORMAT csv, HEADER"])
def test_times_with_a_zone_are_the_same_instants(read, copy, how):
    times = ["2024-05-01T12:00:00+09:00", "2024-11-30T23:59:59.25-03:30"]
    instants = list(map(instant_key, times))
    *found, endless, missing = column(read, copy("timestamptz", [*times, "infinity", None], how))
    assert (list(map(instant_key, found)), endless, missing) == (instants, "infinity", None)
    [found] = column(read, copy("timestamptz[]", [times], how))
    assert list(map(instant_key, found)) == instants


@pytest.mark.parametrize(("name", "cells"), [("sex", "fm"), ("t", "12"), ("set", ["{a}", "none"])])
def test_one_cell_that_postgres_could_have_written_does_not_undo_backslashes(read, name, cells):
    rows = "".join(f"{cell}\t\\frac\t[1,2]\n" for cell in cells)
    assert "escapes=false" in read.refusal("a.tsv", f"{name}\tc\tvector\n{rows}")
    assert column(read, escapes=False) == ["\\frac"] * 2
