"""Reads and writes the files that embeddings are kept in. It needs none of the server."""

from nearkin.formats.options import FORMATS, FileOptions, format_of
from nearkin.formats.reading import describe, read_queries, read_rows
from nearkin.formats.rows import Batch, Layout
from nearkin.formats.writing import Page, write_rows

__all__ = [
    "FORMATS",
    "Batch",
    "FileOptions",
    "Layout",
    "Page",
    "describe",
    "format_of",
    "read_queries",
    "read_rows",
    "write_rows",
]
