"""The names of the metadata fields that an import stores, for its result."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

MOST_FIELDS = 100
_LONGEST_PATH = 200


def add_fields(
    paths: dict[str, None], documents: Sequence[dict[str, Any]], prefix: str = ""
) -> None:
    """Adds the documents' fields to an ordered set. An object's go by their dotted paths."""
    for name in islice(dict.fromkeys(chain.from_iterable(documents)), MOST_FIELDS):
        if len(paths) >= MOST_FIELDS:
            return
        cells = [document[name] for document in documents if name in document]
        objects = [cell for cell in cells if type(cell) is dict and cell]
        if not objects:
            paths[f"{prefix}{name}"[:_LONGEST_PATH]] = None
        add_fields(paths, objects, f"{prefix}{name}.")
