"""Redis 8's vector sets, with their defaults, and a load on them like wrk's."""

import os
import selectors
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np

from bench.servers import listening
from bench.sets import DataSet
from nearkin.arrays import Floats, chunks
from tests.support.server import free_port, wait_until

_K = 10
_ANSWER_LINES = 1 + 4 * _K  # a count, and then each hit's id and score after their lengths
_EFFORTS = (10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128, 192, 256, 512, 1024)


def _command(*words: object) -> bytes:
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in encoded)


def searches(queries: Floats, effort: int, *options: str) -> list[bytes]:
    tail = "WITHSCORES", "COUNT", _K, "EF", effort, *options
    return [_command("VSIM", "rows", "FP32", query.tobytes(), *tail) for query in queries]


class Redis:
    def __init__(self, port: int) -> None:
        self._address = "127.0.0.1", port

    def ask(self, commands: Sequence[bytes], lines: int = 1) -> list[list[bytes]]:
        """Each command's answer, which must have this many lines."""
        with socket.create_connection(self._address) as link, link.makefile("rb") as answers:
            link.sendall(b"".join(commands))
            return [[answers.readline().strip() for _ in range(lines)] for _ in commands]

    def least_effort(self, data: DataSet, recall: float) -> tuple[int, float]:
        """The least EF that reaches this recall, or else the most that is tried; and its recall."""
        for effort in _EFFORTS:
            answers = self.ask(searches(data.queries, effort), _ANSWER_LINES)
            pairs = zip(answers, data.neighbours, strict=False)
            found = np.mean([np.isin(true[:_K], list(map(int, a[2::4]))) for a, true in pairs])
            if found >= recall:
                break
        return effort, float(found)

    def per_second(self, commands: Sequence[bytes], seconds: float, connections: int = 8) -> float:
        """Each connection sends its next search when its last has been answered."""
        turns, answered = cycle(commands), 0
        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            for _ in range(connections):
                link = stack.enter_context(socket.create_connection(self._address))
                selector.register(link, selectors.EVENT_READ, link)
                link.sendall(next(turns))
            ends = time.perf_counter() + seconds
            while time.perf_counter() < ends:
                for key, _ in selector.select():
                    answer = key.data.recv(2**16)
                    assert answer.count(b"\n") == _ANSWER_LINES, answer
                    key.data.sendall(next(turns))
                    answered += 1
        return answered / seconds


@contextmanager
def redis_holding(data: DataSet, folder: Path) -> Iterator[Redis]:
    """Its graph is built once, and kept in the folder. Requires a set under the cosine metric."""
    port, file = free_port(), f"{data.name}.rdb"
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with listening([*command, "--dir", str(folder), "--dbfilename", file], port, os.environ):
        redis = Redis(port)
        wait_until(lambda: redis.ask([_command("PING")]) == [[b"+PONG"]], what="Redis to load")
        if not (folder / file).exists():
            for part in chunks(len(data.rows), 1000):
                rows = enumerate(data.rows[part], part.start)
                added = redis.ask(
                    [_command("VADD", "rows", "FP32", v.tobytes(), n) for n, v in rows]
                )
                assert all(answer == [b":1"] for answer in added), added[0]
            assert redis.ask([_command("SAVE")]) == [[b"+OK"]]
        yield redis
