"""Damages stored files."""

from tests.support.server import ok, wait_until


def writable(path):
    """Only root can write to a stored file without this."""
    path.chmod(0o600)
    return path


def break_compaction(index):
    """Gives an empty index of dimension 2 a compaction that fails. Returns what mends its file."""
    folder = index.server.data_dir / "files"
    before = set(folder.glob("*.vectors"))
    index.add([[1, n] for n in range(20)])
    index.server.finish(ok(index.post("compact"), 202))
    marker = b"\x00\x00\x80\x3f\x00\x00\x98\x41"  # the last row, as float32
    [path] = [p for p in set(folder.glob("*.vectors")) - before if marker in p.read_bytes()]
    intact = path.read_bytes()
    with writable(path).open("r+b") as file:
        file.write(b"damage")
    index.call("vectors/delete", ids=list(range(10)))
    wait_until(lambda: index.describe()["last_error"], what="the compaction to fail")
    return lambda: path.write_bytes(intact)
