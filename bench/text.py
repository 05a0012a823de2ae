"""Text search on one thread, and its indexing, against bm25s and tantivy."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bench.contenders.base import K, built_once
from bench.contenders.nearkin_engine import INDEX, settle
from bench.make_sets import FOLDER
from bench.quick import sized
from bench.report import Report, machine, table
from bench.text_sets import TextSet, load_text_sets
from nearkin.arrays import chunks
from nearkin.engine import Batch, Engine, Query
from nearkin.engine.opening import open_store
from nearkin.engine.requests import SingleOptions
from nearkin.engine.store_requests import NewIndex
from nearkin.settings import Settings
from nearkin.storage.container import serialize
from nearkin.storage.segments.sparse import text_file
from nearkin.storage.texts import Texts
from nearkin.text.analyzer import STOP_WORDS, Analyzer


class Contender(NamedTuple):
    indexing_seconds: float
    search_all: Callable[[], object]  # answers each of the set's queries


def _timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _cached(data: TextSet, peer: str) -> Path:
    return FOLDER / "peers" / f"{data.name}-{len(data.texts)}-texts" / peer


def _bm25s(data: TextSet) -> Contender:
    """Its queries are tokenized beforehand, and all go in one call, which is its fastest way."""
    import bm25s

    tokenize = partial(bm25s.tokenize, stopwords=sorted(STOP_WORDS), show_progress=False)

    def build(folder: Path) -> None:
        model = bm25s.BM25()
        model.index(tokenize(data.texts), show_progress=False)
        model.save(folder, show_progress=False)

    folder = _cached(data, "bm25s")
    seconds = built_once(folder, lambda folder: _timed(partial(build, folder)))
    model = bm25s.BM25.load(folder, show_progress=False)
    model.backend = sized("numba", quick="numpy")
    queries = tokenize(data.queries, return_ids=False)
    return Contender(seconds, partial(model.retrieve, queries, k=K, show_progress=False))


def _tantivy(data: TextSet) -> Contender:
    """With no positions and nothing stored. Its queries are parsed beforehand, and not counted."""
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", index_option="freq")
    schema = builder.build()

    def build(folder: Path) -> None:
        writer = tantivy.Index(schema, str(folder)).writer(2**30, num_threads=1)
        for text in data.texts:
            writer.add_document(tantivy.Document(text=text))
        writer.commit()
        writer.wait_merging_threads()

    folder = _cached(data, "tantivy")
    seconds = built_once(folder, lambda folder: _timed(partial(build, folder)))
    index = tantivy.Index.open(str(folder))
    split = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).build().analyze
    each = ([w for w in split(query.lower()) if w not in STOP_WORDS] for query in data.queries)
    queries = [index.parse_query(" ".join(words), ["text"]) for words in each]
    search = index.searcher().search
    return Contender(seconds, lambda: [search(query, K, count=False) for query in queries])


@contextmanager
def _nearkin(data: TextSet, stores: Path | None) -> Iterator[Contender]:
    """Each query is a call to the engine, from its string to its hits' ids and scores."""
    metadata = [msgspec.json.encode({"text": text}) for text in data.texts]

    def index_words() -> None:
        with tempfile.TemporaryFile() as file:
            file.writelines(serialize(text_file(column, Analyzer(("text",)))))

    def opened(folder: Path) -> closing[Engine]:
        settings = Settings(data_dir=folder / "data", database_url=None, max_tail_bytes=2**40)
        return closing(Engine(open_store(settings)))

    def load(folder: Path) -> None:
        with opened(folder) as engine:
            engine.indexes.create(NewIndex(name=INDEX, text_fields=["text"]))
            for part in chunks(len(metadata), 20_000):
                ids = range(part.start, part.stop)
                no_vectors = np.empty((len(ids), 0), np.float32)
                engine.index(INDEX).write(Batch(ids, no_vectors, metadata[part]))
            settle(engine)

    def search(text: str) -> list[float]:
        asked = SingleOptions(k=K, text=text, include_metadata=False)
        return index.prepare(Query.single(asked, None)).run_single().scores

    column = Texts.of(metadata)
    with tempfile.TemporaryDirectory(prefix="nearkin-bench-") as scratch:
        folder = Path(stores or scratch) / f"{data.name}-{len(data.texts)}-texts"
        built_once(folder, lambda folder: _timed(partial(load, folder)))
        with opened(folder) as engine:
            index = engine.index(INDEX)
            yield Contender(_timed(index_words), lambda: list(map(search, data.queries)))


def compare(stores: Path | None, report: Report) -> None:
    searching, indexing = [], []
    for data in load_text_sets():
        with _nearkin(data, stores) as ours:
            contenders = [ours, _bm25s(data), _tantivy(data)]
            turns = [[_timed(each.search_all) for each in contenders] for _ in range(4)]
        own, *peers = len(data.queries) / np.min(turns, axis=0)
        speeds = [f"{speed:,.0f}" for speed in (own, *peers)]
        searching.append([data.name, f"{len(data.texts):,}", *speeds, f"{own / max(peers):.1f}×"])
        indexing.append([data.name, *(f"{each.indexing_seconds:.2f}" for each in contenders)])
    names = ["Nearkin", "bm25s", "tantivy"]
    header = ["Set", "Rows", *names, "Nearkin ÷ the faster peer"]
    report.show("text-search", f"Queries a second, on {machine()}:\n\n{table(header, searching)}")
    report.show("text-indexing", table(["Set", *names], indexing))
