"""What counts as a word, and as the same word."""

import json

import numpy as np
import pytest

from nearkin.text.analyzer import LANGUAGES, Analyzer
from nearkin.text.words import words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Sockets in TIME_WAIT, (see O_NOATIME).", "sockets in time_wait see o_noatime"),
        ("v1.2.3, 10.0.0.1 and 0x80070005.", "1.2.3 10.0.0.1 and 0x80070005"),
        ("nginx-v1.24.0", "nginx 1.24.0 nginx-1.24.0"),
        ("CVE-2021-44228", "cve 2021 44228 cve-2021 2021-44228"),
        ("ERR\u20114012", "err 4012 err-4012"),
        ("std::vector<os.path>", "std vector std::vector os path os.path"),
        ("C++ or C#, not i+1", "c++ or c# not i 1"),
        ("__init__ /etc/hosts", "__init__ init etc hosts"),
        ("Crème BRÛLÉE, cre\u0300me", "creme brulee creme"),
        ("Straße İstanbul Łódź ΟΔΌΣ", "strasse istanbul lodz οδοσ"),
        ("ﬁle ＡＢＣ１ soft\u00adly Java™", "file abc1 softly java"),  # noqa: RUF001
        ("Ёлка новый", "елка новый"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("用Linux内核。", "用 linux 内 核 内核"),
        ("ｶﾞｲﾄﾞを", "ガ イ ド を ガイ イド ドを"),
        (" ?! -- … ", ""),
    ],
)
def test_words(text, words):
    assert words_of(text) == words.split()


def terms(text, language):
    return Analyzer(("text",), language).terms(words_of(text))


def test_a_language_stems_words_but_not_identifiers():
    assert terms("running connections", "english") == terms("runs connected", "english")
    assert terms("running", "none") != terms("runs", "none")
    assert terms("max_connections", "english") != terms("max_connection", "english")
    assert terms("Häuser", "german") == terms("haus", "german")
    assert all(len(terms("two words", language)) == 2 for language in LANGUAGES)


def test_a_query_drops_english_stop_words_and_stresses_identifiers():
    for language, query, kept in [
        ("none", "What does the EINTR do?", "eintr"),
        ("none", "Why O_EXCL in v2.6 fails", "o_excl 2.6 fails o_excl 2.6 o_excl 2.6"),
        ("none", "O_EXCL O_CREAT", "o_excl o_creat"),
        ("none", "The Who", "the who"),
        ("german", "an Bord", "an bord"),
    ]:
        assert Analyzer(("text",), language).query_terms(query, "text") == terms(kept, language)


def test_rows_get_the_terms_of_the_strings_at_each_path():
    analyzer = Analyzer(("a.b", "title"), "english")
    rows = [
        {"title": "Running late, running", "a": [{"b": "x-1"}, {"b": ["東京", 7]}], "other": "no"},
        {"title": ["two", None, "parts"], "a.b": "dotted"},
        {"title": 5},
    ]
    found = analyzer.analyze([[json.dumps(row).encode() for row in rows], [b""]])
    parts = np.split(found.distinct[found.ranks], found.sizes.cumsum()[:-1])
    texts = ["x-1 東京", "Running late, running", "dotted", "two parts", "", "", "", ""]
    assert [part.tolist() for part in parts] == [terms(text, "english") for text in texts]
