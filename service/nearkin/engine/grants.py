"""What the caller may reach: every row, or those of the indexes and namespace of its key.

The engine checks the grant wherever it resolves a name, so no alias or race can bypass it.
"""

from contextvars import ContextVar
from dataclasses import dataclass

from nearkin.catalogue import Connection
from nearkin.catalogue.indexes import read_named
from nearkin.errors import Forbidden, NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.checks import Id, stored_namespace
from nearkin.settings import Settings
from nearkin.storage.segments.namespaces import DEFAULT_NAMESPACE


@dataclass(frozen=True, slots=True)
class Grant:
    """The indexes and the namespace that a caller is bound to. None stands for any."""

    index_ids: frozenset[str] | None = None
    namespace: bytes | None = None
    key_id: str | None = None  # if the caller has a created key

    @property
    def is_bound(self) -> bool:
        return self.index_ids is not None or self.namespace is not None

    def check_index(self, index_id: str | None) -> None:
        """Refuses an index outside the grant. A missing one, None, is refused in the same words."""
        if self.index_ids is not None and index_id not in self.index_ids:
            raise Forbidden(
                "this key is not bound to that index; a key keeps to the indexes that it was made "
                "for, and follows neither an alias nor a name to another"
            )

    def namespace_for(self, named: Id | None, limits: Settings) -> bytes:
        """The namespace to use: the one that the request named, or else the caller's default."""
        if named is None:
            return DEFAULT_NAMESPACE if self.namespace is None else self.namespace
        namespace = stored_namespace(named, limits)
        if self.namespace not in (None, namespace):
            raise Forbidden("this key is bound to another namespace; leave namespace out")
        return namespace


UNBOUND = Grant()
# A server sets it for each request.
current_grant: ContextVar[Grant] = ContextVar("current_grant", default=UNBOUND)


def read_granted(connection: Connection, name: str) -> IndexRecord:
    """The index with this name or alias, if the caller may reach it."""
    try:
        index = read_named(connection, name)
    except NotFound:
        current_grant.get().check_index(None)
        raise
    current_grant.get().check_index(index.id)
    return index
