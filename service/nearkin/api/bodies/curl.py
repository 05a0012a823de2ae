"""Recognises a file that curl has wrapped in a form, or stripped of its line breaks."""

import re

from nearkin.errors import Invalid
from nearkin.formats import FileOptions

_FORM = re.compile(rb"--[ -~]{1,200}\r\ncontent-disposition: *form-data", re.IGNORECASE)
_KEPT_ONLY_AS_BINARY = re.compile(rb"[\0\r\n]")
_JOINED_OBJECTS = re.compile(rb'\}\{"\w')


def refuse_form(start: bytes) -> None:
    if _FORM.match(start):
        raise Invalid(
            "the body is a form, as curl -F sends; send the bytes alone, with --data-binary @FILE"
        )


def refuse_file(body: bytes) -> None:
    """Refuses a form or a .npy file that was sent to a route that takes JSON."""
    refuse_form(body)
    if body.startswith(b"\x93NUMPY"):
        raise Invalid(
            "the body is a .npy file, not JSON; send it to the index's /imports or /samples with "
            "?format=npy and, from curl, with --data-binary @FILE"
        )


def refuse_stripped(start: bytes, options: FileOptions) -> None:
    """Refuses a file that seems to have been sent with curl -d, which drops NULs and line breaks.

    `start` is its first chunk. A single JSON value may have neither, and passes. A table with
    neither is refused, since one row cannot be told from several run together.
    """
    if _KEPT_ONLY_AS_BINARY.search(start):
        return
    if options.format not in ("json", "jsonl") or _JOINED_OBJECTS.search(start):
        raise Invalid(
            "the file has lost its line breaks, which curl -d takes out; send it with "
            "--data-binary @FILE, and end its last line with a line break"
        )
