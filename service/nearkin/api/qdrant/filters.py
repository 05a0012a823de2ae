"""Translates Qdrant's filters to the engine's tree, in which they are strict conditions."""

import math
import sys
from collections import defaultdict
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from nearkin.api.qdrant.bodies import decode, unsupported
from nearkin.api.qdrant.configs import payload_index
from nearkin.api.qdrant.ids import PointId, stored_ids
from nearkin.api.qdrant.names import stored_name
from nearkin.api.qdrant.paths import checked_path
from nearkin.engine.requests import Count, Positive
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.indexes.decoding import Json, is_absent
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.search import strict
from nearkin.search.filters import (
    ID_PATH,
    AnyOf,
    AtLeast,
    Comparison,
    Filter,
    HasVector,
    Node,
    Not,
    OneOf,
    Some,
    Within,
    all_of,
    bounds,
    foregone_answer,
)
from nearkin.search.strict import EACH, Steps, Tokenizer
from nearkin.settings import Settings
from nearkin.text.analyzer import MOST_QUERY_WORDS
from nearkin.times import any_instant_key

_Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Bound = float | str | None
_NOTHING = AnyOf([])
_ANY_VALUE, _NOT_EMPTY = strict.Counts(0, None), strict.Counts(1, None)
_NULL = strict.OfType(("NoneType",))


