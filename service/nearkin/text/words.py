"""Splits text into words, in any language, without regard to case or accents.

This file brings the characters outside ASCII to their plain forms. native/text/words.h then says
where words begin and end.

Stored segments hold these words, so a change to them needs a new `Analyzer.signature`.
"""

import operator
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

import regex

from nearkin import _native
from nearkin.arrays import Positions

# Scripts that put no spaces between words. Each character is a word, and so is each adjacent pair.
_UNSPACED = regex.compile(
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{N}\p{M}]]+",
    regex.V1,
)
_SEPARATOR = regex.compile(r"[^\w\p{ASCII}]")
# Accents, Hebrew and Arabic vowel points, and what cannot be seen. Cyrillic's short i is a letter.
_IGNORED = regex.compile(
    r"[[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]&&\p{Mn}]\p{Default_Ignorable_Code_Point}]"
    r"(?<!\u0438\u0306)",
    regex.V1,
)
# Letters that Unicode does not take apart, and the hyphen and minus of typeset text.
_PLAIN_FORMS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2010": "-", "−": "-"}
)
_LONGEST_CACHED = 32  # a longer run is a sentence, and will hardly come again


def words_of(text: str) -> list[str]:
    return _native.split_words(text, _fold)


def number_words(texts: Iterable[str]) -> tuple[list[str], Positions, Positions]:
    """The distinct words, each word as its place among those, and how many each text has."""
    cached = lru_cache(2**17)(_fold)
    words = _native.NumberedWords(
        lambda run: (_fold if len(run) > _LONGEST_CACHED else cached)(run)
    )
    for text in texts:
        words.add(text)
    return words.take()


def _fold(run: str) -> str:
    """Of characters outside ASCII. Those that are still outside it afterwards are in words."""
    run = normalize("NFKD", normalize("NFKD", run.replace("™", " ")).casefold())
    run = normalize("NFC", _IGNORED.sub("", run).translate(_PLAIN_FORMS))
    return _UNSPACED.sub(_spaced_out, _SEPARATOR.sub(" ", run))


def _spaced_out(found: regex.Match[str]) -> str:
    run = found[0]
    return " ".join(["", *run, *map(operator.add, run, run[1:]), ""])
