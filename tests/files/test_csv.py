import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from nearkin.formats import FileOptions, describe
from tests.support.server import b64

LISTS = 'id,vector,text,year\n007,"[0.5, -1, 2]",café,1999\nb,"[3, 4.25, 5]","x, ""y""",\n'
WIDE = 'id,d0,d1,d2,text,year\n007,0.5,-1,2,café,1999\nb,3,4.25,5,"x, ""y""",\n'
ROWS = [
    ("007", [0.5, -1, 2], {"text": "café", "year": 1999}),
    ("b", [3, 4.25, 5], {"text": 'x, "y"'}),
]
VECTORS = [vector for _, vector, _ in ROWS]

SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "header case": lambda text: text.replace("id,vector", "ID,Vector").replace("id,d0", "Id,D0"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "empty rows": lambda text: text.replace("\n", "\n,,,\n,,,,,\n"),
    "title": lambda text: "Embeddings of 2024\n\n" + text,
    "padded title": lambda text: "Report" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "sep line": lambda text: "\ufeffsep=,\r\n" + text,
    "empty last column": lambda text: text.replace("\n", ",\n"),
    "spaced quotes": lambda text: text.replace(',"', ',  "').replace('",', '" ,'),
    "spaced header": lambda text: text.replace(",text,", ", text ,").replace(",café", ", café"),
}


@pytest.mark.parametrize("table", [LISTS, WIDE], ids=["lists", "wide"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_every_way_of_saving_gives_the_same_rows(read, table, saving):
    assert read("a.csv", SAVINGS[saving](table)) == ROWS
    assert read("a.csv", dimension=3) == ROWS


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_the_delimiter_and_decimal_mark_are_found(read, delimiter, name):
    lists = 'id;vector;text;year\n007;[0.5, -1, 2];café;1999\nb;[3,4.25,5];"x, ""y""";\n'
    wide = 'id;d0;d1;d2;text;year\n007;0,5;-1;2;café;1999\nb;3;4,25;5;"x, ""y""";\n'
    for table in (lists, wide):
        assert read(name, table.replace(";", delimiter)) == ROWS


def test_gzip_and_other_encodings(read):
    assert read("a.csv.gz", gzip.compress(LISTS.encode())) == ROWS
    assert "complete .csv.gz" in read.refusal("a.csv.gz", gzip.compress(LISTS.encode())[:-9])
    for encoding, line in [("cp1252", 2), ("utf-16", 1)]:
        message = read.refusal("a.csv", LISTS.encode(encoding))
        assert f"line {line} is not utf-8" in message
        assert f"encoding={encoding}" in message
        assert read("a.csv", encoding=encoding) == ROWS


@pytest.mark.parametrize(
    "cell",
    [np.ndarray.tolist, lambda v: v, list, tuple, repr, b64, lambda v: [v.tolist()]]
    + [lambda v, by=by: by.join(map(str, v)) for by in ", "],
)
def test_vectors_as_pandas_prints_them(read, embeddings, cell):
    vectors = embeddings.rows[:30]
    frame = pd.DataFrame({"n_tokens": range(30), "embedding": [cell(v) for v in vectors]})
    frame.to_csv(read.save("a.csv"))
    rows = read("a.csv")
    np.testing.assert_allclose([vector for _, vector, _ in rows], vectors, atol=1e-7)
    assert [(i, metadata) for i, _, metadata in rows] == [
        (None, {"n_tokens": n}) for n in range(30)
    ]


def test_a_vector_that_numpy_has_abridged_is_explained(read):
    pd.DataFrame({"embedding": [np.ones(1536)]}).to_csv(read.save("a.csv"))
    for dimension in (None, 1536):
        assert "row 2, column 'embedding' has '...'" in read.refusal("a.csv", dimension=dimension)


def test_lists_of_text_as_numpy_prints_them(read):
    tags = [["a"], ["a", "b"], [], ["it's", 'a "b" "c"', " ", "\\"], ["wrapped"] * 30]
    for cell in (list, lambda words: np.array(words, object)):
        pd.DataFrame({"vector": "[1,2]", "tags": list(map(cell, tags))}).to_csv(read.save("a.csv"))
        assert [row[2]["tags"] for row in read("a.csv")] == tags


@pytest.mark.parametrize("header", ["d0,d1,d2", "x,y,z"])
def test_values_with_a_plus_sign_stay_in_the_vector(read, header):
    assert read.vectors("a.csv", f"{header}\n+0.5,-1.0,+2.0e0\n+3.0,+4.25,+5.0\n") == VECTORS


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("embedding,lat,lon\n,1.5,2.5\n", "row 2, column 'embedding' is empty"),
        ("Vector,lat,lon\n\\x0000803f,1.5,2.5\n", "row 2, column 'Vector' has"),
        ("d0,d1,d2,d3,d4\n0.5,−1,2.5,−3,−4\n", "row 2, column 'd1' is '−1'"),
    ],
)
def test_a_vector_that_cannot_be_read_does_not_give_way_to_other_numbers(read, table, cause):
    assert cause in read.refusal("a.csv", table)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_a_bare_matrix_from_pandas(read, embeddings, index, header):
    vectors = embeddings.rows[:30, :12]
    pd.DataFrame(vectors).to_csv(read.save("a.csv"), index=index, header=header)
    if index and not header:
        assert "vector_column=column2..column13" in read.refusal("a.csv")
        assert "id_column=" in read.refusal("a.csv", dimension=12)
        assert read.vectors("a.csv", id_column="column1") == vectors.tolist()
    else:
        assert read.vectors("a.csv") == read.vectors("a.csv", dimension=12) == vectors.tolist()


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"delimiter": "\t", "header": "x\ty\tz"}]
)
def test_numpy_savetxt(read, options):
    np.savetxt(read.save("a.txt"), VECTORS, **options)
    assert read.vectors("a.txt") == VECTORS


