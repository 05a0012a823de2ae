"""`nearkin.open`: the client's methods, on an engine in the caller's own process."""

import json
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import AsyncGenerator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from msgspec.structs import asdict
from pydantic import BaseModel, TypeAdapter, ValidationError

from nearkin.catalogue.database.sqlite import SQLITE_FILE
from nearkin.catalogue.jobs import ACTIVE
from nearkin.client import Client, answers
from nearkin.client.encoding import options_to_json, to_json
from nearkin.client.transport import Columns, Transport, Upload
from nearkin.engine import Batch, Engine, Hits, Index, Query, columns, requests, store_requests
from nearkin.engine.keys import KeyChoice, KeyRequest
from nearkin.engine.opening import open_store
from nearkin.errors import Invalid, Misconfigured, Unavailable
from nearkin.indexes.decoding import decode_vectors
from nearkin.jobs.supervisor import supervised_worker
from nearkin.parsing import parse
from nearkin.settings import Settings
from nearkin.storage.files.folder import marks_in

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
M = TypeVar("M", bound=BaseModel)
Options = Mapping[str, Any]

_ELSEWHERE = ("database_url", "storage_url", "ray_address")
_POLL_SECONDS = 0.1
_any_value = TypeAdapter[Any](Any)
_decode_json = msgspec.json.Decoder().decode
_texts_decoder = msgspec.json.Decoder(list[str])
_ids_decoder = msgspec.json.Decoder(list[requests.Id])


class LocalClient(Client):
    """A store in a folder, which threads may share, and servers and other processes open too."""

    def __init__(self, path: str | PathLike[str] | None = None) -> None:
        self._transport = _LocalTransport(path)


def open(path: str | PathLike[str] | None = None) -> LocalClient:
    """Opens the store in a folder, or creates it. With no path, the store is temporary.

    A worker process trains and compacts it in the background, until it is closed.
    """
    return LocalClient(path)


def _settings_for(path: str | PathLike[str]) -> Settings:
    """The environment's, but its database and bucket go only to a folder that is theirs."""
    if path in ("", ":memory:") or "://" in str(path):
        raise Invalid(
            f"{path!r} is not a folder's path; give none for a temporary store, and a URL to Client"
        )
    folder, settings = Path(path).expanduser().resolve(), Settings.from_environment()
    lacks_catalogue = marks_in(folder) and not (folder / SQLITE_FILE).exists()
    if lacks_catalogue and not settings.database_url:
        raise Misconfigured(f"the catalogue of {folder} is elsewhere; set NEARKIN_DATABASE_URL")
    changes: dict[str, Any] = {"data_dir": folder}
    if not lacks_catalogue and folder != settings.data_dir.resolve():
        changes |= dict.fromkeys(_ELSEWHERE)
    if "write_wait_seconds" not in settings.model_fields_set:
        changes["write_wait_seconds"] = 120  # as long as a client's retries would take
    return settings.model_copy(update=changes)


def _worker_environment(settings: Settings) -> dict[str, str]:
    unset = {f"NEARKIN_{name.upper()}": "" for name in _ELSEWHERE if not getattr(settings, name)}
    quiet = {"NEARKIN_LOG_LEVEL": "warning", "NEARKIN_LOG_FORMAT": "text"}
    return quiet | os.environ | unset | {"NEARKIN_DATA_DIR": str(settings.data_dir)}


