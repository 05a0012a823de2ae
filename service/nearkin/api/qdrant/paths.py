"""Qdrant's paths into a payload, such as `a.b`, `a[].b`, `a[0]` and `"a.b".c`."""

import re
from functools import lru_cache
from typing import Any

from nearkin.api.qdrant.bodies import unsupported
from nearkin.documents import Document
from nearkin.errors import Invalid
from nearkin.indexes.checks import MOST_PATH_BYTES
from nearkin.search.strict import EACH, Steps

_NAME = r'([\w-]+)|"([^"\\]*)"'
_STEP = re.compile(rf"\.(?:{_NAME})|\[([0-9]{{0,18}})\]")
_MOST_STEPS = 100


def parse_path(text: str) -> Steps:
    dotted, end = f".{text}", 0
    steps: list[str | int | None] = []
    while len(steps) < _MOST_STEPS and (found := _STEP.match(dotted, end)):
        plain, quoted, position = found.groups()
        if position is None:
            steps.append(plain or quoted)
        else:
            steps.append(int(position) if position else EACH)
        end = found.end()
    if end < len(dotted):
        raise Invalid(
            f"{text[:200]!r} is not a valid JSON path; a field whose name has more than letters, "
            "digits, _ and - goes in double quotes"
        )
    return tuple(steps)


@lru_cache(maxsize=256)
def checked_path(key: str) -> Steps:
    """`parse_path`, for a key whose length has yet to be checked."""
    if len(key) > MOST_PATH_BYTES:
        raise Invalid(f"a key is longer than the limit of {MOST_PATH_BYTES} characters")
    return parse_path(key)


def engine_path(steps: Steps, option: str) -> str:
    """The path in the engine's dotted form, which enters every list. Errors name `option`."""
    if int in map(type, steps):
        raise unsupported(f"a position in a list as {option}", "store that element as a field")
    return ".".join(str(step) for step in steps if step is not EACH)


def including(payload: Document, paths: list[Steps]) -> Document:
    """Only what lies at these paths, or on the way to them."""
    chosen: Document = _narrowed(payload, paths, is_including=True)
    return chosen


def excluding(payload: Document, paths: list[Steps]) -> Document:
    chosen: Document = _narrowed(payload, paths, is_including=False)
    return chosen


def _narrowed(value: Any, paths: list[Steps], is_including: bool) -> Any:
    if not paths or () in paths or not isinstance(value, dict | list):
        return value
    kept: list[tuple[str | None, Any]] = []
    for step, inner in value.items() if isinstance(value, dict) else ((EACH, v) for v in value):
        rests = [path[1:] for path in paths if path[0] == step]
        if bool(rests) if is_including else () not in rests:
            kept.append((step, _narrowed(inner, rests, is_including)))
    return dict(kept) if isinstance(value, dict) else [inner for _, inner in kept]
