"""The terms that the stored postings of a segment of format 1 lack.

They are those under a field whose name has a dot, the instants of times, and the marks for strict
conditions. When a filter first needs any, the postings are built again in memory, and kept while
the segment is open. Upkeep soon rewrites the segment, and stores them.
"""

import re
import threading

import numpy as np

from nearkin.arrays import chunks
from nearkin.storage.segments.postings import Postings
from nearkin.storage.texts import Texts

# It finds in stored JSON at least the rows that have a name with a dot, a date, a float, or a list
# that holds a list or null.
_LACKING = re.compile(rb'\.(?:[^"\\.]|\\.)*+":|\d{4}-\d\d-\d\d|[\[,:]-?\d++[.e]|[\[,](?:\[|null)')


class MissingTerms:
    """What completes one segment's stored postings."""

    def __init__(self, metadata: Texts) -> None:
        self._metadata, self._lock = metadata, threading.Lock()
        self._complete: Postings | None = None

    def added_to(self, stored: Postings) -> Postings:
        with self._lock:  # so that filters which arrive together build them once
            if self._complete is None:
                self._complete = Postings.build(self._metadata) if self._are_any() else stored
            return self._complete

    def _are_any(self) -> bool:
        rows = np.arange(len(self._metadata), dtype=np.uint32)
        parts = (self._metadata.get(rows[part]) for part in chunks(len(rows), 1024))
        return any(_LACKING.search(text) for texts in parts for text in texts)
