"""Reads the answer to an export as it arrives."""

from collections.abc import Iterator

from nearkin.client.answers import ExportedRow, decode
from nearkin.client.errors import Unreachable, error_named


class ExportReader:
    """Makes rows of an answer's pieces, which it must be given in turn.

    The first line counts the rows, and each of the others is a row or, at the end, an error.
    """

    def __init__(self) -> None:
        self._rest = b""
        self._total: int | None = None
        self._read = 0

    def rows(self, piece: bytes) -> Iterator[ExportedRow]:
        *lines, self._rest = (self._rest + piece).split(b"\n")
        for line in lines:
            if self._total is None:
                self._total = decode(line, int, "count")
            elif line.startswith(b'{"error"'):
                raise error_named(**decode(line, dict[str, str], "error"))
            else:
                self._read += 1
                yield decode(line, ExportedRow)

    def require_whole(self) -> None:
        if self._read != self._total:
            raise Unreachable(
                f"the export was cut off after {self._read} rows, by the network, a restart or too "
                "long a pause in reading it; start it again"
            )
