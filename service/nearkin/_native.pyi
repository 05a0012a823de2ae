"""The types of service/native/bindings.cpp. The headers under that folder say what each does."""

import enum
from collections.abc import Callable, Sequence
from typing import overload

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Array, Bytes, Floats, Integers, Positions

PAGE_BYTES: int
MASK_SLACK_BYTES: int
LARGEST_MODEL_VALUE: float
STRING_PREFIX_BYTES: int

def simd_levels() -> list[str]: ...
def simd_level() -> str: ...
def use_simd(level: str, /) -> None: ...
def map_file(descriptor: int, size: int, /) -> Bytes: ...
def forget_residency() -> None: ...

class InMemoryOnly:
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> bool: ...

class Checksums:
    def __init__(
        self,
        stored: Bytes,
        block_bytes: int,
        verify: Callable[[int, int], None],
        is_mapped: bool,
        /,
    ) -> None: ...

class Region:
    def __init__(self, data: Bytes, checksums: Checksums | None = None) -> None: ...
    def verify(self, start: int, size: int, /) -> None: ...
    def take(self, positions: Positions, width: int, /) -> Bytes: ...

class Texts:
    def __init__(self, offsets: Region, data: Region, count: int, /) -> None: ...
    def get(self, positions: Positions, /) -> list[bytes]: ...
    def take(self, positions: Positions, /) -> tuple[NDArray[np.uint64], Bytes]: ...
    def order(self) -> Positions: ...
    def run_starts(self, order: Region, /) -> Positions: ...
    def rank(self, key: bytes, inclusive: bool, order: Region | None) -> int: ...
    def find(self, keys: Texts, order: Region | None) -> Integers: ...

class Codes:
    def __init__(
        self,
        blocks: Region,
        starts: Sequence[int],
        record_bytes: int,
        entries_per_row: int,
        entry_rows: Region | None,
        row_entries: Region | None,
    ) -> None: ...
    @staticmethod
    def pack(records: Bytes, starts: Sequence[int], /) -> Bytes: ...
    def records(self, rows: Positions, /) -> tuple[Positions, Bytes]:
        """[row][entry]: the list and the record of each of the rows' entries."""

def value_key(value: bool | int | float | str | None) -> bytes:
    """A scalar's part of a term: a byte for its type, then bytes that sort as the values do."""

def instant_key(text: str, /) -> bytes | None:
    """Bytes that sort as the instants do, or None if the text is not a time with a zone."""

class Filter:
    @staticmethod
    def all_of(parts: Sequence[Filter], /) -> Filter: ...
    @staticmethod
    def any_of(parts: Sequence[Filter], /) -> Filter: ...
    @staticmethod
    def negation(part: Filter, /) -> Filter: ...
    @staticmethod
    def values_among(path_key: bytes, values: list[object], is_inverse: bool, /) -> Filter:
        """It passes over lists and objects."""
    @staticmethod
    def terms_between(prefix: bytes, low: bytes, high: bytes | None) -> Filter: ...
    @staticmethod
    def ids_among(ids: Sequence[str], /) -> Filter: ...
    @staticmethod
    def ids_between(low: bytes, high: bytes | None) -> Filter: ...
    @staticmethod
    def given(number: int, /) -> Filter: ...

class Postings:
    def __init__(self, terms: Texts, starts: Region, positions: Region, rows: int, /) -> None: ...

class Filterable:
    def __init__(
        self,
        namespaces: Texts,
        namespace_starts: Region,
        ids: Texts,
        by_id: Region,
        postings: Postings | None,
        live: Region | None,
        live_count: int,
    ) -> None: ...

class SelectedRows:
    @property
    def estimate(self) -> int:
        """Of their number. It is zero only if there are none."""
    def count(self) -> int: ...
    def positions(self) -> Positions:
        """In order."""
    def among(self, positions: Positions, /) -> Positions:
        """Those of the positions that are selected."""
    def count_terms(self, postings: Postings, prefix: bytes, /) -> tuple[Positions, Positions]:
        """The ranks of the terms with this prefix that the rows have, and how many have each."""

class Selected:
    def rows(self) -> list[SelectedRows]: ...
    def spans(self) -> list[int]: ...
    def estimates(self) -> list[int]: ...
    def listing_cost(self) -> int: ...
    def nbytes(self) -> int: ...

class Selector:
    def __init__(self, segments: Sequence[Filterable], /) -> None: ...
    @overload
    def select(
        self,
        namespace: bytes,
        filter: Filter | None,
        given: Sequence[Sequence[Region]],
        most_rows: None,
    ) -> Selected: ...
    @overload
    def select(
        self,
        namespace: bytes,
        filter: Filter | None,
        given: Sequence[Sequence[Region]],
        most_rows: int,
    ) -> Selected | None:
        """None if it would have to visit more rows."""

class Hartigan:
    def __init__(self, rows: Floats, owners: Positions, clusters: int) -> None: ...
    def propose(self, first: int, candidates: Positions) -> Positions: ...
    def move(self, proposed: Positions) -> None: ...
    def owners(self) -> Positions: ...

class Assigner:
    def __init__(self, centres: Floats, bounds: Sequence[int], /) -> None: ...
    def assign(self, rows: Floats, /) -> Positions: ...

