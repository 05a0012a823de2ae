"""The parsers that are Nearkin's own, each as a check that takes any bytes, with seeds for it."""

import gzip
import json
import struct
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from nearkin import _native
from nearkin.api.bodies import structs, wire
from nearkin.engine import requests
from nearkin.errors import Damaged, Invalid
from nearkin.formats import FileOptions, read_rows
from nearkin.quantize.archive import model_arrays
from nearkin.quantize.training import train
from nearkin.search.effort import Effort
from nearkin.search.filters import parse_filter
from nearkin.search.selection import LiveSegment, RowSet, Selection
from nearkin.search.selector import Selector
from nearkin.storage.container import parse, serialize
from nearkin.storage.model_file import StoredModel, read_model
from nearkin.storage.segments.builder import SegmentBuilder, Source, merge_rows
from nearkin.storage.segments.segment import Segment
from nearkin.storage.texts import Texts
from tests.api.helpers import npy
from tests.filters import plain
from tests.filters.segments import LIMITS, in_memory, selected_rows

DOCUMENTS = [
    {},
    {"a": 1, "b": "x"},
    {"a": [1.5, None, "x"], "b": {"a": True}},
    {"a": [{"b": 2}, {"b": [3, []]}], "b": 2**64 + 1},
    {"a": None, "b": "x" * 50},
]
FILTERS = [
    b'{"a": {"$gte": 1, "$lt": 2.5}, "b": {"$in": ["x", null]}}',
    b'{"$or": [{"a.b": {"$not": {"$gt": 2}}}, {"a.0": {"$exists": true}}]}',
    b'{"$and": [{"b": {"$eq": {"a": true}}}, {"$not": {"a": {"$nin": [[], 1e3]}}}]}',
    b'{"$or": [{"$id": {"$prefix": "1"}}, {"a": {"$all": [1.5]}, "b": {"$prefix": "x"}}]}',
]
_DESCRIBED = in_memory(DOCUMENTS)


def check_filter(data):
    """It is refused, or matches what the plain evaluator does."""
    with suppress(Invalid):
        asked = structs.decode_body(b'{"filter":%s}' % data, requests.Matching, LIMITS)
        if parsed := parse_filter(bytes(asked.filter), LIMITS):
            query = json.loads(parsed.text)
            expected = [n for n, row in enumerate(DOCUMENTS) if plain.matches(row, query, n)]
            assert selected_rows(_DESCRIBED, parsed) == expected


def check_body(data):
    """Parsed a row at a time, it is refused or is what a parser of the whole body finds."""
    with suppress(Invalid):
        structs.decode_body(data, wire.Upsert, LIMITS)
    with suppress(Invalid):
        found = structs._decode_in_parts(data or b"{}", wire.Upsert, LIMITS).items
        whole = msgspec.json.decode(data, type=dict[str, msgspec.Raw])["items"]
        assert found == msgspec.json.decode(whole, type=list[wire.NewItem]) or whole == b"[]"


@cache
def _stored():
    """A model, and the arrays of its file and of a segment's."""
    vectors = np.random.default_rng(0).standard_normal((600, 8), np.float32)
    options = {"quantizer": "pq", "subquantizers": 4, "bits": 4, "lists": 3, "seed": 0}
    model = StoredModel("model", train(vectors, "l2", **options).model)
    ids, metadata = ([b"%d" % n for n in range(70)], [json.dumps(d).encode() for d in DOCUMENTS])
    rows = SegmentBuilder.of(Texts.of(ids), Texts.of(metadata * 14), vectors[:70])
    builder = merge_rows([Source(rows.in_memory(), np.arange(70, dtype=np.uint32))], {"": model})
    files = builder.files(is_small=False)
    segment = files["rows"] | files["codes"] | builder.contents()
    return {"model": model_arrays(model.model), "segment": segment}


