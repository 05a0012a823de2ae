"""A text file, gzipped or not, as characters."""

import codecs
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.rows import Source

LONGEST_ROW = 2**22


class Text(NamedTuple):
    characters: io.TextIOWrapper
    file: io.BufferedReader
    size: int
    encoding: str

    def done(self) -> float:
        return self.file.tell() / self.size

    def lines(self) -> Iterator[str]:
        for number, line in enumerate(iter(partial(self.characters.readline, LONGEST_ROW), ""), 1):
            if len(line) == LONGEST_ROW:
                raise too_long(f"line {number}")
            yield self.checked(line, f"line {number}")

    def checked(self, text: str, where: str) -> str:
        """The text, unless it has a NUL or bytes that could not be decoded.

        Those are refused here and not by the decoder, since here their place is known.
        """
        try:
            if not text.isascii():
                text.encode()
            if "\0" not in text:
                return text
        except UnicodeError:
            pass
        raise Invalid(
            f"{where} is not {self.encoding} text, or has a NUL; save the file as UTF-8, or say "
            "what it is in, such as with encoding=cp1252 or encoding=utf-16"
        )


def too_long(where: str, limit: int = LONGEST_ROW) -> Invalid:
    return Invalid(f"{where} runs past {limit} characters, the limit for one row")


@contextmanager
def open_text(source: Source, keep_line_endings: bool = False) -> Iterator[Text]:
    """Opens the file for reading. Unless they are kept, all line endings become a line feed."""
    newline = "" if keep_line_endings else None
    encoding = codecs.lookup(source.options.encoding or "utf-8").name
    with source.file.open() as file:
        stream = gzip.GzipFile(fileobj=file) if source.options.is_gzipped else file
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        with io.TextIOWrapper(stream, codec, "surrogateescape", newline) as characters:
            yield Text(characters, file, source.file.size, encoding)


def check_unpacked_size(source: Source) -> None:
    """Refuses a gzipped file that expands too far, before the far slower parsing starts."""
    if source.options.is_gzipped and source.most_bytes is not None:
        with source.file.open() as packed, gzip.open(packed) as file:
            while file.read(2**20):
                source.check_expansion(file.tell())
