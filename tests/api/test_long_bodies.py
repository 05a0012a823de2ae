"""A body that is parsed a row at a time means what it would mean if it were parsed whole."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.api.bodies import structs, wire
from nearkin.engine import requests
from nearkin.errors import Invalid
from nearkin.settings import Settings

TEXT = st.text(st.sampled_from('"\\[]{},: é\n|'), max_size=6) | st.just('"items": [')
VALUES = st.recursive(
    TEXT | st.integers(0, 9),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(TEXT | st.just("ids"), inner, max_size=3)
    ),
    max_leaves=6,
)
LIMITS = Settings(max_batch_rows=3)


def decode_long(body, kind):
    return structs._decode_in_parts(body, kind, LIMITS)


@settings(max_examples=150)
@given(
    fields=st.tuples(
        st.tuples(st.just("vectors"), st.lists(VALUES, max_size=3)),
        st.tuples(st.just("filter"), VALUES),
        st.tuples(st.just("include_metadata"), st.lists(TEXT, max_size=5)),
    ).flatmap(st.permutations),
    indent=st.sampled_from([None, 1]),
)
def test_rows_are_found_among_any_text(fields, indent):
    body = json.dumps(dict(fields), indent=indent).encode()
    assert decode_long(body, wire.BatchSearch) == msgspec.json.decode(body, type=wire.BatchSearch)


@pytest.mark.parametrize(
    "second",
    [
        b'{"id": null, "vector": []}]}',
        b'{"vector": []}]}',
        b'{"id": 1, "vector": [], "payload": 1}]}',
        b'{"id": 1, "vector": [0, NaN]}]}',
        b'{"id": "caf\xe9", "vector": []}]}',
        b'{"id": 1, "vector": [-Infinity]}, {"id": 2, "vector": []}]}',
        b'{"id": "cut \\ud83d", "vector": []}]}',
        b"5]}",
        b'{"id": 1, "vector": []}], "itmes": 1}',
    ],
)
def test_a_mistake_gets_the_same_message(second):
    body, messages = b'{"items": [{"id": 0, "vector": []}, ' + second, []
    for padding in (b"", b" " * 2**20):
        with pytest.raises(Invalid, match=r"items\[1\]|itmes") as raised:
            structs.decode_body(body.replace(b"[]}", b"[]}" + padding, 1), wire.Upsert, LIMITS)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_no_damaged_body_is_taken_for_a_whole_one():
    body = b'{"ids": ["a", "b,\\"", 3], "include_vector": false}'
    damaged = [body[:end] for end in range(1, len(body))]
    damaged += [body.replace(*change) for change in [(b"]", b"}"), (b"]", b",]"), (b"[", b"[,")]]
    for text in [*damaged, body + body, b"[" + body + b"]"]:
        with pytest.raises(Invalid):
            decode_long(text, requests.Fetch)
    assert decode_long(body, requests.Fetch).ids == ["a", 'b,"', 3]
    with pytest.raises(Invalid, match="limit of 3"):
        decode_long(body.replace(b"3", b"3, 4"), requests.Fetch)
