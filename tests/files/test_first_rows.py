"""Titles, headers and delimiters: no row of data is lost to a guess about them."""

import pytest

BODY = "0.1,0.2,0.3,0.4,0.5,0.6\n" * 3
NAMED = "b,0.1,0.2,0.3,0.4,0.5,0.6\n" * 3
LISTS = 'b,3.5,"[0.1,0.2,0.3]"\n' * 3


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "table",
    [
        "0.5,0.25\n" + BODY,
        "0.5\n" + BODY,
        "3,6\n" + BODY,
        "0.5,0.25,0.1,0.2,0.3\n" + BODY,
        "0.5,0.25,,,,\n" + BODY,
        "1,,,,,\n" + BODY,
        "0.5,N/A,NULL,-,?,\n" + BODY,
        "a,0.5\n" + NAMED,
        "a,0.5,0.25\n" + NAMED,
        "a,0.5,,,,,\n" + NAMED,
        "a,0.5,0.25,0.1,,,\n" + NAMED,
        "0.5,0.25\nd0,d1,d2,d3,d4,d5\n" + BODY,
    ],
)
def test_a_row_of_numbers_is_neither_a_title_nor_a_header(read, table, delimiter):
    table = table.replace(",", delimiter)
    for title, row in [("", 1), ("Embeddings\n\n", 3)]:
        assert f"row {row}" in read.refusal("a.csv", title + table, id_column="")


def test_a_first_row_without_its_vector_is_not_a_header(read):
    assert "row 1, column 'column3' is empty" in read.refusal(
        "a.csv", "a,1.5,\n" + LISTS, id_column="column1"
    )
    for first in ("a,,[]\n", "a,NA,\n"):
        assert "header=false" in read.refusal("a.csv", first + LISTS)


@pytest.mark.parametrize("first", ["id,0.5,0.25,1.5\n", "name,2021,2022,2023\n"])
def test_a_row_that_could_be_either_is_asked_about(read, first):
    assert "header=true or header=false" in read.refusal("a.csv", first + "b,0.1,0.2,0.3\n" * 3)
    assert len(read("a.csv", header=False, id_column="column1")) == 4


@pytest.mark.parametrize("title", ["Report,2024", "Rows:,3,of many", "Made on 2 January, 2024"])
def test_a_title_above_a_header_may_have_a_number(read, title):
    assert len(read("a.csv", f"{title}\nd0,d1,d2,d3,d4,d5\n{BODY}")) == 3


@pytest.mark.parametrize("top", [",0\n0,", "0\n"])
def test_a_series_of_lists_from_pandas(read, top):
    assert read.vectors("a.csv", top + '"[1, 2, 3]"\n') == [[1, 2, 3]]


def test_word2vec_starts_with_its_shape(read):
    rows = read("a.txt", "2 3\nthe 0.5 1 2\nof 3 4.5 5\n", id_column="column1")
    assert rows == [("the", [0.5, 1, 2], {}), ("of", [3, 4.5, 5], {})]


@pytest.mark.parametrize("ids", [("0", "1"), ("a", "b")])
@pytest.mark.parametrize("form", ["{}", '"{}"', "[{}]"])
@pytest.mark.parametrize(("outer", "inner"), [";|", ",|", "\t|", ",;", "|;", "\t;"])
def test_values_parted_by_another_delimiter(read, outer, inner, form, ids):
    cells = [form.format(inner.join(values)) for values in (["0.5", "-1", "2"], ["3", "4.25", "5"])]
    body = "".join(f"{key}{outer}{cell}\n" for key, cell in zip(ids, cells, strict=True))
    expected = [(ids[0], [0.5, -1, 2], {}), (ids[1], [3, 4.25, 5], {})]
    for title in ("", "Embeddings\n"):
        content = f"{title}item{outer}vectors\n{body}"
        assert read("a.csv", content, id_column="item") == expected
    assert "delimiter=" in read.refusal("a.csv", body)
    assert read("a.csv", delimiter=outer, id_column="column1") == expected


@pytest.mark.parametrize("outer", " :^")
def test_a_rare_delimiter_around_the_vectors_is_asked_about(read, outer):
    content = "item,vectors\n0,0.5|-1|2\n1,3|4.25|5\n".replace(",", outer)
    assert "delimiter=" in read.refusal("a.csv", content)
    assert read("a.csv", delimiter=outer, id_column="item")[0] == ("0", [0.5, -1, 2], {})


def test_a_header_that_fits_only_the_other_delimiter_is_not_taken_for_a_title(read):
    assert "delimiter=" in read.refusal("a.csv", "item,vectors\n0,5|1|2\n1,3|4|5\n")


def test_lists_with_commas_in_a_file_with_no_header(read):
    rows = read("a.csv", "7;0.5,1,2\n8;3,4.5,5\n", id_column="column1")
    assert rows == [("7", [0.5, 1, 2], {}), ("8", [3, 4.5, 5], {})]


@pytest.mark.parametrize("table", ["1,0.5,2.5\n2,1.5,3.5\n", "0,7,9\n1,8,3\n2,5,5\n"])
def test_ids_without_a_header_do_not_join_the_vector(read, table):
    assert "vector_column=column2..column3" in read.refusal("a.csv", table)


def test_a_first_row_with_only_its_id_is_not_taken_for_a_title(read):
    assert "row 1 has only 'a'" in read.refusal("a.csv", "a,,,,,,\n" + NAMED, id_column="column1")
    assert len(read("a.csv", "Embeddings,,,,,\n" + BODY)) == 3


def test_decimal_commas_in_a_list_do_not_make_the_header_a_title(read):
    content = "id;vector\na;0,5 0,25 0,75\nb;0,1 0,2 0,3\n"
    assert "delimiter=;" in read.refusal("a.csv", content, vector_column="column2", id_column="")
    assert "row 2, column 'vector'" in read.refusal("a.csv", delimiter=";")


@pytest.mark.parametrize(("name", "cells"), [("item_id", ("a", "b")), ("sku", (101, 205))])
def test_a_name_beside_numbered_columns_makes_a_header(read, name, cells):
    text = f"{name},0,1,2\n{cells[0]},0.5,1,2\n{cells[1]},3,4,5\n"
    assert read("a.csv", text, id_column=name) == [
        (str(cells[0]), [0.5, 1, 2], {}),
        (str(cells[1]), [3, 4, 5], {}),
    ]
