from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from nearkin import Client
from nearkin.client import Forbidden, NotFound, Unauthorized
from nearkin.client.langchain import NearkinVectorStore
from tests.client.conftest import KEY
from tests.client.test_langchain import Compass


def test_keys_are_created_listed_and_revoked(connect, server, name, monkeypatch):
    monkeypatch.setenv("NEARKIN_API_KEY", KEY)
    admin, end = connect(), datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    admin.create_index(name, 2)
    made = admin.create_key("read", indexes=[name], namespace=name, expires_at=end, label="app")
    assert made.key not in repr(made)
    [listed] = admin.keys(namespace=name)
    assert (listed.id, listed.indexes, listed.expires_at) == (made.id, [name], end)
    with Client(server.url, made.key) as tenant:
        assert tenant.index(name).count() == 0
        with pytest.raises(Forbidden):
            tenant.keys()
        admin.revoke_key(listed)
        with pytest.raises(Unauthorized):
            tenant.index(name).count()
    with pytest.raises(NotFound):
        admin.revoke_key(made.id)


def test_a_tenants_key_serves_for_batches_pages_files_and_langchain(server, name, tmp_path):
    with Client(server.url, KEY) as admin:
        rows = admin.create_index(name, 2).namespace("acme")
        key = admin.create_key("write", indexes=[name], namespace="acme").key
        with Client(server.url, key, batch_bytes=200) as tenant:
            store, index = NearkinVectorStore(name, Compass(), tenant), tenant.index(name)
            store.add_texts(["east", "west"])
            assert store.similarity_search("east", k=1)[0].page_content == "east"
            assert index.upsert(range(9), np.ones((9, 2))) == 9
            np.save(tmp_path / "rows.npy", np.ones((4, 2)))
            assert index.import_file(tmp_path / "rows.npy").result["rows"] == 4
            assert sum(map(len, index.pages(size=4))) == rows.count() == 15
            assert index.namespaces() == {"acme": 15}