def _use(model_file, segment_file):
    model_sections, sections = (
        parse(np.frombuffer(file, np.uint8), "the file") for file in (model_file, segment_file)
    )
    model = StoredModel("model", read_model(model_sections))
    segment, everything = Segment(sections, {"": 8}, {"": model}), np.arange(70, dtype=np.uint32)
    selections, found = (
        [Selection(segment, RowSet.at(70, everything[1:])).native()],
        [],
    )
    probe = _native.Probe(model.model.native, [0], Effort(0.05, 0.05, least_lists=2).native())
    for probes in ([], [probe]):
        plan = _native.Plan(_native.Metric.l2, 8, 10, selections, probes)
        answers = plan.search(np.ones((1, 8), np.float32))
        found += [answers.ids(0), answers.distances(0), answers.metadata(0)]
    selector = Selector([LiveSegment.whole(segment)])
    for text in FILTERS:
        found += [rows.positions() for _, rows in selector.each(b"", parse_filter(text, LIMITS))]
    found += [segment.find_ids(b"", Texts.of([b"7", b"x"])), segment.find_numbers(np.arange(5))]
    lists, records = segment.dense.coded(everything)
    found += [model.model.decode(lists.ravel(), records.reshape(lists.size, -1))]
    found += [segment.ids.take(everything).lengths()]
    return [np.asarray(part).tolist() for part in found]


def _scribbled(original, data):
    """Each three bytes of the data say where to write, and what."""
    changed = bytearray(original)
    for place, value in struct.iter_unpack("<HB", data[: len(data) // 3 * 3] if changed else b""):
        changed[place % len(changed)] = value
    return bytes(changed)


def _files(contents):
    return {kind: b"".join(serialize(arrays)) for kind, arrays in contents.items()}


@cache
def _intact():
    return _use(*_files(_stored()).values())


def check_damage(data):
    """A model or segment file with any bytes changed is found damaged, or answers rightly."""
    files = _files(_stored())
    kind = list(files)[len(data) % 2]
    files[kind] = _scribbled(files[kind], data)
    expected = _intact()
    with suppress(Damaged):
        assert _use(*files.values()) == expected


def check_offsets(data):
    """Wrong arrays under right checksums can give any answer or error, but must not crash."""
    contents = {kind: dict(arrays) for kind, arrays in _stored().items()}
    names = [(kind, name) for kind, arrays in contents.items() for name in arrays]
    kind, name = names[sum(data[:1]) % len(names)]
    array = np.ascontiguousarray(contents[kind][name])
    changed = np.frombuffer(_scribbled(array.tobytes(), data[1:]), array.dtype)
    contents[kind][name] = changed.reshape(array.shape)
    with suppress(Exception), np.errstate(all="ignore"):
        _use(*_files(contents).values())


_TABLE = b'id,vector,text\r\n007,"[1, 2]",a\r\nb,"[3.5, 4e1]","c ""d"""\r\n'
_RECORD = b'{"id": 1, "vector": [1, 2], "metadata": {"a": ["\\u00e9"]}}'
_SAMPLES = [
    ("csv", _TABLE),
    ("csv", b"\xef\xbb\xbfA title\n\nx0;x1\n1,5;2\n3;4\n"),
    ("csv.gz", gzip.compress(_TABLE, mtime=0)),
    ("tsv", b"word\t1\t2\nother\t3\t4\n"),
    ("jsonl", b"%s\n\n%s\n" % (_RECORD, _RECORD)),
    ("json", b"[%s,\n %s]" % (_RECORD, _RECORD)),
    ("json", b"[[1, 2], [3, 4]]"),
    ("npy", npy(np.ones((2, 2), ">f8", order="F"))),
    ("fvecs", struct.pack("<iff", 2, 1, 2) * 2),
    ("bvecs", struct.pack("<iBB", 2, 1, 2) * 2),
]


def check_vector_file(data):
    """It is refused, or gives whole rows of finite numbers. Its first byte picks the format."""
    options = FileOptions(_SAMPLES[sum(data[:1]) % len(_SAMPLES)][0])
    with tempfile.NamedTemporaryFile() as file, suppress(Invalid):
        file.write(data[1:])
        file.flush()
        for batch in read_rows(Path(file.name), options):
            assert batch.vectors.dtype == np.float32
            assert np.isfinite(batch.vectors).all()
            for column in (batch.ids, batch.metadata):
                assert column is None or len(column) == len(batch.vectors)
            msgspec.json.encode([batch.ids, batch.metadata])


TARGETS = {
    "filters": (check_filter, FILTERS),
    "bodies": (check_body, [b'{"items": [%s, {"id": "],\\"", "vector": "AA=="}]}' % _RECORD]),
    "damage": (check_damage, [b"", b"\0\1\2", b"\0\1\2\3\4\5"]),
    "offsets": (check_offsets, [bytes([array, 5, 0, 255]) for array in range(30)]),
    "files": (check_vector_file, [bytes([n]) + file for n, (_, file) in enumerate(_SAMPLES)]),
}
