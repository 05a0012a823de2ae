import csv
import io
import json

import pytest

from nearkin.errors import Invalid
from nearkin.formats import FileOptions, describe

PADDING = "w" * 3200  # so that 700 rows are more than a block


def table(cells, delimiter=",", padding=""):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows([["vector", "c", "padding"], *(["[1 2]", cell, padding] for cell in cells)])
    return text.getvalue()


def column(read, *content, **options):
    return [row[2].get("c") for row in read("a.csv", *content, **options)]


@pytest.mark.parametrize(("above", "below"), [(0, 2), (700, 0)])
@pytest.mark.parametrize(
    ("good", "odd"),
    [
        ("12.5", "about 12.5"),
        ("12", "$12"),
        ("12.5", "007"),
        ("-3", "+5"),
        ("TRUE", "maybe"),
        ("['a', 'b']", "a"),
        ('{"a": 1}', '{"a": }'),
        ("{a,b}", "none of them"),
    ],
)
def test_a_column_that_mostly_fits_a_type_is_refused(read, good, odd, above, below):
    cells = [good] * above + [odd] + [good] * below
    message = read.refusal("a.csv", table(cells, padding=PADDING))
    assert f"row {above + 2}, column 'c' is {odd!r}" in message
    assert message.endswith("text_column=c")
    assert column(read, text_column=("c",)) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["Dune", "1984", "Emma"],
        ["12345", "54321", "01234"],
        ["f", "f", "m"],
        ["[deleted]", "[removed]", "fine"],
        ["{3F2504E0-4F89-11D3-9A0C-0305E82C3301}"],
        ["{'a'}", "{'b', 'c'}"],
    ],
)
def test_words_and_codes_are_text(read, cells):
    assert column(read, table(cells)) == cells


def test_a_column_whose_words_come_late_is_text(read):
    cells = ["word", *["12"] * 700, *["word"] * 800]
    assert column(read, table(cells, padding=PADDING)) == cells
    assert describe(read.save("a.csv"), FileOptions("csv")).dimension == 2


def test_text_column_keeps_codes_apart(read):
    content = "id,version,sku,price,x,y\na,1.10,1E5,2.50,1,2\nb,1.1,NA,3,3,4\n"
    assert read("a.csv", content, text_column=("Version", "sk*"), vector_column="x..y") == [
        ("a", [1, 2], {"version": "1.10", "sku": "1E5", "price": 2.5}),
        ("b", [3, 4], {"version": "1.1", "sku": "NA", "price": 3}),
    ]
    assert read.vectors("a.csv", text_column=("version..price",)) == [[1, 2], [3, 4]]


def test_a_text_column_that_can_have_no_effect_is_refused(read):
    assert "but the columns are" in read.refusal("a.csv", table(["1"]), text_column=("d",))
    assert "holds the vector" in read.refusal("a.csv", text_column=("vector",))
    with pytest.raises(Invalid, match="text_column applies only to csv, tsv"):
        FileOptions("parquet", text_column=("c",))


def test_the_unnamed_index_is_made_text_by_the_name_of_its_field(read):
    assert "text_column=index" in read.refusal("a.csv", ",vector\n5,[1 2]\n9,[1 2]\nx,[1 2]\n")
    assert [row[2]["index"] for row in read("a.csv", text_column=("index",))] == ["5", "9", "x"]


def test_pandas_nan_inside_an_object_is_a_missing_value(read):
    cells = ["{'a': 1.5, 'b': 'nan'}", "{'a': nan, 'b': 'x'}"]
    assert column(read, table(cells)) == [{"a": 1.5, "b": "nan"}, {"b": "x"}]


@pytest.mark.parametrize("value", [True, [False], "a/b", "😀"])
def test_json_with_pythons_nan_in_it_is_still_read_as_json(read, value):
    cell = json.dumps({"missing": float("nan"), "value": value}).replace("/", "\\/")
    assert column(read, table([cell])) == [{"value": value}]


def test_json_with_a_nan_in_it_loses_no_repeated_key(read):
    cells = ['{"k": 1}', '{"k": NaN}', '{"k": 1, "k": NaN}']
    assert "row 4, column 'c'" in read.refusal("a.csv", table(cells))


@pytest.mark.parametrize("option", ["ignore", "text_column"])
def test_the_decimal_mark_shows_in_a_column_named_like_one_that_is_set_aside(read, option):
    content = "id;vector;price;Price\n1;[1 2];1,5;x\n2;[1 2];2,25;y\n"
    rows = read("a.csv", content, **{option: ("Price",)})
    assert [row[2]["price"] for row in rows] == [1.5, 2.25]


def test_the_decimal_mark_may_first_show_late(read):
    def last(early, late):
        return column(read, table([early] * 700 + [late], ";", PADDING))[-2:]

    assert last("12", "1,5") == [12, 1.5]
    assert last("1.250", "1,5") == [1250, 1.5]
    assert last("1,250", "1.5") == [1250, 1.5]
    assert "decimal=," in read.refusal("a.csv", table(["12"] * 700 + ["1,250"], ";", PADDING))
    wide = "x;y;text\n" + f"1;2;{PADDING}\n" * 700 + "0,5;2;w\n"
    assert read.vectors("a.csv", wide)[-1] == [0.5, 2]


def test_numbers_with_the_other_decimal_mark_do_not_become_text(read):
    assert "decimal=," in read.refusal("a.csv", table(["12,50", "7,25"]))
    assert column(read, decimal=",") == [12.5, 7.25]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2024-05-01 12:00:00-07", "2024-05-01 12:00:00-07:00"),
        ("2024-05-01T12:00:00+0545", "2024-05-01T12:00:00+05:45"),
        ("2024-05-01 12:00:00.250 -0330", "2024-05-01 12:00:00.250-03:30"),
        ("2024-05-01 12:00:00.5 UTC", "2024-05-01 12:00:00.5+00:00"),
        ("2024-05-01T12:00:00Z", "2024-05-01T12:00:00Z"),
        ("2024-05-01 12:00:00", "2024-05-01 12:00:00"),
        ("2024-05-01 12:00:00 CST", "2024-05-01 12:00:00 CST"),
    ],
)
def test_a_zone_that_is_certain_is_written_as_filters_read_it(read, written, stored):
    rows = [f"{written}\t{note}\t[1,2]\n" for note in (written, "soon", "later")]
    content = "at\tnote\tvector\n" + "".join(rows)
    assert read("a.tsv", content)[0][2] == {"at": stored, "note": written}
    assert read("a.tsv", text_column=("at",))[0][2]["at"] == written