def sum_by_centre(
    rows: Floats, assigned: Positions, bounds: Sequence[int], centres: int, /
) -> NDArray[np.float64]: ...
def reconstruct(centres: Floats, assigned: Positions, bounds: Sequence[int], /) -> Floats: ...
def beam_search(own: Floats, pairs: Floats, width: int, /) -> Positions: ...

class Metric(enum.Enum):
    cosine = 0
    l2 = 1
    dot = 2

class Codebooks:
    def __init__(
        self, values: Floats, bounds: Sequence[int], axes: int, rotation: Floats | None
    ) -> None: ...

class Groups:
    def __init__(self, centres: Floats, starts: Sequence[int], records: Bytes, /) -> None: ...

class Model:
    def __init__(
        self,
        metric: Metric,
        mean: Floats,
        scale: float,
        axes: Floats,
        centroids: Floats,
        side: int,
        radii: Floats,
        codebook_sets: Sequence[Codebooks],
        set_of_list: Positions,
        noise: float,
        shift: float,
        gain: float,
        entries_per_row: int,
        groups: Groups | None,
        /,
    ) -> None: ...

class Excerpt:
    def __init__(self, first: int, end: int, codes: Codes, /) -> None: ...

class DenseField:
    def __init__(
        self,
        vectors: Region | None,
        halves: bool,
        dimension: int,
        model: Model | None,
        codes: Codes | None,
        excerpts: list[Excerpt] = [],
        slots: Region | None = None,
    ) -> None: ...

class SegmentView:
    def __init__(self, ids: Texts, metadata: Texts, dense: DenseField, /) -> None: ...

class Selection:
    def __init__(self, segment: SegmentView, rows: Region | None, count: int) -> None: ...

class Difficulty:
    def __init__(self, distance: float, crowding: float, /) -> None: ...

class Effort:
    def __init__(
        self,
        scan_tolerance: float,
        rerank_tolerance: float,
        caution: float,
        least_caution: float,
        usual: Difficulty,
        spread: Difficulty,
        usual_rows: float,
        growth: float,
        least_lists: int,
        rerank: int | None,
    ) -> None: ...

class Probe:
    def __init__(self, model: Model, selections: Sequence[int], effort: Effort, /) -> None: ...

class Plan:
    def __init__(
        self,
        metric: Metric,
        dimension: int,
        k: int,
        selections: Sequence[Selection],
        probes: Sequence[Probe],
        /,
    ) -> None: ...
    def narrowed(self, selected: Selected, /) -> Plan: ...
    def search(self, queries: Floats, left_out: Integers | None = None) -> Answers:
        """`left_out` has some row addresses for each query, padded with -1."""

class Answers:
    def __len__(self) -> int: ...
    def addresses(self) -> Integers:
        """[query][k], with -1 past the last hit; see `search.answers`."""
    def addresses_of(self, query: int, /) -> list[int]: ...
    def distances(self, query: int, /) -> list[float]: ...
    def ids(self, query: int, /) -> list[str]: ...
    @overload
    def metadata(self, query: int, /) -> list[bytes]: ...
    @overload
    def metadata(self, query: int, most_bytes: int, /) -> list[bytes] | None:
        """None if they add up to more."""
    def work(self) -> Array:
        """[query][the fields of `search.answers.Work`]."""

def texts_at(
    columns: Sequence[Texts], addresses: Sequence[int], enough_bytes: int, /
) -> list[bytes]:
    """At these row addresses, given each selection's column. It stops once it has enough bytes."""

def ids_at(ids: Sequence[Texts], addresses: Sequence[int], /) -> list[str]: ...
def diversify(
    metric: Metric,
    vectors: Floats,
    distances: Sequence[float],
    k: int,
    diversity: float,
    is_squared: bool,
    /,
) -> list[int]: ...
def split_words(text: str, fold: Callable[[str], str], /) -> list[str]: ...

class NumberedWords:
    def __init__(self, fold: Callable[[str], str], /) -> None: ...
    def add(self, text: str, /) -> None: ...
    def take(self) -> tuple[list[str], Positions, Positions]:
        """The distinct words, each word as its place among those, and how many each text had."""

def invert(
    terms: Positions, distinct: int, sizes: Positions, values: Floats | None
) -> tuple[dict[str, Array], float]: ...

class SparseField:
    def __init__(
        self,
        terms: Region,
        starts: Region,
        rows: Region,
        values: Region,
        last_rows: Region,
        peaks: Region,
        lengths: Region,
        has_bytes: bool,
        mean_length: float,
        has_negatives: bool,
    ) -> None: ...
    def find(self, term: int, first: int, end: int, /) -> tuple[int, int]: ...

class Corpus:
    def __init__(self, field: SparseField, live: Region | None, first: int, end: int) -> None: ...

class SparsePlan:
    def __init__(
        self, segments: Sequence[SegmentView], corpora: Sequence[Corpus | None], by_rarity: bool
    ) -> None: ...
    def search(
        self,
        selected: Selected,
        terms: Sequence[int],
        weights: Sequence[float],
        k: int,
        most_postings: int,
        /,
    ) -> tuple[list[int], list[float], int] | None: ...

class FusedPart:
    def __init__(
        self,
        head: tuple[list[int], list[float]],
        rows: tuple[list[int], list[float]] | None,
        weight: float,
        ends_at_zero: bool,
    ) -> None: ...

def fuse(
    parts: Sequence[FusedPart], ids: Sequence[Texts], k: int, /
) -> tuple[list[int], list[float]]: ...
