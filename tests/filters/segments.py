"""Runs the service's own filter code on documents, with no server."""

import json

import numpy as np

from nearkin.documents import encode_metadata
from nearkin.search.filters import parse_filter
from nearkin.search.selection import LiveSegment
from nearkin.search.selector import Selector
from nearkin.settings import Settings
from nearkin.storage.container import serialize
from nearkin.storage.files.folder import Folder
from nearkin.storage.section import Section
from nearkin.storage.segments.builder import SegmentBuilder
from nearkin.storage.segments.dense import DenseLayout
from nearkin.storage.segments.descriptor import SegmentDescriptor
from nearkin.storage.segments.postings import TIME, Postings, add_terms
from nearkin.storage.segments.segment import Segment
from nearkin.storage.texts import Texts

LIMITS = Settings()


def builder_of(documents):
    rows = np.arange(len(documents))
    ids = Texts.of([b"%d" % row for row in rows])
    metadata = Texts.of([encode_metadata(document, "metadata", LIMITS) for document in documents])
    return SegmentBuilder.of(ids, metadata, np.ones((len(rows), 1), np.float32))


def in_memory(documents):
    return builder_of(documents).in_memory()


def from_files(documents, folder):
    files, stored = (
        Folder(folder),
        SegmentDescriptor("index", "segment", (("", DenseLayout(True, None)),)),
    )
    contents = builder_of(documents).files(is_small=False).values()
    for key, sections in zip(stored.keys, contents, strict=True):
        files.write(key, serialize(sections))
    return stored.open(files, {"": 1}, {})


def as_first_released(documents):
    """With the postings that 0.1.0 stored, which had nothing under dotted names, and no times."""

    def without_dotted(value):
        if isinstance(value, dict):
            return {name: without_dotted(one) for name, one in value.items() if "." not in name}
        return list(map(without_dotted, value)) if isinstance(value, list) else value

    def add_old_terms(fields, parent, terms):
        add_terms(without_dotted(fields), parent, found := [])
        terms += [term for term in found if term[8:9] < TIME]

    builder = builder_of(documents)
    contents = builder.contents() | Postings.build(builder.metadata, add=add_old_terms).contents()
    return Segment({name: Section(array) for name, array in contents.items()}, {"": 1}, {}, 1)


def parsed(query, **style):
    return parse_filter(json.dumps(query, **style).encode(), LIMITS)


def selected_rows(segment, condition):
    """Listing the rows and testing each are separate paths, which must agree."""
    [rows] = Selector([LiveSegment.whole(segment)]).select(b"", condition).rows()
    listed = rows.positions().tolist()
    assert rows.among(np.arange(len(segment), dtype=np.uint32)).tolist() == listed
    assert rows.count() == len(listed)
    return listed


def matching_rows(segment, query):
    return selected_rows(segment, parsed(query))
