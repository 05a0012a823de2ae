"""Refuses the arguments that FastAPI would ignore, so that `?dry_run=true` never seems to work."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl

from nearkin.errors import Invalid

# What clients send where they have nothing to say.
_EMPTY_BODY = re.compile(rb"\s*+(\{\s*+\}|null)?\s*+")


def check_parameters(query_string: bytes, known: Mapping[str, bool]) -> None:
    """Refuses an unknown or repeated URL parameter. `known` says whether each may be repeated."""
    query = query_string.decode("latin-1")
    if not known:
        raise Invalid(
            f"this route takes no URL parameters, but got {query}; options go in the JSON body"
        )
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise Invalid("the URL's parameters have an escape that is not UTF-8") from None
    seen = set()
    for name, _ in pairs:
        if name not in known:
            raise Invalid(
                f"unknown URL parameter {name[:200]!r}; this route takes {', '.join(sorted(known))}"
            )
        if name in seen and not known[name]:
            raise Invalid(f"the URL parameter {name!r} stands twice, and only one would count")
        seen.add(name)


def check_no_body(body: bytes) -> None:
    if not _EMPTY_BODY.fullmatch(body):
        raise Invalid(f"this route takes no body, but got {body[:200].decode(errors='replace')}")
