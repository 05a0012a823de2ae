"""Checks the settings that an index is asked to have, and makes its record from them."""

from dataclasses import replace
from typing import Any

from nearkin.catalogue import new_id
from nearkin.catalogue.indexes import NAME
from nearkin.engine import descriptions
from nearkin.engine.store_requests import IndexChanges, NamedVector, NewIndex
from nearkin.errors import Conflict, Invalid
from nearkin.index_record import FIELD_COUNTERS, IndexRecord, KeepVectors
from nearkin.indexes.checks import check_path
from nearkin.search.effort import DEFAULT_TARGET_RECALL
from nearkin.settings import Settings
from nearkin.text.analyzer import LANGUAGES

_CHANGEABLE = [key for key in IndexChanges.model_fields if key not in ("using", "metadata")]


def new_record(asked: NewIndex, now: float) -> IndexRecord:
    can_train = asked.dimension is not None and asked.keep_vectors != "none"
    index = IndexRecord(
        id=new_id(),
        name=asked.name,
        dimension=asked.dimension or 0,
        metric=asked.metric,
        keep_vectors=asked.keep_vectors,
        target_recall=asked.target_recall or DEFAULT_TARGET_RECALL,
        auto_train=can_train and asked.auto_train is not False,
        training_options={},
        created_at=now,
        metadata=asked.metadata or {},
        **asked.model_dump(include={"text_fields", "language"}, exclude_none=True),
    )
    named = asked.vectors or {}
    inherited = {key: getattr(index, key) for key in ("metric", "keep_vectors", "target_recall")}
    inherited["auto_train"] = asked.auto_train is not False
    return replace(
        index,
        vectors={name: _new_field(vector, inherited) for name, vector in named.items()},
        vector_counters={
            name: dict.fromkeys(FIELD_COUNTERS, 0) for name in named if not named[name].sparse
        },
    )


def _new_field(asked: NamedVector, inherited: dict[str, Any]) -> dict[str, Any]:
    if asked.sparse:
        return {"sparse": True, "idf": bool(asked.idf)}
    untrained = dict.fromkeys(["model_id", "live_calibration", "live_recall"])
    own = asked.model_dump(exclude_none=True, exclude={"sparse"})
    return inherited | own | untrained | {"training_options": {}}


def check_same_settings(existing: IndexRecord, asked: NewIndex) -> None:
    given = asked.model_dump() | {"dimension": asked.dimension or 0}
    for key in ("dimension", "metric", "keep_vectors", *_CHANGEABLE):
        actual, value = getattr(existing, key), given[key]
        if key == "auto_train" and existing.named_dense and not existing.dimension:
            continue  # it was only their default
        if value not in (None, actual):
            can_change = key in _CHANGEABLE
            remedy = f"; leave {key} out, or change the index's first" if can_change else ""
            raise Conflict(f"{asked.name!r} exists with {key} {actual}, not {value}{remedy}")
    for key, value in (asked.metadata or {}).items():
        if (actual := existing.metadata.get(key)) != value:
            raise Conflict(
                f"{asked.name!r} exists with a metadata field {key!r} of {actual!r}, not {value!r}"
            )
    if asked.vectors is not None:
        _check_same_vectors(existing, asked.vectors)


def _check_same_vectors(existing: IndexRecord, asked: dict[str, NamedVector]) -> None:
    """A dense one's settings that are left out may be anything."""
    actual = descriptions.schema_of(existing).model_dump()["vectors"]
    wanted = {
        name: _new_field(vector, {}) if vector.sparse else vector.model_dump(exclude_defaults=True)
        for name, vector in asked.items()
    }
    if actual.keys() != wanted.keys() or any(actual[n] | wanted[n] != actual[n] for n in wanted):
        raise Conflict(f"{existing.name!r} exists with vectors {actual}, not {wanted}")


def check_fields(asked: NewIndex, limits: Settings) -> None:
    check_text(asked, limits)
    for name in asked.vectors or ():
        check_name(name, "a vector's name")
    named = {f"vectors.{n}.dimension": v.dimension for n, v in (asked.vectors or {}).items()}
    for where, dimension in {"dimension": asked.dimension, **named}.items():
        if dimension and dimension > limits.max_dimension:
            raise Invalid(f"{where} is {dimension}, over the limit of {limits.max_dimension}")
    if asked.keep_vectors == "none" and any(named.values()):
        raise Invalid("an index with named dense vectors must keep its vectors; keep float16")
    if asked.dimension is not None or any(named.values()):
        return
    if not asked.text_fields and asked.vectors is None:
        raise Invalid("dimension is required, unless the index has text_fields or named vectors")
    if asked.keep_vectors != "float32" or asked.auto_train:
        raise Invalid("keep_vectors and auto_train are for dense vectors; give their dimension")


def check_text(asked: NewIndex | IndexChanges, limits: Settings) -> None:
    if asked.language not in (None, *LANGUAGES):
        raise Invalid(f"language is {str(asked.language)[:40]!r}; there are {', '.join(LANGUAGES)}")
    paths = asked.text_fields or []
    for number, path in enumerate(paths):
        check_path(path, f"text_fields[{number}]", limits)
        if path in paths[:number]:
            raise Invalid(f"text_fields has {path!r} twice")


def check_name(name: str, what: str = "a name") -> None:
    if not NAME.fullmatch(name):
        raise Invalid(
            f"{what} is 1 to 128 of the letters A to Z in either case, digits, '_', '-' and '.', "
            "and starts with a letter or digit"
        )


def check_upkeep(keep_vectors: KeepVectors, asked: NewIndex | IndexChanges) -> None:
    if keep_vectors != "none":
        return
    if asked.target_recall is not None:
        raise Invalid(
            "a recall target is met by reranking on stored vectors, and keep_vectors none stores "
            "none; leave target_recall out, or keep float16"
        )
    if asked.auto_train:
        raise Invalid(
            "with keep_vectors none, training discards the vectors for good, so it runs only when "
            "asked to; leave auto_train out, or keep float16"
        )
