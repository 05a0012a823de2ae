"""Reads an upload in a process of its own, with limits on its memory and processor time.

The libraries that parse Parquet and HDF5 are native code, and a damaged or hostile file can make
them crash, spin or allocate without end. Then only that process goes, and the file is refused.

The process writes a line of JSON for the layout, one for each batch, and a null at the end. A
batch's vectors follow its line, as raw float32. A line that is a string is a refusal.
"""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from nearkin.errors import Invalid, Unavailable
from nearkin.formats.files import File, naming
from nearkin.formats.options import MATRICES, FileOptions
from nearkin.formats.reading import open_sources
from nearkin.formats.rows import Batch, Layout, Places, Rows, Source, unexpected
from nearkin.host import limit_memory, lower_limit

_MOST_MEMORY = 2**31
_LEAST_EXPANSION = 2**27
_MESSAGE_BYTES = 2**24
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
# All that the reader inherits: where Python, its libraries and the time zones are, and how paths
# are encoded. The rest of the environment may hold the keys to the database and the bucket.
_INHERITED = (
    "DYLD_LIBRARY_PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LD_LIBRARY_PATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONNOUSERSITE",
    "PYTHONPATH",
    "PYTHONPYCACHEPREFIX",
    "PYTHONTZPATH",
    "PYTHONUSERBASE",
    "PYTHONUTF8",
    "TZDIR",
)
# Pools of threads and arenas would reserve memory by the number of cores.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "HDF5_PLUGIN_PRELOAD": "::",
}


def expansion_limit(size: int, expansion: int) -> int:
    """The most that `size` compressed bytes may expand to."""
    return max(_LEAST_EXPANSION, expansion * size)


@contextmanager
def open_upload(
    file: File,
    options: FileOptions,
    dimension: int,
    expansion: int,
    vector_names: tuple[str, ...] = (),
) -> Iterator[Rows]:
    """Opens an upload's rows. The file may expand to `expansion` times its size."""
    most_bytes = expansion_limit(file.size, expansion)
    if options.kind in MATRICES:  # which only numpy reads, straight from a map
        with open_sources([Source(file, options, dimension, most_bytes)]) as rows:
            yield rows
        return
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=inherited | _ENVIRONMENT,
    ) as child:
        try:
            assert child.stdin
            with child.stdin:
                request = str(file.path), file.name, options, dimension, most_bytes, vector_names
                child.stdin.write(msgspec.json.encode(request))
            layout = Layout(**_receive(child, file.name))
            yield Rows(layout, _receive_batches(child, file.name, dimension))
        finally:
            child.kill()


def _receive(child: subprocess.Popen[bytes], name: str) -> Any:
    assert child.stdout
    if not (line := child.stdout.readline()).endswith(b"\n"):
        with naming(name):
            raise _died(child)
    if isinstance(message := msgspec.json.decode(line), str):
        raise Invalid(message)
    return message


def _receive_batches(child: subprocess.Popen[bytes], name: str, dimension: int) -> Iterator[Batch]:
    assert child.stdout
    while message := _receive(child, name):
        places = Places(**message["places"])
        size = 4 * dimension * len(places.numbers)
        if len(data := child.stdout.read(size)) < size:
            with naming(name):
                raise _died(child)
        vectors = np.frombuffer(data, np.float32).reshape(len(places.numbers), dimension)
        ids, metadata, done = message["ids"], message["metadata"], message["done"]
        namespaces, named = message["namespaces"], message["named"]
        yield Batch(vectors, ids, metadata, places, done, namespaces, named, message["is_export"])


def _died(child: subprocess.Popen[bytes]) -> Exception:
    status = child.wait()
    if -status == signal.SIGXCPU:
        return Invalid("reading the file took far too long for its size, so it must be damaged")
    if -status in _CRASHES:
        return Invalid("the file crashed the library that reads it; it is damaged or too large")
    return Unavailable(f"the process that was reading the file ended early (status {status})")


def _send(out: IO[bytes], message: Any) -> None:
    out.write(msgspec.json.encode(message) + b"\n")


def _send_batch(out: IO[bytes], batch: Batch, source: Source, total: int) -> int:
    """Sends a batch, and returns `total` plus the bytes that were sent.

    A name or a text that the file stores once may come out in every row, so it is what comes out
    that is counted, and cut into messages that the parent can hold.
    """
    count, documents, size = len(batch.vectors), list[msgspec.Raw](), 0
    named = list[msgspec.Raw]()
    for row in range(count):
        documents.append(msgspec.Raw(msgspec.json.encode(batch.metadata and batch.metadata[row])))
        named.append(msgspec.Raw(msgspec.json.encode(batch.named and batch.named[row])))
        names = (column[row] for column in (batch.ids, batch.namespaces) if column)
        row_size = len(documents[-1]) + len(named[-1]) + sum(map(len, names))
        if row_size > _MESSAGE_BYTES:
            raise Invalid(f"{batch.places.row(row)} has over {_MESSAGE_BYTES} bytes of metadata")
        if (size := size + row_size) > _MESSAGE_BYTES or row + 1 == count:
            part = slice(row + 1 - len(documents), row + 1)
            source.check_expansion(total := total + size + batch.vectors[part].nbytes)
            message = {
                "ids": batch.ids and batch.ids[part],
                "namespaces": batch.namespaces and batch.namespaces[part],
                "named": batch.named and named,
                "metadata": batch.metadata and documents,
                "places": replace(batch.places, numbers=list(batch.places.numbers[part])),
                "done": float(batch.done),
                "is_export": batch.is_export,
            }
            _send(out, message)
            out.write(batch.vectors[part].reshape(-1).data)
            documents, named, size = [], [], 0
    return total


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    """Makes a failure into a refusal, since a reader that just ends is taken for an outage."""
    try:
        yield
    except (Invalid, OSError):  # the second is the machine's fault, and may pass
        raise
    except Exception as error:
        with naming(name):
            if isinstance(error, MemoryError):
                raise Invalid(
                    f"reading a part of the file takes over {_MOST_MEMORY >> 30} GiB of memory, "
                    "the limit; write it with smaller pages, chunks or rows, and JSON with a row "
                    "on each line"
                ) from None
            raise unexpected(error) from error


def _serve(out: IO[bytes]) -> None:
    if not (request := sys.stdin.buffer.read()):  # whoever started it has been killed
        return
    path, name, options, dimension, most_bytes, names = msgspec.json.decode(
        request, type=tuple[str, str, FileOptions, int, int, tuple[str, ...]]
    )
    limit_memory(_MOST_MEMORY)
    lower_limit(resource.RLIMIT_CPU, most_bytes // 2**20)
    lower_limit(resource.RLIMIT_CORE, 0)
    source = Source(File.at(Path(path), name), options, dimension, most_bytes, vector_names=names)
    try:
        with _refusing(name), open_sources([source]) as rows:
            _send(out, rows.layout)
            total = 0
            for batch in rows.batches:
                with naming(batch.places.file), _refusing(""):
                    total = _send_batch(out, batch, source, total)
        _send(out, None)
    except Invalid as refusal:
        _send(out, str(refusal).encode(errors="backslashreplace").decode())
    out.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # it ends quietly with whoever was listening
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _serve(sys.stdout.buffer)
