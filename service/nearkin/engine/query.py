"""What a search asks for, and the checks of its options that every kind of search shares."""

from collections.abc import Mapping, Sequence
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from nearkin.arrays import Floats
from nearkin.engine.requests import Effort, QueryOptions, QueryPart, SingleOptions
from nearkin.errors import Invalid
from nearkin.index_record import IndexRecord
from nearkin.indexes import checks
from nearkin.indexes.decoding import decode_vectors
from nearkin.quantize.options import MOST_LISTS
from nearkin.search.plan import SearchOptions
from nearkin.settings import Settings

# How errors name a query's vector, id and text, given its number.
NAMES_OF_ONE = "vector".format, "id".format, "text".format
NAMES_OF_MANY = "vectors[{}]".format, "ids[{}]".format, "texts[{}]".format


class Query(Struct):
    """What to search for: each of the vectors, or of the stored rows with these ids, or texts."""

    options: QueryOptions
    vectors: Floats | None = None
    ids: Sequence[checks.Id] | None = None
    is_single: bool = False  # so errors say "vector", and not "vectors[0]"
    named: Sequence[checks.Json] | None = None  # in place of `vectors`, with the option `using`
    texts: Sequence[str] | None = None
    parts: Sequence[QueryPart] | None = None  # of a single search, in place of all the rest

    @classmethod
    def single(
        cls,
        asked: SingleOptions,
        vectors: Floats | None,
        named: Sequence[checks.Json] | None = None,
    ) -> "Query":
        """A batch of one: of a vector if one is given, and of what the options hold."""
        ids = None if asked.id is None else [asked.id]
        texts = None if asked.text is None else [asked.text]
        return cls(asked, vectors, ids, True, named, texts, asked.queries)

    def of_dense(self, field: IndexRecord, limits: Settings) -> "Query":
        """With its vectors as a matrix, given that `using` names this dense field."""
        if self.named is None:
            return self
        if not self.is_single:  # now, so that the refusal does not wait for the decoding
            check_batch(len(self.named), {"k": self.options.k}, limits)
        name, _, _ = NAMES_OF_ONE if self.is_single else NAMES_OF_MANY
        return replace(self, vectors=decode_vectors(self.named, field, name), named=None)

    def bytes_of_ids(self, dimension: int, limits: Settings) -> int:
        """How much their vectors take, which has a limit: a few bytes of id stand for a vector."""
        size = 4 * len(self.ids or ()) * dimension
        if size > limits.max_body_bytes and not self.is_single:
            raise Invalid(
                f"the vectors of {len(self.ids or ())} ids are over the limit of "
                f"{limits.max_body_bytes} bytes for one request; send smaller batches"
            )
        return size


def search_options(asked: Effort, namespace: bytes, limits: Settings) -> SearchOptions:
    if asked.k > limits.max_k:
        raise Invalid(f"k is {asked.k}, over the limit of {limits.max_k}")
    if asked.nprobe is not None or asked.rerank is not None:
        _check_manual_effort(asked, limits)
    nprobe = asked.nprobe and min(asked.nprobe, MOST_LISTS)
    condition = checks.checked_filter(asked.filter, limits)
    return SearchOptions(
        asked.k, condition, asked.exact, asked.target_recall, nprobe, asked.rerank, namespace
    )


def _check_manual_effort(asked: Effort, limits: Settings) -> None:
    if asked.rerank and asked.rerank > limits.max_batch_hits:
        raise Invalid(f"rerank is {asked.rerank}, over the limit of {limits.max_batch_hits}")
    if asked.exact or (asked.target_recall == 1 and asked.rerank is not None):
        exact = "exact" if asked.exact else "a target_recall of 1"
        manual = "nprobe" if asked.rerank is None else "rerank"
        raise Invalid(
            f"{exact} scores every row on its stored vector, so {manual} cannot limit the search; "
            "leave one of them out"
        )


def check_batch(queries: int, factors: Mapping[str, int], limits: Settings) -> None:
    """Refuses a batch with too many hits. A query has the product of the options in `factors`."""
    checks.check_row_count(queries, limits)
    if queries * prod(factors.values()) > limits.max_batch_hits:
        each = " × ".join(f"{option} of {value}" for option, value in factors.items())
        raise Invalid(
            f"{queries} queries × {each} is over the limit of {limits.max_batch_hits} hits; "
            "send smaller batches"
        )