def _release(resources: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves them to its parent
        resources.close()


class _LocalTransport(Transport):
    """Makes each call on an engine of its own. Vectors pass as they are, in their arrays."""

    def __init__(self, path: str | PathLike[str] | None) -> None:
        with ExitStack() as resources:
            if path is None:
                path = tempfile.mkdtemp(prefix="nearkin-")
                resources.callback(shutil.rmtree, path, ignore_errors=True)
            settings = _settings_for(path)
            self.url, self._owner = settings.data_dir.as_uri(), os.getpid()
            self._engine = resources.enter_context(closing(Engine(open_store(settings))))
            self._engine.store.note_serving()
            self._engine.start_housekeeping()
            if settings.background_worker:
                # In a session of its own, so that Ctrl-C interrupts the program and not the worker.
                worker = supervised_worker(
                    env=_worker_environment(settings), start_new_session=True
                )
                resources.enter_context(worker)
            self._release = weakref.finalize(self, _release, resources.pop_all(), self._owner)

    async def close(self) -> None:
        self._release()

    def _require_open(self) -> None:
        if os.getpid() != self._owner:
            raise Misconfigured("the store was opened before a fork; call nearkin.open after it")
        if not self._release.alive:
            raise Unavailable("the store has been closed; open it again with nearkin.open")

    async def export(
        self, target: str, options: Options
    ) -> AsyncGenerator[answers.ExportedRow, None]:
        self._require_open()
        export = self._engine.index(target).export(_decoded(requests.ExportRequest, options))
        for namespace, rows in export.pages:
            exported = [answers.ExportedRow(id, namespace=namespace) for id in rows.ids]
            for row in _completed(exported, rows):
                yield row

    async def call(
        self,
        operation: str,
        target: str,
        answer: type[T],
        options: Options | None = None,
        data: Columns | Upload | None = None,
    ) -> T:
        self._require_open()
        rows = data if isinstance(data, Columns) else Columns()
        if search := _SEARCHES.get(operation):  # first, since finding a case takes a while
            return cast(T, search(self._engine.index(target), options or {}, rows))
        if isinstance(data, Upload):
            result = _on_file(self._engine, operation, target, options or {}, data)
        else:
            result = _on_store(self._engine, operation, target, options or {}, rows)
        if isinstance(result, BaseModel) or operation in ("jobs", "keys"):  # descriptions
            return answers.decode(_any_value.dump_json(result), answer)
        return cast(T, result)


def _given(options: Options) -> Options:
    return {name: value for name, value in options.items() if value is not None}


def _on_file(engine: Engine, operation: str, name: str, options: Options, file: Upload) -> Any:
    index, chunks = engine.store.record(name), file.chunks(file.size())
    if operation == "import_file":
        asked = _validated(store_requests.ImportQuery, options)
        given = asked.model_dump(include={"namespace", "using"})
        return engine.jobs.import_file(index, asked.options(), chunks, **given)
    samples = _validated(store_requests.FileQuery, options)
    return engine.samples.import_file(index.chosen(samples.using), samples.options(), chunks)


def _using(options: Options) -> str | None:
    return _validated(store_requests.FieldChoice, options).using


def _on_store(engine: Engine, operation: str, target: str, options: Options, rows: Columns) -> Any:
    match operation:
        case "create_index":
            return engine.indexes.create(_validated(store_requests.NewIndex, options))[0]
        case "indexes":
            return engine.indexes.find(_validated(store_requests.IndexChoice, _given(options)))
        case "describe":
            return engine.indexes.describe(target)
        case "schema":
            return engine.indexes.schema(target)
        case "configure":
            return engine.indexes.configure(
                target, _validated(store_requests.IndexChanges, options)
            )
        case "delete_index":
            engine.indexes.delete(target)
        case "aliases":
            return [answers.Alias(*pair) for pair in engine.indexes.aliases().items()]
        case "set_alias":
            engine.indexes.set_alias(target, _validated(store_requests.AliasTarget, options).index)
        case "delete_alias":
            engine.indexes.delete_alias(target)
        case "add_samples" if rows.vectors is not None:
            return engine.samples.add(
                engine.store.record(target).chosen(_using(options)), rows.vectors
            )
        case "delete_samples":
            engine.samples.delete(target, _using(options))
        case "train":
            asked = _validated(store_requests.TrainingRequest, options)
            return engine.jobs.train(target, asked.options(), using=asked.using)
        case "compare":
            return engine.jobs.compare(target, _validated(store_requests.Comparison, options))
        case "compact":
            return engine.jobs.compact(target)
        case "jobs":
            return engine.jobs.find(_validated(store_requests.JobChoice, _given(options)))
        case "job":
            if options.get("wait") and engine.jobs.get(target).state in ACTIVE:
                time.sleep(min(options["wait"], _POLL_SECONDS))  # and the caller asks again
            return engine.jobs.get(target)
        case "cancel":
            return engine.jobs.cancel(target)
        case "create_key":
            return engine.keys.create(_validated(KeyRequest, options))
        case "keys":
            return engine.keys.find(_validated(KeyChoice, options))
        case "revoke_key":
            engine.keys.revoke(target)
        case _:
            return _on_rows(engine.index(target), operation, options, rows)
    return None


def _search(index: Index, options: Options, rows: Columns) -> answers.Result:
    query = Query.single(_decoded(requests.SingleOptions, options), rows.vectors, rows.named)
    return _as_result(index.prepare(query).run_single())


def _search_many(index: Index, options: Options, rows: Columns) -> list[answers.Result]:
    each = _decoded(requests.QueryOptions, options)
    texts = None if rows.texts is None else _listed(_texts_decoder, rows.texts, "texts")
    query = Query(each, rows.vectors, named=rows.named, texts=texts)
    return list(map(_as_result, index.search(query)))


_SEARCHES = {"search": _search, "search_many": _search_many}


def _on_rows(index: Index, operation: str, options: Options, rows: Columns) -> Any:
    ids = _listed(_ids_decoder, rows.ids, "ids") if rows.ids else []
    if rows.name == "ids":
        options = {**options, "ids": ids}
    match operation:
        case "upsert":
            how = _decoded(requests.UpsertOptions, options)
            if (vectors := rows.vectors) is None:
                absent, name = [b""] * len(ids), "items[{}].vector".format
                vectors = decode_vectors(absent, index.snapshot.index, name)
            batch = Batch(ids, vectors, rows.metadata or [], how.namespace, rows.named or ())
            return (
                index.write(batch) if how.delete is None else index.replace(how.delete, batch).added
            )
        case "update":
            return index.update(ids, rows.metadata or [], namespace=options.get("namespace"))
        case "update_matching":
            return index.update_matching(_decoded(requests.UpdateMatching, options))
        case "delete":
            return index.delete(_decoded(requests.Delete, options))
        case "fetch":
            return _as_rows(index.fetch(_decoded(requests.Fetch, options)))
        case "count":
            return index.count(_decoded(requests.Matching, options))
        case "facets":
            facets = index.facets(_decoded(requests.FacetRequest, options))
            return [answers.Facet(facet.value, facet.count) for facet in facets]
        case "page":
            page = index.page(_decoded(requests.Listing, options))
            return answers.Page(_as_rows(page.rows), page.cursor)
        case "namespaces":
            listed = index.namespaces(_validated(store_requests.NamespaceListing, options))
            return msgspec.convert(listed, answers.NamespacePage, from_attributes=True)
        case "delete_namespace":
            return index.delete_namespace(options["name"])
        case "recall":
            measured = index.recall(_decoded(requests.Effort, options), rows.vectors)
            return answers.Recall(**asdict(measured))
        case "model":
            return index.export_model(_using(options))


def _listed(decoder: msgspec.json.Decoder[T], each: list[bytes], name: str) -> T:
    return parse(decoder.decode, b"[%s]" % b",".join(each), name)


def _decoded(kind: type[S], options: Options) -> S:
    """An option that is None takes its default."""
    given = {k: v for k, v in options.items() if v is not None or k not in kind.__struct_fields__}
    decoded: S = parse(partial(msgspec.json.decode, type=kind), options_to_json(given), "")
    return decoded


def _validated(kind: type[M], options: Options) -> M:
    try:
        return kind.model_validate(json.loads(to_json(options)))
    except ValidationError as error:
        raise store_requests.refusal_of(error.errors()) from None


def _as_result(hits: Hits) -> answers.Result:
    rows = hits.rows
    if hits.is_scored:
        found = [answers.Hit(id, score=s) for id, s in zip(rows.ids, hits.scores, strict=True)]
        _completed(found, rows)
    elif rows.vectors is None and isinstance(rows.metadata, list) and all(rows.metadata):
        found = list(map(answers.Hit, rows.ids, hits.distances, map(_decode_json, rows.metadata)))
    else:
        found = list(map(answers.Hit, rows.ids, hits.distances))
        # A column that is not in memory can be read only once.
        if not rows.is_in_memory() or any(rows.metadata or ()):
            _completed(found, rows)
    if hits.groups:
        for hit, group in zip(found, hits.groups, strict=True):
            hit.group = group
    explanation = answers.Explanation(**asdict(hits.explanation)) if hits.explanation else None
    return answers.Result(found, explanation)


def _as_rows(rows: columns.Columns) -> list[answers.Row]:
    return _completed(list(map(answers.Row, rows.ids)), rows)


def _completed(items: list[answers.Item], rows: columns.Columns) -> list[answers.Item]:
    for item, metadata in zip(items, rows.metadata or (), strict=False):
        if metadata:
            item.metadata = _decode_json(metadata)
    for item, (vector, is_approximate, named) in zip(items, rows.vectors or (), strict=False):
        item.vector = np.array(vector, np.float32) if len(vector) else None
        item.approximate = is_approximate
        if named:
            item.vectors = answers.NamedVectors(
                (name, one.copy() if isinstance(one, np.ndarray) else msgspec.to_builtins(one))
                for name, one in named.items()
            )
    return items
