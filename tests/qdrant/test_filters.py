"""Qdrant's filters on the engine's own filter code, against qdrant-client's local mode."""

import json
from random import Random
from types import SimpleNamespace

import pytest
from qdrant_client import models
from qdrant_client.local.payload_filters import check_filter

from nearkin.api.qdrant.filters import translate_filter
from nearkin.errors import Invalid
from nearkin.search.selection import LiveSegment
from nearkin.search.selector import Selector
from tests.filters.segments import LIMITS, as_first_released, from_files, in_memory, selected_rows
from tests.qdrant.drawn import TIMES, draw_filter, draw_payload


def translated(asked, **text_params):
    schema = {"a": {"data_type": "text", "params": text_params}}
    index = SimpleNamespace(metadata={"qdrant": {"payload_schema": schema}})
    return translate_filter(json.dumps(asked).encode(), index, LIMITS)


def kept(values, text_params=None, **condition):
    asked = translated({"must": {"key": "a", **condition}}, **text_params or {})
    return [values[at] for at in selected_rows(in_memory([{"a": v} for v in values]), asked)]


@pytest.mark.parametrize("is_tidy", [True, False])
def test_random_filters_match_what_local_mode_does(is_tidy, tmp_path):
    random = Random(is_tidy)
    payloads = [draw_payload(random, is_tidy=is_tidy) for _ in range(100)]
    segments, telling = [from_files(payloads, tmp_path), as_first_released(payloads)], 0
    while telling < 150:  # that match some rows, and not all
        asked = draw_filter(random, ids=range(12))
        model = models.Filter(**asked)
        expected = [at for at, one in enumerate(payloads) if check_filter(model, one, at, {})]
        telling += 0 < len(expected) < len(payloads)
        for segment in segments:
            assert selected_rows(segment, translated(asked)) == expected, asked


def test_usual_filters_read_no_payloads():
    rows = [
        {"meta": {"n": n, "tags": ["x"], "on": "2024-05-01"}, "l": [{"p": 0.5}]} for n in (0, 1)
    ]
    must = [
        {"key": "meta.n", "match": {"value": 1}},
        {"key": "meta.tags", "match": {"except": ["y"]}},
        {"key": "meta.on", "range": {"gte": "2024-05-01T00:00:00Z"}},
        {"key": "l[].p", "range": {"gt": 0, "lt": 1}},
        {"is_empty": {"key": "meta.gone"}},
    ]
    selector = Selector([LiveSegment.whole(in_memory(rows))])
    [found] = selector.select_quickly(b"", translated({"must": must})).rows()
    assert found.positions().tolist() == [1]


def test_matches_of_one_key_among_alternatives_count_as_one_condition():
    values = [0, 1, 1.0, "1", "x", True, False, 2000, [2000, 7], -5, None]
    rows = in_memory([{"a": value} for value in values] + [{"b": 7}, {"b": 2000}])
    many = [{"key": "a", "match": {"value": value}} for value in [*range(1, 2000), "1", False]]
    many += [{"key": "b", "match": {"value": 2000}}]
    many += [{"key": "a", "match": {"value": 3}, "range": {"lt": 0}}]
    expected = [1, 3, 6, 8, 9, 12]
    for asked in ({"should": many}, {"min_should": {"conditions": many, "min_count": 1}}):
        assert selected_rows(rows, translated(asked)) == expected
    assert selected_rows(rows, translated({"must_not": many})) == [0, 2, 4, 5, 7, 10, 11]


def test_every_spelling_of_a_time_is_a_bound():
    for time in TIMES:
        assert time in kept(TIMES, range={"gte": time, "lte": time})
        assert time not in kept(TIMES, range={"gt": time})


def test_a_long_integer_meets_the_float_that_it_rounds_to():
    stamp = 1_700_000_000_123_456_789
    bound = float(stamp)
    assert kept([stamp - 999, stamp, stamp + 999], range={"gte": bound, "lte": bound}) == [stamp]


@pytest.mark.parametrize(
    ("params", "text", "expected"),
    [
        ({}, "cafe", ["Cafe-bar"]),
        ({"lowercase": False}, "cafe", []),
        ({"ascii_folding": True}, "cafe", ["Cafe-bar", "café au lait"]),
        ({"tokenizer": "whitespace"}, "cafe-bar", ["Cafe-bar"]),
        ({"tokenizer": "whitespace"}, "bar", []),
        ({"tokenizer": "prefix", "max_token_len": 3}, "cafx la", ["café au lait"]),
        ({"min_token_len": 3}, "of lait", ["café au lait"]),
    ],
)
def test_a_text_index_decides_the_words(params, text, expected):
    assert kept(["Cafe-bar", "café au lait"], params, match={"text": text}) == expected


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"mustt": []}, "mustt"),
        ({"must": {"match": {"value": 1}}}, "needs its key"),
        ({"must": {"key": "a"}}, "has no match"),
        ({"must": {"key": "a", "match": {"value": None}}}, "not null"),
        ({"must": {"key": "a", "match": {"value": 1.5}}}, "match.value"),
        ({"must": {"key": "a", "match": {"any": [1, "1"]}}}, "not both"),
        ({"must": {"key": "a", "range": {"gt": "May"}}}, "date/time"),
        ({"must": {"key": "a b", "match": {"value": 1}}}, "JSON path"),
        ({"should": {"key": "a", "geo_radius": {}}}, "geo"),
        ({"must": [{"has_id": [1]}] * 1025}, "1024 conditions"),
    ],
)
def test_a_faulty_filter_is_refused_by_name(asked, named):
    with pytest.raises(Invalid, match=named):
        translated(asked)
