"""The terms that the stored postings of a segment of format 1 lack.

They are of two kinds: those under a field whose name has a dot, and the instants of times. Each
kind is built in memory when a filter first needs it, and kept while the segment is open. Upkeep
soon rewrites the segment, and stores them.
"""

import re
import threading
from typing import Any

import numpy as np

from nearkin.arrays import chunks
from nearkin.storage.segments.postings import TIME, Postings, add_terms, path_key
from nearkin.storage.texts import Texts
from nearkin.times import ZONED_TIME, instant_key

# Each finds in stored JSON at least the rows that lack such terms, so that no other is parsed.
_DOTTED_NAME = re.compile(rb'\.(?:[^"\\.]|\\.)*+":')
_TIME_VALUE = re.compile(b'"%s"' % ZONED_TIME.pattern.encode())


class MissingTerms:
    """The postings that one segment's file lacks."""

    def __init__(self, metadata: Texts) -> None:
        self._metadata, self._lock = metadata, threading.Lock()
        self._built: dict[re.Pattern[bytes], Postings] = {}

    def of_dotted_names(self) -> Postings:
        return self._of_rows_with(_DOTTED_NAME)

    def of_times(self) -> Postings:
        return self._of_rows_with(_TIME_VALUE)

    def _of_rows_with(self, pattern: re.Pattern[bytes]) -> Postings:
        if pattern not in self._built:
            with self._lock:  # so that filters which arrive together build them once
                if pattern not in self._built:
                    self._built[pattern] = self._build(pattern)
        return self._built[pattern]

    def _build(self, pattern: re.Pattern[bytes]) -> Postings:
        rows = np.arange(len(self._metadata), dtype=np.uint32)
        is_lacking = np.zeros(len(rows), bool)
        for part in chunks(len(rows), 1024):
            is_lacking[part] = list(map(bool, map(pattern.search, self._metadata.get(rows[part]))))
        return Postings.build(self._metadata, rows[is_lacking], _add_missing_terms)


def _add_missing_terms(fields: dict[str, Any], parent: bytes, terms: list[bytes]) -> None:
    for name, field in fields.items():
        if "." in name:
            add_terms({name: field}, parent, terms)
            continue
        for value in field if isinstance(field, list) else (field,):
            if isinstance(value, dict):
                _add_missing_terms(value, path_key(name, parent), terms)
            elif isinstance(value, str) and (instant := instant_key(value)):
                terms.append(path_key(name, parent) + TIME + instant)
