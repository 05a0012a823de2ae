"""The parts of a search that gives scores: what each ranks the rows by, checked and made ready."""

from collections.abc import Sequence

from msgspec import Struct

from nearkin.arrays import Floats
from nearkin.engine.query import NAMES_OF_MANY, NAMES_OF_ONE, Query
from nearkin.engine.requests import QueryPart
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes import checks, reading
from nearkin.indexes.decoding import decode_sparse, decode_vectors, is_absent
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.sparse_vectors import SparseVector
from nearkin.storage.segments.sparse import FieldKey
from nearkin.vectors import Naming

MOST_PARTS = 16


class DensePart(Struct, gc=False):
    """Ranks by the distance from each query, in one dense field."""

    queries: Floats
    field: str  # its name
    weight: float = 1


class SparsePart(Struct, gc=False):
    """Ranks by sparse vectors, or by texts, whose terms then serve as a vector's indices."""

    queries: list[SparseVector]
    field: FieldKey
    weight: float = 1


Part = DensePart | SparsePart


def listed_parts(query: Query, listed: Sequence[QueryPart], index: IndexRecord) -> list[Part]:
    """The parts in a single search's `queries`. One of weight 0 is checked, and then left out."""
    others = query.vectors, query.named, query.ids, query.texts, query.options.using
    if any(given is not None for given in others):
        raise Invalid("with queries, each vector, text and using goes in an entry of that list")
    if not 0 < len(listed) <= MOST_PARTS:
        raise Invalid(f"queries has {len(listed)} entries; it takes 1 to the limit of {MOST_PARTS}")
    parts = [_listed_part(asked, f"queries[{at}]", index) for at, asked in enumerate(listed)]
    if not (weighty := [part for part in parts if part.weight]):
        raise Invalid("every weight in queries is 0, so nothing ranks the rows")
    return weighty


def _listed_part(asked: QueryPart, where: str, index: IndexRecord) -> Part:
    name = f"{where}.vector".format
    part: Part | None = None
    if is_absent(asked.vector):
        if asked.text is not None and asked.using is None:
            part = _text_part([asked.text], f"{where}.text".format, index)
    elif asked.text is None and asked.using and not index.is_dense(asked.using):
        part = _sparse_part([asked.vector], asked.using, name, index)
    elif asked.text is None:
        field = index.chosen(asked.using)
        checks.check_fit(vectors := decode_vectors([asked.vector], field, name), field, name)
        part = DensePart(vectors, field.field_name)
    if part is None:
        raise Invalid(f"{where} takes either a text, or a vector with perhaps the name it is using")
    part.weight = asked.weight
    return part


def implied_parts(
    query: Query, snapshot: Snapshot, namespace: bytes, limits: Settings
) -> list[Part]:
    """The parts of a search with no `queries`: its vectors or stored rows, its texts, or both."""
    index, using = snapshot.index, query.options.using or UNNAMED
    vector, row_id, text = NAMES_OF_ONE if query.is_single else NAMES_OF_MANY
    parts: list[Part] = []
    if query.ids is not None and (query.vectors is not None or query.named is not None):
        raise Invalid("send either a vector or the id of a stored row to search by, and not both")
    if using:
        index.require_vector(using, "using")
    elif query.named is not None:
        raise Invalid("a sparse vector needs using, the name of the vectors to search")
    if query.ids is not None:
        ids = checks.stored_ids(query.ids, limits, row_id)
        if index.is_dense(using):
            vectors = reading.stored_queries(snapshot.using(using), namespace, ids)
            parts.append(DensePart(vectors, using))
        else:
            stored = reading.stored_sparse_queries(snapshot, namespace, ids, using)
            parts.append(SparsePart(stored, using))
    elif query.named is not None:
        parts.append(_sparse_part(query.named, using, vector, index))
    elif query.vectors is not None and index.is_dense(using):
        checks.check_fit(query.vectors, snapshot.using(using).index, vector)
        parts.append(DensePart(query.vectors, using))
    elif using:
        kind = "dense" if index.is_dense(using) else "sparse"
        raise Invalid(f"using names {using!r}, so send a {kind} vector or an id to search by")
    if query.texts is not None:
        if parts and len(parts[0].queries) != len(query.texts):
            counts = f"{len(query.texts)} texts for {len(parts[0].queries)} vectors"
            raise Invalid(f"there are {counts}; each query of a batch has one of each")
        parts.append(_text_part(query.texts, text, index))
    return parts


def _sparse_part(
    raws: Sequence[checks.Json], using: str, name: Naming, index: IndexRecord
) -> SparsePart:
    index.require_vector(using, "using")
    return SparsePart([decode_sparse(raw, name(at)) for at, raw in enumerate(raws)], using)


def _text_part(texts: Sequence[str], name: Naming, index: IndexRecord) -> SparsePart:
    if (analyzer := index.analyzer) is None:
        raise Invalid(
            f"{index.name!r} has no text to search; name the metadata fields that hold it in the "
            f"index's text_fields, with PATCH /v1/indexes/{index.name}"
        )
    queries = []
    for at, text in enumerate(texts):
        terms = analyzer.query_terms(text, name(at))
        queries.append(SparseVector(terms, [1.0] * len(terms)))
    return SparsePart(queries, analyzer)
