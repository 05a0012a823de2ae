"""Splits text into words, in any language, without regard to case or accents.

Underscores, and points between digits, are part of a word: TIME_WAIT and 1.2.3 are one each. Where
words are joined, as in ERR-4012 or std::vector, each adjacent pair is a word too. So it is with the
characters of scripts that put no spaces between words, such as Chinese and Japanese.

Stored segments hold these words, so a change to them needs a new `Analyzer.signature`.
"""

import operator
from unicodedata import normalize

import regex

_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{N}\p{M}]]"
)
_SPACED = rf"[\w--{_UNSPACED}]"
_LANGUAGE_NAME = rf"[a-z](?:\+\+|\#)(?!{_SPACED})"  # C++ and C#
_RUN = regex.compile(
    rf"({_LANGUAGE_NAME}|{_SPACED}++(?:(?:[-.]|::){_SPACED}++)*+)|({_UNSPACED}++)", regex.V1
)
_JOINT = regex.compile(r"(-|::|(?<!\d)\.|\.(?!\d))")
_VERSION_MARK = regex.compile(rf"(?<!{_SPACED})v(?=\d++\.\d)", regex.V1)
# Accents, Hebrew and Arabic vowel points, and what cannot be seen. Cyrillic's short i is a letter.
_IGNORED = regex.compile(
    r"(?!(?<=\u0438)\u0306)[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]&&\p{Mn}]"
    r"|\p{Default_Ignorable_Code_Point}",
    regex.V1,
)
# Letters that Unicode does not take apart, and the hyphen and minus of typeset text.
_PLAIN_FORMS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2010": "-", "−": "-"}
)
_PUNCTUATION = ".,;:!?()[]{}<>\"'`*-/=|\\"


def words_of(text: str) -> list[str]:
    words = []
    for piece in text.split():
        if piece.isalnum() and piece.isascii():
            words.append(piece.lower())
        else:
            words += words_of_piece(piece)
    return words


def words_of_piece(piece: str) -> list[str]:
    """Of text that has no space in it."""
    piece = piece.strip(_PUNCTUATION)
    if not piece.isascii():
        return _split(_fold(piece))
    return [piece.lower()] if piece.isalnum() else _split(piece.lower())


def _fold(text: str) -> str:
    text = normalize("NFKD", normalize("NFKD", text.replace("™", " ")).casefold())
    return normalize("NFC", _IGNORED.sub("", text).translate(_PLAIN_FORMS))


def _split(folded: str) -> list[str]:
    if "." in folded and "v" in folded:
        folded = _VERSION_MARK.sub("", folded)
    words: list[str] = []
    for spaced, unspaced in _RUN.findall(folded):
        if unspaced:
            words += [*unspaced, *map(operator.add, unspaced, unspaced[1:])]
        elif spaced.isalnum() or spaced.isidentifier():
            words.append(spaced)
        else:
            parts = _JOINT.split(spaced)
            words += parts[::2]
            words += ["".join(parts[at : at + 3]) for at in range(0, len(parts) - 2, 2)]
    if "_" in folded:  # underscores around a word may be emphasis, so it counts without them too
        words += [bare for word in words if (bare := word.strip("_")) and bare != word]
    return words
