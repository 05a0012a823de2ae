"""Stems of words that have lost their accents.

Snowball knows an ending only with its accents, so it would not take "informacoes" for a form of
"informacao". The common endings therefore get theirs back first. Going by the plain word alone, a
text and a query meet whichever of them was typed with accents.

Stored segments hold these stems, so a change to them needs a new `Analyzer.signature`.
"""

import re
from collections.abc import Callable
from functools import cache

import Stemmer

from nearkin.text.words import words_of

# Left out are endings whose plain form is often another word's, as in most of Spanish and Turkish.
_ACCENTED_ENDINGS = {
    "catalan": "ació ició cció",
    "czech": "ého ému ých ým ými ích ího ímu ím ími ách ám ům ové",
    "french": "ée ées ière ières",
    "hungarian": "ként ból ről ról tól ának ének ánál énél ában ében ából éből",
    "polish": "ów ący ąca ące ącego ącej ących ącym ącymi ać eć ić ał ała ało ały ił iła iło iły",
    "portuguese": "ação ações ução uções ável ível ência ências ância",
    "romanian": "ează ește ească ație ația ației ații ațiile ați eți iți ând",
}


def stemmer(language: str) -> Callable[[str], str]:
    """A function from a word to its stem. One must not be shared by threads."""
    stem: Callable[[str], str] = Stemmer.Stemmer(language, 0).stemWord
    if language not in _ACCENTED_ENDINGS:
        return stem
    find_ending, spellings, without_accents = _endings(language)

    def stem_with_accents(word: str) -> str:
        if found := find_ending(word):
            word = word[: found.start()] + spellings[found[0]]
        return stem(word).translate(without_accents)

    return stem_with_accents


@cache
def _endings(
    language: str,
) -> tuple[Callable[[str], re.Match[str] | None], dict[str, str], dict[int, str]]:
    """A search for a word's longest ending, each one's spelling, and the plain form of letters."""
    endings = _ACCENTED_ENDINGS[language].split()
    spellings = {words_of(ending)[0]: ending for ending in endings}
    plain = {ord(letter): words_of(letter)[0] for letter in "".join(endings)}
    return re.compile(f"(?:{'|'.join(spellings)})$").search, spellings, plain
