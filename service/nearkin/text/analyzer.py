"""From an index's text fields, and from a query, to terms. A term is the hash of a word's stem."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from typing import NamedTuple
from unicodedata import normalize

import msgspec
import numpy as np
import regex
import Stemmer
from xxhash import xxh3_64_intdigest

from nearkin.arrays import Array, Positions
from nearkin.documents import Document, reach
from nearkin.errors import Invalid
from nearkin.text.stems import stemmer
from nearkin.text.words import number_words, words_of

MOST_TEXT_FIELDS = 16  # a posting has a bit for each
MOST_QUERY_CHARACTERS, MOST_QUERY_WORDS = 32_768, 4096
_UNSTEMMED = ("none", "chinese", "japanese", "korean")
LANGUAGES = (*_UNSTEMMED, *Stemmer.algorithms())

# They say nothing of what an English question is about, and some are rare enough to outweigh it.
STOP_WORDS = frozenset(
    words_of(
        "a about an and are as at be by can did do does for from how i in is it me my of on or "
        "should that the this to was we what when where which who why with you"
    )
)
# Spelt so, one is a name or is not English: "IT budget", "vitamin A", "thé vert".
_SPELT_OTHERWISE = regex.compile(
    r"(?<![\p{Latin}\d_])(?:(?!AND|OR)[A-Z]{2,6}|(?<=\w ?)A|[A-Za-z]{0,5}[À-ž][A-Za-z]{0,5})"
    r"(?![\p{Latin}\d_])"
)
_HAS_FINAL_CAPITAL = re.compile(r"[A-Z](?![a-z])").search  # which is much quicker to rule out
_IS_IDENTIFIER = re.compile(r"[\d_]|::").search


class RowTerms(NamedTuple):
    """The terms of some rows, end to end."""

    distinct: Array  # sorted
    ranks: Positions  # each term, as its place among those
    sizes: Positions  # how many there are in each part of each row; a text's parts are its fields


class Analyzer(NamedTuple):
    """Which metadata fields of a row are its text, and the language by which words are stemmed."""

    fields: tuple[str, ...]  # sorted
    language: str = "none"

    @property
    def signature(self) -> str:
        """Differs between analyzers whose terms may differ."""
        return msgspec.json.encode(self).decode()

    def terms(self, words: list[str]) -> list[int]:
        if self.language not in _UNSTEMMED:
            stem = stemmer(self.language)
            words = [w if not w.isalpha() and _IS_IDENTIFIER(w) else stem(w) for w in words]
        return list(map(xxh3_64_intdigest, map(str.encode, words)))

    def query_terms(self, text: str, where: str) -> list[int]:
        """A term counts as often as it comes. Among plain words, an identifier comes three times.

        English stop words are left out, unless the language is another.
        """
        words = checked_words(text, where)
        if self.language in ("none", "english"):
            words = _without_stop_words(words, text)
        if not "".join(words).isalnum():
            identifiers = list(filter(_IS_IDENTIFIER, filterfalse(str.isalnum, words)))
            words += 2 * identifiers if len(identifiers) < len(words) else []
        return self.terms(words)

    def analyze(self, metadata: Iterable[list[bytes]]) -> RowTerms:
        """The strings that a field's path leads to are its text. Other values have no words.

        Takes the rows' stored metadata, in chunks.
        """
        words, numbers, sizes = number_words(self._texts(metadata))
        distinct, ranks = np.unique(np.array(self.terms(words), np.uint64), return_inverse=True)
        by_row = sizes.reshape(-1, len(self.fields))
        return RowTerms(distinct, ranks.astype(np.uint32)[numbers], by_row)

    def _texts(self, metadata: Iterable[list[bytes]]) -> Iterator[str]:
        """A text for each field of each row."""
        paths = [field.split(".") for field in self.fields]
        for document in chain.from_iterable(map(_decode_all, metadata)):
            for steps in paths:
                text = document.get(steps[0]) if len(steps) == 1 else None
                if type(text) is not str:
                    text = " ".join([v for v in reach(document, steps) if isinstance(v, str)])
                yield text


def checked_words(query: str, where: str) -> list[str]:
    if len(query) > MOST_QUERY_CHARACTERS:
        raise Invalid(
            f"{where} has {len(query)} characters, over the limit of {MOST_QUERY_CHARACTERS}"
        )
    if len(words := words_of(query)) > MOST_QUERY_WORDS:
        raise Invalid(f"{where} has {len(words)} words, over the limit of {MOST_QUERY_WORDS}")
    return words


def _without_stop_words(words: list[str], query: str) -> list[str]:
    """All the words, if there are no others. In a query that is all capitals, none is a name."""
    others = list(filterfalse(STOP_WORDS.__contains__, words))
    if len(others) in (0, len(words)):
        return words
    if query.isascii() and (query.isupper() or not _HAS_FINAL_CAPITAL(query)):
        return others
    marked = words_of(" ".join(_SPELT_OTHERWISE.findall(normalize("NFKC", query))))
    return others + list(filter(STOP_WORDS.__contains__, marked))


def _decode_all(stored: list[bytes]) -> list[Document]:
    documents: list[Document] = msgspec.json.decode(
        b"[%s]" % b",".join([s or b"{}" for s in stored])
    )
    return documents
