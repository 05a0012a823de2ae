"""The Python client. It speaks HTTP, and imports none of the server."""

from nearkin.client.answers import (
    Facet,
    Hit,
    Hits,
    IndexInfo,
    Job,
    Key,
    NewKey,
    Recall,
    Row,
    Rows,
    Schema,
)
from nearkin.client.errors import JobFailed, TimedOut, Unreachable
from nearkin.client.index import AsyncIndex, Index
from nearkin.client.service import AsyncClient, Client
from nearkin.errors import (
    Conflict,
    Damaged,
    DiskFull,
    Forbidden,
    Invalid,
    NearkinError,
    NotFound,
    Overloaded,
    TooLarge,
    Unauthorized,
    Unavailable,
)

__all__ = [
    "AsyncClient",
    "AsyncIndex",
    "Client",
    "Conflict",
    "Damaged",
    "DiskFull",
    "Facet",
    "Forbidden",
    "Hit",
    "Hits",
    "Index",
    "IndexInfo",
    "Invalid",
    "Job",
    "JobFailed",
    "Key",
    "NearkinError",
    "NewKey",
    "NotFound",
    "Overloaded",
    "Recall",
    "Row",
    "Rows",
    "Schema",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
]
