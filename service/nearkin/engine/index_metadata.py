"""An index's own metadata: a JSON object that is stored for its users, and never interpreted."""

import json
from copy import deepcopy

from nearkin.documents import Document, check_document, merge_patch
from nearkin.errors import Invalid

MOST_BYTES = 16 * 1024  # every write reads it, with the rest of the index's record
MOST_DEPTH = 32


def checked(metadata: Document) -> Document:
    check_document(metadata, "metadata", MOST_DEPTH)
    try:
        text = json.dumps(metadata, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size = len(text.encode())
    except UnicodeEncodeError:
        raise Invalid("metadata has half of a character, which UTF-8 cannot hold") from None
    except ValueError:
        raise Invalid("metadata has a number that is not finite") from None
    if size > MOST_BYTES:
        raise Invalid(f"the index's metadata would be {size} bytes, over the limit of {MOST_BYTES}")
    return metadata


def patched(metadata: Document, patch: Document) -> Document:
    return checked(merge_patch(deepcopy(metadata), patch))
