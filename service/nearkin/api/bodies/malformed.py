"""Finds the value that makes a body invalid JSON, since the parser gives only a byte offset."""

import json
import re

# The closing quote is optional so that a body cut off inside a string is still read only once.
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
# Python's json module writes NaN and Infinity, which JSON lacks.
_SUSPECT = re.compile(rb"(%s)|-?Infinity|NaN" % _STRING, re.DOTALL)
_TOKEN = re.compile(rb'%s\s*:?|[][{}]|[^][{}"]++' % _STRING, re.DOTALL)


def describe_bad_value(body: bytes, within: str) -> str | None:
    """None if the fault is in the syntax, and not in a value."""
    for found in _SUSPECT.finditer(body):
        if not found[1]:
            place = _place(body[: found.start()], within)
            return f"{place} is {found[0].decode()}; numbers must be finite"
        if _has_broken_characters(found[1]):
            return (
                f"{_place(body[: found.start()], within)} has text that is not UTF-8, or half of "
                "a surrogate pair; send UTF-8, and cut strings only between whole characters"
            )
    return None


def _has_broken_characters(string: bytes) -> bool:
    if string.isascii() and b"\\u" not in string:
        return False
    try:
        json.loads(string.decode()).encode()
    except ValueError as error:
        return isinstance(error, UnicodeError)
    return False


def _place(before: bytes, within: str) -> str:
    """Given by the brackets that are still open, and the commas inside each."""
    steps: list[str | int] = []
    for token in _TOKEN.finditer(before):
        text = token[0]
        if text in (b"[", b"{"):
            steps.append(0 if text == b"[" else "")
        elif not steps:
            continue
        elif text in (b"]", b"}"):
            steps.pop()
        elif text.startswith(b'"'):
            if text.endswith(b":"):
                steps[-1] = text[1 : text.rindex(b'"')].decode(errors="replace")
        elif isinstance(steps[-1], int):
            steps[-1] += text.count(b",")
        elif b"," in text:  # the next field's name is yet to come
            steps[-1] = ""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"{within}{path}".strip(".") or "the body"