def test_an_unnamed_index_is_the_id_only_if_it_is_text(read):
    for labels, ids, metadata in [
        (["x", "y"], ["x", "y"], {}),
        ([0, 1], [None, None], {}),
        ([297, 5], [None, None], {"index": 297}),
    ]:
        pd.DataFrame({"vector": VECTORS}, labels).to_csv(read.save("a.csv"))
        rows = read("a.csv")
        assert ([row[0] for row in rows], rows[0][2]) == (ids, metadata)


def test_what_postgres_copy_writes(read, postgres):
    import psycopg

    query = """SELECT * FROM (VALUES
        (1, '[0.5,-1,2]', '{0.5,-1,2}'::real[], '"so" it is', true, '{"a": [1]}'::jsonb),
        (2, '[3,4.25,5]', '{3,4.25,5}', NULL, false, NULL)
    ) t(id, embedding, plain, body, ok, metadata)"""
    expected = [
        ("1", VECTORS[0], {"body": '"so" it is', "ok": True, "a": [1]}),
        ("2", VECTORS[1], {"ok": False}),
    ]
    with psycopg.connect(postgres.new_database()) as connection:
        for how in ("csv", "text"):
            with connection.cursor().copy(
                f"COPY ({query}) TO STDOUT (FORMAT {how}, HEADER)"
            ) as out:
                written = b"".join(out)
            assert read("a.csv", written, ignore=("plain",)) == expected
            assert read("a.csv", vector_column="plain", ignore=("embedding",)) == expected


def test_a_file_with_no_header_must_say_which_column_is_the_id(read):
    table = "a\t[0.5,-1,2]\tfirst\nb\t[3,4.25,5]\tsecond\n"
    assert "id_column=column1" in read.refusal("a.tsv", table)
    assert read("a.tsv", id_column="column1")[0] == ("a", VECTORS[0], {"column3": "first"})
    assert read("a.tsv", id_column="")[1] == (
        None,
        VECTORS[1],
        {"column1": "b", "column3": "second"},
    )


