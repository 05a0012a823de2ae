"""Reads and writes the files that embeddings are kept in. It needs none of the server."""

from nearkin.formats.files import File
from nearkin.formats.options import FORMATS, FileOptions, format_of
from nearkin.formats.reading import describe, read_queries, read_rows
from nearkin.formats.rows import Batch, Layout
from nearkin.formats.several.archives import as_archive
from nearkin.formats.several.gathering import Inputs, format_for, gather, name_for
from nearkin.formats.writing import Page, write_rows

__all__ = [
    "FORMATS",
    "Batch",
    "File",
    "FileOptions",
    "Inputs",
    "Layout",
    "Page",
    "as_archive",
    "describe",
    "format_for",
    "format_of",
    "gather",
    "name_for",
    "read_queries",
    "read_rows",
    "write_rows",
]
