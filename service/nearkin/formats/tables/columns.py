"""A table's columns: finding them by name, and looking at their first cells."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from nearkin.errors import Invalid
from nearkin.formats.rows import Source, listed, quoted

ID_NAMES = ("id", "_id", "ids")

Sample = Mapping[str, Sequence[Any]]  # each column's first cells, with None for an empty one


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise Invalid(f"the file has two columns named {quoted(name)}; rename one")
        seen.add(name)


def folded(name: str) -> str:
    return name.strip().casefold()


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(folded(name), folded(pattern))


def matched_by(columns: Collection[str], patterns: Iterable[str]) -> set[str]:
    """The columns that any of the patterns takes. A column's exact name takes no other."""
    return {
        name
        for wanted in patterns
        for name in ([wanted] if wanted in columns else columns)
        if matches(name, wanted)
    }


def span(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"{columns[0]}..{columns[-1]}"


def find_columns(columns: Iterable[str], wanted: str, option: str) -> list[str]:
    """The columns that an option takes: by name, by a pattern like dim_*, or a range like x..z."""
    names = list(columns)
    if wanted in names:
        return [wanted]
    if found := [name for name in names if folded(name) == folded(wanted)]:
        return found
    first, dots, last = wanted.partition("..")
    if dots and first and last:
        start, stop = (names.index(find_columns(names, end, option)[0]) for end in (first, last))
        found = names[start : stop + 1]
    else:
        found = [name for name in names if matches(name, wanted)]
    if not found:
        raise Invalid(f"{option} is {quoted(wanted)}, but the columns are {listed(names)}")
    return found


def find_if_present(columns: Iterable[str], wanted: str, option: str, source: Source) -> list[str]:
    """As `find_columns`, but gives [] if it is enough that another file has the column."""
    try:
        found = find_columns(columns, wanted, option)
    except Invalid:
        if source.may_lack(wanted):
            return []
        raise
    source.note_match(option, wanted)
    return found


def filled(cells: Sequence[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None]
