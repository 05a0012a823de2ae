"""From Python's and numpy's values to what a call carries: JSON text, and float32 arrays."""

import base64
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import starmap
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import Invalid

Id = str | int

_REMEMBERED_TYPES = frozenset([bool, int, float, type(None)])  # no text, which may be long


def _time_as_text(moment: np.datetime64) -> str | None:
    """As `isoformat` writes the same date, or the same time with no zone. NaT is missing."""
    if np.isnat(moment):
        return None
    is_date = np.datetime_data(moment.dtype)[0] in ("Y", "M", "W", "D")
    for unit in ("D",) if is_date else ("s", "us", "ns"):
        if (rounded := moment.astype(f"datetime64[{unit}]")) == moment:
            return str(rounded)
    return str(moment)


def _plain(value: object) -> Any:
    """What to send in place of a value that JSON has no type for."""
    if isinstance(value, np.datetime64):
        return _time_as_text(value)
    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind == "m":
            return value.astype("timedelta64[us]").tolist()
        if value.dtype.kind == "f" and value.dtype != np.float64:
            # By way of text, so that a filter for 0.1 finds a float32, and not 0.10000000149.
            return np.asanyarray(value).astype(str).astype(np.float64).tolist()
        if value.dtype.kind in "biufUO":
            return value.tolist()
        if isinstance(value, np.ndarray) and value.dtype.kind == "M":
            return list(value) if value.ndim else value[()]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date | time):
        return value.isoformat() if value == value else None  # pandas' NaT is a missing value
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if value is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if isinstance(value, UUID | PurePath):
        return str(value)
    raise TypeError(f"JSON has no {type(value).__name__}; convert it to text, a number or a list")


# Not msgspec, which writes NaN as null: in a filter, that would match every row without the field.
_encoder = json.JSONEncoder(separators=(",", ":"), default=_plain)


def to_json(value: object, where: str = "the request") -> bytes:
    try:
        return _encoder.encode(value).encode()
    except (TypeError, ValueError) as error:
        raise Invalid(f"{where} cannot be sent: {error}") from None


def options_to_json(options: Mapping[str, Any]) -> bytes:
    """The options as JSON, which is remembered if they are all numbers, booleans or None.

    Most calls repeat a few options, and encoding them takes a tenth as long as a search.
    """
    if _REMEMBERED_TYPES.issuperset(map(type, options.values())):
        return _remembered_json(**options)
    return to_json(options)


@lru_cache(64, typed=True)
def _remembered_json(**options: object) -> bytes:
    return to_json(options)


def _is_frame(values: object) -> bool:
    return hasattr(values, "columns")


def _require_rows(values: object, name: str) -> None:
    """Refuses text, a mapping or a DataFrame, which can be iterated over, but not by rows."""
    is_iterable = isinstance(values, Iterable) and not _is_frame(values)
    if isinstance(values, str | bytes | Mapping) or not is_iterable:
        raise Invalid(f"{name} must be a list with one for each row, not a {type(values).__name__}")


def each_to_json(values: Iterable[object], name: str) -> list[bytes]:
    _require_rows(values, name)
    return [
        b"%d" % value if type(value) is int else to_json(value, f"{name}[{row}]")
        for row, value in enumerate(values)
    ]


def metadata_rows(metadata: Any) -> Any:
    """A DataFrame as a mapping for each row, and anything else as it is."""
    if not _is_frame(metadata):
        return metadata
    from nearkin.client.frames import documents_of  # which loads pyarrow

    return documents_of(metadata)


def metadata_to_json(metadata: Any) -> list[bytes]:
    return each_to_json(metadata_rows(metadata), "metadata")


def to_floats(values: ArrayLike, name: str, axes: int) -> NDArray[np.float32]:
    """A vector or a matrix, checked whole, so that a bad row stops a call's first batch."""
    try:
        given = np.asarray(values)
        if given.dtype == object:  # such as a pandas column of lists
            given = np.array(given.tolist())
    except ValueError:
        raise Invalid(f"{name} has rows of different lengths") from None
    if given.shape == (0,) and axes == 2:
        given = given.reshape(0, 0)
    if given.dtype.kind not in "biuf" or given.ndim != axes:
        wanted = "one row of numbers" if axes == 1 else "a matrix of numbers, a row per vector"
        raise Invalid(f"{name} must be {wanted}; it holds {given.dtype} in the shape {given.shape}")
    floats = np.ascontiguousarray(given) if given.dtype == "<f4" else _narrowed(given)
    # For one vector, its square is the quicker test, though it may overflow.
    if not ((axes == 1 and math.isfinite(np.vdot(floats, floats))) or np.isfinite(floats).all()):
        at = np.unravel_index(np.isfinite(floats).argmin(), floats.shape)
        place = "".join(f"[{position}]" for position in at)
        raise Invalid(f"{name}{place} is {floats[at]} as a float32; values must be finite")
    return floats


def _packed(vector: Any, where: str) -> Any:
    """A dense vector as base64, and anything else as it is."""
    if vector is None or isinstance(vector, Mapping):
        return vector
    return base64.b64encode(to_floats(vector, where, 1).data).decode()


def packed_part(part: Any, where: str) -> Any:
    """An entry of a search's `queries`, with any dense vector in it as base64."""
    if not isinstance(part, Mapping) or "vector" not in part:
        return part
    return {**part, "vector": _packed(part["vector"], f"{where}.vector")}


def named_to_json(rows: Iterable[Any]) -> list[bytes]:
    """Each row's vectors by name."""

    def packed(row: int, vectors: Any) -> Any:
        if not isinstance(vectors, Mapping):
            return vectors
        return {name: _packed(one, f"named[{row}].{name}") for name, one in vectors.items()}

    _require_rows(rows, "named")
    return each_to_json(starmap(packed, enumerate(rows)), "named")


@np.errstate(over="ignore")
def _narrowed(numbers: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(numbers, "<f4")


def checked_namespace(name: Id) -> str:
    """A namespace's name as text.

    None is refused, since a tenant that was not found must not stand for the default namespace.
    """
    if isinstance(name, bool) or not isinstance(name, str | int | np.integer | UUID):
        raise Invalid(f"a namespace is text or an integer, not {name!r}")
    return str(name)


def checked_name(name: str) -> str:
    """A name that is safe in a URL. Escaping would not do: the server reads %2F as a slash."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise Invalid(
            f"{name!r} is not a name: one has only the letters A to Z in either case, digits, "
            "'_', '-' and '.', and starts with a letter or digit"
        )
    return name
