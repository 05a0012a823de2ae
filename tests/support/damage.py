"""Damages stored files."""

from contextlib import closing

from nearkin.indexes.store import Store
from tests.support.server import ok, wait_until


def writable(path):
    """Only root can write to a stored file without this."""
    path.chmod(0o600)
    return path


def break_compaction(index):
    """Gives an empty index of dimension 2 a compaction that fails. Returns what mends its file."""
    with closing(Store(index.server.settings())) as store:
        index_id = store.record(index.name).id  # other indexes' files come and go meanwhile
    index.add([[1, n] for n in range(20)])
    index.server.finish(ok(index.post("compact"), 202))
    [path] = (index.server.data_dir / "files").glob(f"{index_id}-*.vectors")
    intact = path.read_bytes()
    with writable(path).open("r+b") as file:
        file.write(b"damage")
    index.call("vectors/delete", ids=list(range(10)))
    wait_until(lambda: index.describe()["last_error"], what="the compaction to fail")
    wait_until(lambda: index.describe()["pending_jobs"] == 1, what="the flush before it to end")
    return lambda: path.write_bytes(intact)