def test_a_column_has_one_type_however_late_its_odd_cell_comes(read):
    head = "vector,zip,n,flag,country,tags,phone\n"
    row = "\"[1,2]\",12345,{},TRUE,NA,\"['a', 'b']\",+4412\n"
    padding = '"[1,2]",1,1,false,' + "x" * 3000 + ",,\n"
    rows = read("a.csv", head + row.format(2**63 - 1) + padding * 1000 + '"[1,2]",01234,NA,,,,\n')
    assert rows[0][2] == {
        "zip": "12345",
        "n": 2**63 - 1,
        "flag": True,
        "country": "NA",
        "tags": ["a", "b"],
        "phone": "+4412",
    }
    assert rows[-1][2] == {"zip": "01234"}


def test_numbers_as_spreadsheets_format_them(read):
    for by, cells in [(",", ['"1,234.5"', '"12,000"']), (";", ["1.234,5", "12\xa0000"])]:
        table = f"vector{by}n\n" + "".join(f"[1 2]{by}{cell}\n" for cell in [*cells, "#DIV/0!"])
        assert [row[2] for row in read("a.csv", table)] == [{"n": 1234.5}, {"n": 12000}, {}]


@pytest.mark.parametrize(
    ("ending", "what"),
    [
        ("Total,5,6", "totals"),
        ("Average,1.67,2", "averages"),
        ("Total:,5,6\nAverage:,1.67,2\n", "totals"),
        ("Median,1,2", "medians"),
        ("MIN,1,0\nMAX,3,4", "minima"),
        ("Maximum,3,4", "maxima"),
        ("count,3,3", "counts"),
        ("St. dev.,1.15,2", "deviations"),
        ("mean,1.667,2\nStdev,1.15,2\n,,\n", "averages"),
    ],
)
def test_a_row_of_totals_or_averages_is_not_taken_for_a_vector(read, ending, what):
    table = "id,x,y\na,1,2\nb,3,4\nc,1,0\n" + ending
    assert f"row 5 holds the {what}" in read.refusal("a.csv", table)


def test_an_average_is_of_the_whole_file(read):
    rows = "".join(f"{'w' * 3200},{n},1\n" for n in range(701))
    assert "row 703 holds the averages" in read.refusal("a.csv", f"text,x,y\n{rows}Avg,350,1")


@pytest.mark.parametrize(
    "table",
    [
        "id,x,y\na,1,2\nb,3,4\ntotal,5,6",
        "id,x,y\na,1,2\nb,3,4\nmiddle,2,3",
        "id,x,y\na,1,2\nb,3,4\nmax,2,3",
        "id,x,y\na,0.001,0.002\nb,0.003,-0.004\naverage,-0.002,0.003",
        "pooling,x,y\nmean,1,2\nmean,3,4\nmean,2,3",
    ],
)
def test_a_row_that_only_resembles_a_summary_is_kept(read, table):
    assert len(read("a.csv", table)) == 3


@pytest.mark.parametrize("rows_above", [0, 1400])
def test_spaces_around_a_quoted_cell_are_not_part_of_it(read, rows_above):
    texts = {
        ' "hello"': "hello",
        ' "x, ""y""" ': 'x, "y"',
        ' "so" it is': ' "so" it is',
        '"a, ""b"",\nc, "","': 'a, "b",\nc, ",',
    }
    table = "x,y,text\n" + f"1,2,{'w' * 3200}\n" * rows_above
    table += "".join(f"1,2,{cell}\n" for cell in texts)
    assert [row[2]["text"] for row in read("a.csv", table)[rows_above:]] == list(texts.values())
    assert f"row {rows_above + 7} has 2 columns" in read.refusal("a.csv", table + "\n1,2\n")


def test_a_hash_is_not_taken_for_base64(read):
    assert read.vectors("a.csv", f"vector_id,x,y\n{'ab' * 16},1,2") == [[1, 2]]


def test_numbered_columns_go_by_their_numbers(read):
    assert read.vectors("a.csv", "d1,d10,d2\n1,10,2\n") == [[1, 2, 10]]


