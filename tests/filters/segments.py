"""Runs the service's own filter code on documents, with no server."""

import json

import numpy as np

from nearkin.documents import encode_metadata
from nearkin.search.filters import parse_filter
from nearkin.search.matching import match_rows
from nearkin.settings import Settings
from nearkin.storage.container import serialize
from nearkin.storage.draft import Draft
from nearkin.storage.folder import Folder
from nearkin.storage.postings import COMPLETE_MARK, TIME, Postings, add_terms
from nearkin.storage.section import Section
from nearkin.storage.segment import Segment
from nearkin.storage.segment_files import open_segment, segment_contents
from nearkin.storage.texts import Texts

LIMITS = Settings()


def draft_of(documents):
    rows = np.arange(len(documents))
    ids = Texts.of([b"%d" % row for row in rows])
    metadata = Texts.of([encode_metadata(document, "metadata", LIMITS) for document in documents])
    return Draft(1, ids, metadata, rows, np.ones((len(rows), 1), np.float32))


def in_memory(documents):
    return draft_of(documents).in_memory()


def from_files(documents, folder):
    files, contents = Folder(folder), segment_contents("index", "segment", draft_of(documents))
    for key, sections in contents.items():
        files.write(key, serialize(sections))
    return open_segment(files, list(contents), 1, None)


def as_first_released(documents):
    """With the postings that 0.1.0 stored, which had nothing under dotted names, and no times."""

    def without_dotted(value):
        if isinstance(value, dict):
            return {name: without_dotted(one) for name, one in value.items() if "." not in name}
        return list(map(without_dotted, value)) if isinstance(value, list) else value

    def add_old_terms(fields, parent, terms):
        add_terms(without_dotted(fields), parent, found := [])
        terms += [term for term in found if term[8:9] != TIME]

    draft = draft_of(documents)
    contents = draft.contents() | Postings.build(draft.metadata, add=add_old_terms).contents()
    del contents[COMPLETE_MARK]
    return Segment({name: Section(array) for name, array in contents.items()}, 1, None)


def matching_rows(segment, query):
    root = parse_filter(json.dumps(query).encode(), LIMITS).root
    return np.flatnonzero(match_rows(root, segment)).tolist()
