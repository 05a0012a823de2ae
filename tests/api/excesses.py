"""Requests that are far past a default limit, each in the shape that is dearest to decode."""

import os
import resource
from pathlib import Path

ROW = b'{"id":1,"vector":[1,0]'


def excesses(size):
    """What is exceeded, the route of an index of dimension 2, a body of about `size` bytes where it
    takes one, and words from the refusal."""

    def many(start, piece, end):
        return start + piece * (size // len(piece)) + end

    rows, in_row = "limit of 200000", b'{"items":[' + ROW + b',"metadata":{"a":['
    yield "rows", "vectors", many(b'{"items":[', ROW + b"},", b"{}]}"), rows
    yield "ids", "vectors/fetch", many(b'{"ids":[', b'"ab",', b"1]}"), rows
    yield "samples", "samples", many(b'{"vectors":[', b"1,", b"1]}"), rows
    yield "queries", "search/batch", many(b'{"vectors":[', b"[],", b"[]]}"), rows
    yield "a query's length", "search", many(b'{"vector":[', b"1,", b"1]}"), "limit of 8192"
    yield "a row's length", "samples", many(b'{"vectors":[[', b"1,", b"1]]}"), "limit of 8192"
    yield "an id", "vectors/delete", many(b'{"ids":["', b"x", b'"]}'), "ids[0] is too long"
    yield "metadata", "vectors", many(in_row, b"{},", b"1]}}]}"), "1048576"
    yield "metadata, by less", "vectors", in_row + b"{}," * 3_000_000 + b"1]}}]}", "1048576"
    yield "metadata's depth", "vectors", in_row + b"[" * 10**6, "nested too deeply"
    yield "a filter", "vectors/count", many(b'{"filter":{"a":[', b"[],", b"1]}}"), "4194304"
    yield "a filter's depth", "search", b'{"filter":' + b'{"$not":' * 10**5, "nested too deeply"
    yield "fields", "search", many(b"{", b'"k":1,', b'"k":1}'), "'k' stands twice"
    yield "rows, cut off", "samples", many(b'{"vectors":[', b"1,", b""), rows
    conditions = b'{"filter":{"$or":[' + b'{"a":1},' * 100_000 + b"{}]}}"
    yield "a filter's conditions", "vectors/count", conditions, "1024 conditions"
    yield "k", "search", b'{"vector":[1,0],"k":1000000000}', "limit of 10000"
    hits = b'{"k":10000,"vectors":[' + b"[1,0]," * 100_000 + b"[1,0]]}"
    yield "queries × k", "search/batch", hits, "limit of 1000000 hits"


def processor_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")


def cap(server, more_bytes, more_seconds):
    """From here on, the server can take only so much more memory and processor time."""
    pid = server.process.pid
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[5])
    for kind, limit in [
        (resource.RLIMIT_DATA, pages * resource.getpagesize() + more_bytes),
        (resource.RLIMIT_CPU, int(processor_seconds(server)) + more_seconds),
    ]:
        resource.prlimit(pid, kind, (limit, resource.RLIM_INFINITY))
