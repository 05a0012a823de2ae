"""What counts as a word, and as the same word."""

import json

import numpy as np
import pytest

from nearkin.text.analyzer import LANGUAGES, Analyzer
from nearkin.text.words import number_words, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Sockets in TIME_WAIT, (see O_NOATIME).", "sockets in time_wait see o_noatime"),
        ("v1.2.3, 10.0.0.1 and 0x80070005.", "1.2.3 10.0.0.1 and 0x80070005"),
        ("nginx-v1.24.0", "nginx 1.24.0 nginx-1.24.0"),
        ("CVE-2021-44228", "cve 2021 cve-2021 44228 2021-44228"),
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
        ("v2 dev1.2 v1.x 3.x \uff561.2", "v2 dev1.2 v1 x v1.x 3 x 3.x 1.2"),
        ("a:b a:::b x-- ___ one\0two\u00a0it\u2019s", "a b a b x ___ one two it s"),
        (" ?! -- … ", ""),
    ],
)
def test_words(text, words):
    assert words_of(text) == words.split()


def test_words_of_any_length_are_numbered_once_each():
    rng = np.random.default_rng(0)
    drawn = [
        "".join(rng.choice(list("ab東"), rng.integers(1, 20), p=[0.6, 0.38, 0.02]))
        for _ in range(5000)
    ]
    texts = [" ".join(drawn[at : at + 50]) for at in range(0, len(drawn), 50)] + ["", "東京" * 40]
    words, numbers, sizes = number_words(texts)
    each = list(map(words_of, texts))
    assert [words[number] for number in numbers] == [word for some in each for word in some]
    assert sizes.tolist() == list(map(len, each))
    assert len(set(words)) == len(words) > 1000


def terms(text, language):
    return Analyzer(("text",), language).terms(words_of(text))


def test_a_language_stems_words_but_not_identifiers():
    assert terms("running connections", "english") == terms("runs connected", "english")
    assert terms("running", "none") != terms("runs", "none")
    assert terms("max_connections", "english") != terms("max_connection", "english")
    assert terms("Häuser", "german") == terms("haus", "german")
    assert all(len(terms("two words", language)) == 2 for language in LANGUAGES)


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("catalan", "configuració configuracions configurar"),
        ("czech", "nový nového nových novými"),
        ("french", "installé installée installées installer"),
        ("french", "premier première premières"),
        ("hungarian", "könyv könyvből könyvként"),
        ("polish", "plik plików pliki"),
        ("portuguese", "informação informações informar"),
        ("romanian", "informație informații informează"),
    ],
)
def test_forms_with_accented_endings_share_a_stem_however_they_are_typed(language, forms):
    plain = " ".join(words_of(forms))
    assert len(set(terms(f"{forms} {plain} {forms.upper()}", language))) == 1


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("Is it in the IT budget?", "budget it"),
        ("WHO guidelines for a CAN bus", "guidelines bus who can"),
        ("A lack of vitamin A", "lack vitamin a"),
        ("维生素A", "维生素 a"),
        ("IT部门", "部门 it"),
        ("thé vert", "vert the"),
        ("the\u0301 vert", "vert the"),
        ("Can I use cats AND dogs OR the café", "use cats dogs cafe"),
        ("WHAT IS A SOCKET", "socket"),
    ],
)
def test_a_stop_word_counts_if_it_is_spelt_as_a_name_or_with_an_accent(query, kept):
    assert Analyzer(("text",)).query_terms(query, "text") == terms(kept, "none")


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
