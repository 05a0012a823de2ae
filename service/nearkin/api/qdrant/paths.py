"""Qdrant's paths into a payload, such as `a.b`, `a[].b`, `a[0]` and `"a.b".c`."""

import re
from typing import Any

from nearkin.documents import Document
from nearkin.errors import Invalid

# A field's name, a place in a list, or None for every element of a list.
Step = str | int | None
Path = tuple[Step, ...]

_NAME = r'([\w-]+)|"([^"\\]*)"'
_STEP = re.compile(rf"\.(?:{_NAME})|\[([0-9]{{0,18}})\]")
_MOST_STEPS = 100


def parse_path(text: str) -> Path:
    dotted, end = f".{text}", 0
    steps: list[Step] = []
    while len(steps) < _MOST_STEPS and (found := _STEP.match(dotted, end)):
        plain, quoted, place = found.groups()
        steps.append((plain or quoted) if place is None else int(place) if place else None)
        end = found.end()
    if end < len(dotted):
        raise Invalid(
            f"{text[:200]!r} is not a valid JSON path; a field whose name has more than letters, "
            "digits, _ and - goes in double quotes"
        )
    return tuple(steps)


def including(payload: Document, paths: list[Path]) -> Document:
    """Only what lies at these paths, or on the way to them."""
    chosen: Document = _narrowed(payload, paths, is_including=True)
    return chosen


def excluding(payload: Document, paths: list[Path]) -> Document:
    chosen: Document = _narrowed(payload, paths, is_including=False)
    return chosen


def _narrowed(value: Any, paths: list[Path], is_including: bool) -> Any:
    if not paths or () in paths or not isinstance(value, dict | list):
        return value
    kept: list[tuple[Step, Any]] = []
    for step, inner in value.items() if isinstance(value, dict) else ((None, v) for v in value):
        rests = [path[1:] for path in paths if path[0] == step]
        if bool(rests) if is_including else () not in rests:
            kept.append((step, _narrowed(inner, rests, is_including)))
    return dict(kept) if isinstance(value, dict) else [inner for _, inner in kept]
