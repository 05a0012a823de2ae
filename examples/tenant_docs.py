"""Documentation search for many customers, in one index.

export NEARKIN_API_KEY=$(openssl rand -hex 32)
nearkin serve &
python examples/tenant_docs.py
"""

import re
from datetime import UTC, datetime, timedelta
from zlib import crc32

import numpy as np

from nearkin.client import Client, Forbidden, Index

INDEX, DIMENSION = "tenant-docs", 256


def embed(text: str) -> np.ndarray:
    """Counts of hashed words, which stand for your embedding model."""
    slots = [crc32(word.encode()) % DIMENSION for word in re.findall(r"\w+", text.lower())]
    return np.bincount(slots, minlength=DIMENSION)


def publish(docs: Index, path: str, day: str, tags: list[str], chunks: list[str]) -> None:
    """Replaces a page's chunks in one write, so that no search finds the page missing."""
    about = {"path": path, "tags": tags, "updated": f"{day}T00:00:00Z"}
    docs.upsert(
        [f"{path}#{n}" for n in range(len(chunks))],
        [embed(text) for text in chunks],
        [about | {"n": n, "text": text} for n, text in enumerate(chunks)],
        delete={"filter": {"path": path}},
    )


def as_acme(docs: Index) -> None:
    """Its key is bound to its namespace, so no call here has to name that."""
    keys = ["Rotate a key", "Rotate a key yearly", "Revoke a key"]
    publish(docs, "readme", "2026-01-10", ["intro"], ["Acme sells anvils", "Order by post"])
    publish(docs, "guide/keys", "2026-03-01", ["admin", "security"], keys)
    publish(docs, "guide/login", "2026-02-01", ["security"], ["Sign in with a key"])
    publish(docs, "readme", "2026-04-01", ["intro"], ["Ask Acme for a key to its anvils"])

    question = embed("rotate a key")
    print("nearest:", (page := docs.search(question, k=2)).ids)
    print("next page:", docs.search(question, k=2, after=page[-1]).ids)
    print("one for each page:", docs.search(question, k=3, group_by="path").ids)
    print("varied:", docs.search(question, k=2, diversity=0.7).ids)
    recent = {"updated": {"$gte": "2026-02-01T01:00:00+01:00"}, "path": {"$prefix": "guide/"}}
    unread = recent | {"$id": {"$nin": page.ids}}
    print("unread, in recent guides:", docs.search(question, filter=unread).ids)

    first_chunks = {"n": 0}
    print("pages by tag:", {tag.value: tag.count for tag in docs.facets("tags", first_chunks)})
    newest = next(docs.pages(first_chunks, order_by={"field": "updated", "direction": "desc"}))
    print("newest first:", [row.metadata["path"] for row in newest])
    sensitive = {"tags": {"$all": ["admin", "security"]}}
    print("made internal:", docs.update(filter=sensitive, metadata={"internal": True}))
    print("public:", docs.search(question, filter={"internal": {"$ne": True}}).ids)
    try:
        docs.search(question, namespace="globex")
    except Forbidden:
        print("another tenant's pages: forbidden")


with Client() as admin:
    index = admin.create_index(INDEX, DIMENSION, exist_ok=True)
    publish(index.namespace("globex"), "readme", "2026-01-01", ["intro"], ["Rotate a key"])

    tomorrow = datetime.now(UTC) + timedelta(days=1)
    key = admin.create_key("write", indexes=[INDEX], namespace="acme", expires_at=tomorrow)
    with Client(api_key=key.key) as tenant:
        as_acme(tenant.index(INDEX))

    print("tenants:", index.namespaces())
    admin.revoke_key(key)
    index.delete_namespace("acme")
    print("once Acme has left:", index.namespaces())