def test_columns_can_be_chosen(read):
    table = "key,x,y,z,price,note\na,1,2,3,9.5,n\n"
    assert "4 numeric columns" in read.refusal("a.csv", table, dimension=3)
    options = {"id_column": "KEY", "vector_column": "x..z", "ignore": ("no*",)}
    assert read("a.csv", **options) == [("a", [1, 2, 3], {"price": 9.5})]
    layout = describe(read.save("a.csv"), FileOptions("csv", **options))
    assert (layout.dimension, layout.id_column, layout.vector_column) == (3, "key", "x..z")
    assert "the columns are 'key', 'x'" in read.refusal("a.csv", id_column="sku")


@pytest.mark.parametrize(
    ("table", "option", "settled", "first"),
    [
        ('a_vector,b_vector\n"[1,2]","[3,4]"\n', "vector_column=b_vector", "b_vector", [3, 4]),
        ("a1,a2,b1,b2\n1,2,3,4\n", "vector_column=b1..b2", "b*", [3, 4]),
        ("x,y,z,s1,s2\n1,2,3,4,5\n", "vector_column=s1..s2", "x..z", [1, 2, 3]),
        ("0,1,2\n3,4,5\n", "header=false", False, [0, 1, 2]),
        ("x;y\n1,250;2,500\n", "decimal=,", ",", [1.25, 2.5]),
        ("x,y,label\n" + "0.5,1.5,3\n" * 20, "vector_column=x..y", "x..y", [0.5, 1.5]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, table, option, settled, first):
    assert option in read.refusal("a.csv", table)
    assert read.vectors("a.csv", **{option.partition("=")[0]: settled})[0] == first


@pytest.mark.parametrize("good_rows", [2, 700])
@pytest.mark.parametrize(
    ("header", "good", "bad", "cause"),
    [
        ("id,x,y", "a,1,2", "b,1,oops", "row {}, column 'y' is 'oops'"),
        ("id,x,y", "a,1,2", "b,,2", "row {}, column 'x' is empty"),
        ("id,x,y", "a,1,2", "b,1,nan", "row {}, column 'y' is nan"),
        ("id,x,y", "a,1,2", "b,1e39,2", "row {}, column 'x' is inf"),
        ("id,x,y", "a,1,2", ",1,2", "row {}, column 'id' is empty"),
        ("id,x,y", "a,1,2", "1.23457E+15,1,2", "row {}, column 'id' is '1.23457E+15': a spread"),
        ("id,x,y", "a,1,2", "b,1", "row {} has 3 columns, but the first has 4"),
        ("id,x,y", "a,1,2", '"b,1,2', "line {} has a double quote"),
        ("id;x;y", "a;0,5;2,5", "b;1.000;2", "row {}, column 'x' is '1.000'"),
        ("id,v", 'a,"[1,2]"', 'b,"[1,2,3]"', "row {}, column 'v' has 3 values, but 2 were"),
        ("id,v", 'a,"[1,2]"', 'b,"[1,x]"', "row {}, column 'v' has 'x' at position 1"),
        ("id,v", 'a,"[1,2]"', 'b,"[1,2"', "row {}, column 'v' is cut short"),
        ("id,v", 'a,"[1,2]"', "b,", "row {}, column 'v' is empty"),
    ],
)
def test_an_error_names_the_row_as_a_spreadsheet_shows_it(
    read, good_rows, header, good, bad, cause
):
    by = header[2]
    lines = ["Title", header + by + "text", "", " ", *[good + by + "w" * 3200] * good_rows]
    lines += [bad + by + "w", good + by + "w"]
    assert cause.format(len(lines) - 1) in read.refusal("a.csv", "\n".join(lines))


def test_a_quote_between_tabs_swallows_no_rows(read):
    table = 'vector\ttext\n[1,2]\t"open\n[3,4]\tplain\n'
    assert [row[2]["text"] for row in read("a.tsv", table)] == ['"open', "plain"]
    rows = read("a.tsv", table + '[5,6]\tshut"\n')
    assert [row[2]["text"] for row in rows] == ['"open', "plain", 'shut"']

    texts = ["two\nlines", "a\ttab\nand a line", 'a "quote"', "if x {\n\t\treturn"]
    for vector in ([1, 2], np.linspace(0, 1, 12)):  # numpy breaks its line
        frame = pd.DataFrame({"id": list("abcd"), "vector": [vector] * 4, "text": texts})
        frame.to_csv(read.save("a.tsv"), sep="\t", index=False)
        assert [row[2]["text"] for row in read("a.tsv")] == texts


def test_a_header_that_names_few_of_its_columns_asks_for_the_id(read):
    table = "word,embedding,,,\na,0.5,1,2,3\nb,1.5,2,3,4\n"
    assert "id_column=column1" in read.refusal("a.csv", table)
    assert read("a.csv", id_column="column1")[0] == ("a", [0.5, 1, 2, 3], {})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("id,vector\n", "no rows"),
        ("\n\n", "no rows"),
        ("id,text\n1,a\n", "none of the columns"),
        ("x,y,x\n1,2,3\n", "two columns named 'x'"),
        ("x,y,z\n9,2,3,4\n5,6,7,8\n", "row 2 has 4 columns"),
        ("id,vector\na,[1,2,3]\n", "double quotes"),
        (b"PK\x03\x04...", ".xlsx"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        pytest.param("x" * 2**22, "the limit for one row", id="endless"),
    ],
)
def test_what_is_no_table_of_vectors(read, content, cause):
    assert cause in read.refusal("a.csv", content)


@pytest.mark.parametrize(
    "text", ["x,y,year\n0.5,1.5,1999\n2.5,-1,2004\n", "n,x,y\n1,0.5,2.5\n2,1.5,3\n3,2.5,1\n"]
)
def test_a_year_or_a_count_does_not_join_the_vector_of_a_few_rows(read, text):
    assert "vector_column=x..y" in read.refusal("few.csv", text)


def test_columns_that_pandas_renamed_for_having_one_name_are_one_vector(read):
    assert read.vectors("same.csv", "id,v,v.1,v.2\na,0.5,1.5,2.5\n") == [[0.5, 1.5, 2.5]]


def test_no_row_is_lost_or_repeated_around_a_late_line_of_spaces(read):
    rows = [f"{n},1,2,{'w' * 3200}\n" for n in range(1500)]
    table = "".join(["id,x,y,text\n", "\n", *rows[:1400], "  \n", *rows[1400:]])
    assert [row[0] for row in read("a.csv", table)] == list(map(str, range(1500)))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_line_break_in_a_cell_is_kept_as_it_was_written(read, ending):
    texts = ["a\r\nb", "c\rd", "e\nf"]
    table = ending.join(["x,y,text", *(f'1,2,"{text}"' for text in texts), ""])
    for content, encoding, more in [
        (table, "utf-8", []),
        (table, "utf-16", []),
        (f"{table} {ending}", "utf-8", []),
        (f'{table}1,2, "g" {ending}', "utf-8", ["g"]),
    ]:
        rows = read("a.csv", content.encode(encoding), encoding=encoding)
        assert [row[2]["text"] for row in rows] == texts + more


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_long_cell_of_many_quotes_is_read_when_the_delimiter_is_given(read, delimiter):
    text = 'say "so" ' * 30_000
    table = pd.DataFrame({"x": [1], "y": [2], "text": [text]}).to_csv(sep=delimiter, index=False)
    raised = csv.field_size_limit(2**17)  # the default, which earlier reads will have changed
    try:
        assert read("a.csv", table, delimiter=delimiter) == [(None, [1, 2], {"text": text})]
    finally:
        csv.field_size_limit(raised)


@pytest.mark.parametrize("after", ["z", "\r\nz", ""])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_line_break_in_a_cell_is_kept_where_two_blocks_meet(read, name, after):
    start = "x,y,text\r\n" + f"1,2,{'w' * 4000}\r\n" * 500 + '1,2,"'
    text = "v" * (2**21 - len(start) - 1) + "\r\n" + after
    content = f'{start}{text}"\r\n1,2,last\r\n'.encode()
    rows = read(name, gzip.compress(content) if name.endswith("gz") else content)
    assert [row[2]["text"] for row in rows] == ["w" * 4000] * 500 + [text, "last"]