class _Part(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Part of a filter. An unknown field is refused, since ignoring it would match too much."""


class _Match(_Part):
    value: bool | _Integer | str | None = None
    any: list[_Integer | str] | None = None
    except_: list[_Integer | str] | None = field(default=None, name="except")
    text: str | None = None
    text_any: str | None = None
    phrase: str | None = None
    prefix: str | None = None
    substring: str | None = None


class _Range(_Part):
    gt: _Bound = None
    gte: _Bound = None
    lt: _Bound = None
    lte: _Bound = None


class _ValuesCount(_Part):
    gt: Count | None = None
    gte: Count | None = None
    lt: Count | None = None
    lte: Count | None = None


class _Key(_Part):
    key: str


class _Nested(_Key):
    filter: "_Filter"


class _MinShould(_Part):
    conditions: list["_Condition"]
    min_count: Positive


class _Filter(_Part):
    must: "_Condition | list[_Condition] | None" = None
    should: "_Condition | list[_Condition] | None" = None
    must_not: "_Condition | list[_Condition] | None" = None
    min_should: _MinShould | None = None


class _Condition(_Filter):
    """Any kind of condition, of which a whole filter is one."""

    key: str | None = None
    match: _Match | None = None
    range: _Range | None = None
    values_count: _ValuesCount | None = None
    is_empty: _Key | bool | None = None
    is_null: _Key | bool | None = None
    has_id: list[PointId] | None = None
    has_vector: str | None = None
    nested: _Nested | None = None
    geo_bounding_box: Any = None
    geo_radius: Any = None
    geo_polygon: Any = None
    slice: Any = None


def translate_filter(raw: Json, index: IndexRecord, limits: Settings) -> Filter | None:
    """The engine's filter, or None if it was left out, or is empty and so matches every point."""
    if is_absent(raw):
        return None
    if len(raw) > limits.max_filter_bytes:
        raise Invalid(f"the filter is over the limit of {limits.max_filter_bytes} bytes")
    asked, translator = decode(text := bytes(raw), _Filter, "filter"), _Translator(index, limits)
    root = translator.filter(asked, (), 1)
    refuse_repeated_keys(text, "filter", asked)
    if translator.has_met_empty and foregone_answer(root):
        return None
    return Filter(b'["qdrant",%s,%a]' % (text, translator.tokenizers), root)


class _Translator:
    """Translates one filter. `outer` is the path of the `nested` conditions around a part."""

    __slots__ = ("_conditions", "_index", "_limits", "_words", "has_met_empty", "tokenizers")

    def __init__(self, index: IndexRecord, limits: Settings) -> None:
        self._index, self._limits, self._conditions, self._words = index, limits, 0, 0
        self.has_met_empty = False
        self.tokenizers: list[Tokenizer] = []  # part of the filter's identity, with its text

    def filter(self, asked: _Filter, outer: Steps, depth: int) -> Node:
        if depth > (most := self._limits.max_filter_depth):
            raise Invalid(f"filter is nested deeper than the limit of {most} levels")
        parts = self._each(asked.must, outer, depth)
        if asked.should:
            parts.append(self._any_of(asked.should, outer, depth))
        if asked.must_not:
            parts.append(Not(self._any_of(asked.must_not, outer, depth)))
        if some := asked.min_should:
            parts.append(
                self._any_of(some.conditions, outer, depth)
                if some.min_count == 1
                else AtLeast(some.min_count, self._each(some.conditions, outer, depth))
            )
        self.has_met_empty |= not parts
        return all_of(parts)

    def _any_of(self, clause: _Condition | list[_Condition], outer: Steps, depth: int) -> Node:
        if isinstance(clause, list) and len(clause) > 1:
            clause = _with_matches_merged(clause)
        return AnyOf(self._each(clause, outer, depth))

    def _each(
        self, clause: _Condition | list[_Condition] | None, outer: Steps, depth: int
    ) -> list[Node]:
        listed = [clause] if isinstance(clause, _Condition) else clause or []
        self._conditions += len(listed)
        if self._conditions > (most := self._limits.max_filter_conditions):
            raise Invalid(f"the filter has over {most} conditions; match `any` of many values")
        return [self._condition(one, outer, depth) for one in listed]

    def _condition(self, asked: _Condition, outer: Steps, depth: int) -> Node:
        if (asked.geo_bounding_box, asked.geo_radius, asked.geo_polygon) != (None, None, None):
            raise unsupported("geo conditions", "give ranges of the latitude and the longitude")
        if asked.slice is not None:
            raise unsupported("slice conditions")
        if asked.key is not None:
            return self._of_field(asked, checked_path(asked.key), outer)
        if isinstance(asked.is_empty, _Key):
            return Not(Some(checked_path(asked.is_empty.key), _NOT_EMPTY))
        if isinstance(asked.is_null, _Key):
            return Some(checked_path(asked.is_null.key), _NULL)
        if asked.has_id is not None:  # an object within a payload has no id, and no vector
            return _NOTHING if outer else OneOf(ID_PATH, stored_ids(asked.has_id))
        if asked.has_vector is not None:
            return _NOTHING if outer else HasVector(stored_name(asked.has_vector))
        if asked.nested:
            steps = checked_path(asked.nested.key)
            steps += () if steps[-1] is EACH else (EACH,)
            return Within(steps, self.filter(asked.nested.filter, outer + steps, depth + 1))
        of_field = asked.match, asked.range, asked.values_count, asked.is_empty, asked.is_null
        if of_field != (None, None, None, None, None):
            raise Invalid("filter: a condition on a field needs its key")
        return self.filter(asked, outer, depth + 1)

    def _of_field(self, asked: _Condition, steps: Steps, outer: Steps) -> Node:
        if asked.values_count:
            return _values_count(steps, asked.values_count)
        if isinstance(asked.is_empty, bool):
            return Not(Some(steps, _NOT_EMPTY)) if asked.is_empty else Some(steps, _NOT_EMPTY)
        if isinstance(asked.is_null, bool):
            return Some(steps, _NULL) if asked.is_null else Not(Some(steps, _NULL))
        tests = [self._match(asked.match, outer + steps)] if asked.match else []
        if asked.range:
            tests.append(_between(asked.range))
        if not tests:
            raise Invalid(f"filter: the condition on {asked.key!r} has no match, range or the like")
        return Some(steps, tests[0]) if len(tests) == 1 else AnyOf([Some(steps, t) for t in tests])

    def _match(self, asked: _Match, path: Steps) -> strict.Test:
        if asked.value is not None:
            return strict.Among(frozenset([asked.value]))
        if asked.any is not None:
            return strict.Among(_of_one_type(asked.any, "any"))
        if asked.except_ is not None:
            return strict.Outside(_of_one_type(asked.except_, "except"))
        if asked.text is not None:
            return self._text_match(asked.text, "all", path)
        if asked.text_any is not None:
            return self._text_match(asked.text_any, "any", path)
        if asked.phrase is not None:
            return self._text_match(asked.phrase, "phrase", path)
        if asked.prefix is not None:
            return strict.Starts(asked.prefix)
        if asked.substring is not None:
            return strict.Contains(asked.substring)
        raise Invalid("filter: match needs a value, any, except, text or the like, and not null")

    def _text_match(
        self, text: str, how: Literal["all", "any", "phrase"], path: Steps
    ) -> strict.Test:
        self.tokenizers.append(tokenizer := _tokenizer(self._index, path))
        words = tokenizer.words(text)
        self._words += len(words)
        if self._words > MOST_QUERY_WORDS:
            raise Invalid(f"filter: its texts have over {MOST_QUERY_WORDS} words in all")
        return strict.Says(words, how, tokenizer) if words else strict.Among(frozenset())


def _with_matches_merged(alternatives: list[_Condition]) -> list[_Condition]:
    """The same alternatives, with the matches of one key's values as one match of `any` of them."""
    others, values = [], defaultdict[tuple[str | None, type], list[int | str]](list)
    for one in alternatives:
        value = one.match.value if one.match else None
        if value is not None and one == _Condition(key=one.key, match=one.match):
            values[one.key, type(value)].append(value)  # `any` takes values of one type
        else:
            others.append(one)
    return [
        _Condition(key=key, match=_Match(any=same)) for (key, _), same in values.items()
    ] + others


def _of_one_type(values: list[int | str], option: str) -> frozenset[int | str]:
    if len(set(map(type, values))) > 1:
        raise Invalid(f"filter: {option} takes either integers or strings, and not both")
    return frozenset(values)


def _tokenizer(index: IndexRecord, path: Steps) -> Tokenizer:
    params = payload_index(index, path, "text") or {}
    if (
        params.get("tokenizer") == "multilingual"
        or params.get("stemmer")
        or params.get("stopwords")
    ):
        raise unsupported(
            "a text match with the multilingual tokenizer, a stemmer or stopwords",
            "create the field's text index again without them",
        )
    return Tokenizer(
        splits_at_spaces=params.get("tokenizer") == "whitespace",
        matches_starts=params.get("tokenizer") == "prefix",
        keeps_case=params.get("lowercase") is False,
        drops_accents=bool(params.get("ascii_folding")),
        shortest=params.get("min_token_len") or 1,
        longest=params.get("max_token_len") or sys.maxsize,
    )


def _values_count(steps: Steps, asked: _ValuesCount) -> Node:
    least = max(asked.gte or 0, 0 if asked.gt is None else asked.gt + 1)
    ends = asked.lte, None if asked.lt is None else asked.lt - 1
    test = strict.Counts(least, min((end for end in ends if end is not None), default=None))
    if test.allows(0):  # a missing field has no values, so it matches too
        return AnyOf([Some(steps, test), Not(Some(steps, _ANY_VALUE))])
    return Some(steps, test)


def _between(asked: _Range) -> strict.Between:
    sides: dict[Comparison, _Bound] = {
        "$gt": asked.gt,
        "$gte": asked.gte,
        "$lt": asked.lt,
        "$lte": asked.lte,
    }
    is_of_times, lows, highs = str in map(type, sides.values()), [b""], []
    for operator, bound in sides.items():
        if bound is not None:
            key = _time_key(bound) if is_of_times else _number_key(operator, float(bound))
            low, high = bounds(operator, key)
            lows.append(low)
            highs += [high] if high else []
    return strict.Between(is_of_times, max(lows), min(highs, default=None))


def _time_key(bound: float | str) -> bytes:
    if not isinstance(bound, str) or not (key := any_instant_key(bound)):
        raise Invalid(
            f"{str(bound)[:100]!r} is not in a supported date/time format; use RFC 3339, as in "
            "2024-05-01T12:00:00Z"
        )
    return key


def _number_key(operator: Comparison, bound: float) -> bytes:
    """Qdrant compares numbers as floats, so a long integer equals the bound that it rounds to."""
    if not 2**53 <= abs(bound) <= 2**64:
        return strict.number_key(bound)
    beside = math.nextafter(bound, math.inf if operator in ("$gt", "$lte") else -math.inf)
    return strict.number_key((int(bound) + int(beside)) // 2)
