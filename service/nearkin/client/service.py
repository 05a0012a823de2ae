"""The clients: the methods that concern a whole store."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from nearkin.client.answers import (
    Alias,
    IndexInfo,
    IndexInfos,
    IndexPage,
    Job,
    Key,
    KeyAccess,
    Metric,
    NewKey,
    State,
)
from nearkin.client.encoding import Id, checked_name, checked_namespace
from nearkin.client.http.connection import AsyncConnection, BlockingConnection
from nearkin.client.index import AsyncIndex, Index
from nearkin.client.modes import Blocking, finish, operation
from nearkin.client.options import KeepVectors
from nearkin.client.transport import Transport
from nearkin.client.waiting import job_id, wait_for_job

AnyIndex = TypeVar("AnyIndex", bound=Index | AsyncIndex)


class _Client(Generic[AnyIndex]):
    _connection_type: type[BlockingConnection | AsyncConnection]
    _index_type: Callable[[Transport, str], AnyIndex]
    _transport: Transport

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 4,
        batch_bytes: int = Transport.batch_bytes,
    ) -> None:
        """`url` defaults to NEARKIN_URL, or else to the local server.

        For that server only, `api_key` defaults to NEARKIN_API_KEY.
        """
        self._transport = self._connection_type(url, api_key, timeout, retries, batch_bytes)

    @property
    def url(self) -> str:
        return self._transport.url

    def index(self, name: str) -> AnyIndex:
        """An index or alias by name. Nothing is sent until it is used."""
        return self._index_type(self._transport, name)

    @operation
    async def create_index(
        self,
        name: str,
        dimension: int | None = None,
        metric: Metric = "cosine",
        *,
        target_recall: float | None = None,
        keep_vectors: KeepVectors = "float32",
        auto_train: bool | None = None,
        text_fields: Sequence[str] | None = None,
        language: str | None = None,
        vectors: Mapping[str, Mapping[str, Any]] | None = None,
        metadata: Mapping[str, Any] | None = None,
        exist_ok: bool = False,
    ) -> AnyIndex:
        """Creates an index.

        With `exist_ok`, one that has this name is accepted, unless its settings differ.
        """
        settings = {
            "name": name,
            "dimension": dimension,
            "metric": metric,
            "target_recall": target_recall,
            "keep_vectors": keep_vectors,
            "auto_train": auto_train,
            "text_fields": text_fields,
            "language": language,
            "vectors": vectors,
            "metadata": metadata,
            "exist_ok": exist_ok,
        }
        await self._transport.call("create_index", "", IndexInfo, settings)
        return self.index(name)

    @operation
    async def indexes(
        self, prefix: str | None = None, *, limit: int | None = None, cursor: str | None = None
    ) -> IndexInfos:
        """The indexes by name: all those that start with `prefix` or, with `limit`, a page."""
        choice = {"prefix": prefix, "limit": limit, "cursor": cursor}
        return IndexInfos(await self._transport.call("indexes", "", IndexPage, choice))

    @operation
    async def delete_index(self, name: str) -> None:
        await self._transport.call("delete_index", checked_name(name), bytes)

    @operation
    async def aliases(self) -> dict[str, str]:
        """Each alias, with the name of its index."""
        listed = await self._transport.call("aliases", "", list[Alias])
        return {entry.alias: entry.index for entry in listed}

    @operation
    async def set_alias(self, alias: str, index: str) -> None:
        """Creates the alias, or switches it to another index in one step."""
        await self._transport.call("set_alias", checked_name(alias), bytes, {"index": index})

    @operation
    async def delete_alias(self, alias: str) -> None:
        await self._transport.call("delete_alias", checked_name(alias), bytes)

    @operation
    async def jobs(
        self,
        index: str | None = None,
        *,
        kind: str | None = None,
        state: State | None = None,
        automatic: bool | None = None,
        limit: int | None = None,
    ) -> list[Job]:
        """The jobs, newest first. `automatic` keeps only upkeep or, if False, only the others."""
        choice = {
            "index": index,
            "kind": kind,
            "state": state,
            "automatic": automatic,
            "limit": limit,
        }
        return await self._transport.call("jobs", "", list[Job], choice)

    @operation
    async def job(self, job: Job | str) -> Job:
        """The job as it is now."""
        return await self._transport.call("job", job_id(job), Job)

    @operation
    async def wait(
        self,
        job: Job | str,
        timeout: float | None = None,
        watch: Callable[[Job], object] | None = None,
    ) -> Job:
        """Returns the job once it has succeeded, or raises JobFailed or TimedOut.

        `watch` is given the job as it stands, several times a second.
        """
        return await wait_for_job(self._transport, job, timeout, watch)

    @operation
    async def cancel(self, job: Job | str) -> Job:
        return await self._transport.call("cancel", job_id(job), Job)

    @operation
    async def create_key(
        self,
        access: KeyAccess,
        *,
        indexes: Sequence[str] | None = None,
        namespace: Id | None = None,
        expires_at: datetime | str | None = None,
        label: str | None = None,
    ) -> NewKey:
        """Creates an API key, whose `key` cannot be read again. Needs the admin key."""
        bounds = {"indexes": indexes, "namespace": namespace, "expires_at": expires_at}
        asked = {"access": access, "label": label, **bounds}
        return await self._transport.call("create_key", "", NewKey, asked)

    @operation
    async def keys(self, *, namespace: Id | None = None, limit: int | None = None) -> list[Key]:
        """The created keys, newest first; or only those that are bound to this namespace."""
        named = None if namespace is None else checked_namespace(namespace)
        return await self._transport.call(
            "keys", "", list[Key], {"namespace": named, "limit": limit}
        )

    @operation
    async def revoke_key(self, key: Key | str) -> None:
        """Revokes a key, given its record or its id. Once this returns, every server refuses it."""
        key_id = checked_name(key.id if isinstance(key, Key) else key)
        await self._transport.call("revoke_key", key_id, bytes)

    @operation
    async def close(self) -> None:
        await self._transport.close()


class Client(_Client[Index], Blocking):
    """A Nearkin server. One client may be shared by threads, and by forked processes."""

    _connection_type, _index_type = BlockingConnection, Index

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._transport.close())


class AsyncClient(_Client[AsyncIndex]):
    """The same as Client, with each method awaited, in any event loop."""

    _connection_type, _index_type = AsyncConnection, AsyncIndex

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()
