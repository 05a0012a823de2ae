"""The columns that Spark, Hive and pandas keep only in folders' names, as in year=2024/."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from nearkin.errors import Invalid
from nearkin.formats.files import naming
from nearkin.formats.rows import NAMESPACE_KEY, Source
from nearkin.formats.tables.columns import matches

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,14})\.(0|[0-9]{0,14}[1-9])")


def with_partitions(sources: list[Source]) -> list[Source]:
    """Gives each file the fields of its folders. A field has one type in all of them."""
    texts = [_in_name(source.file.name) for source in sources]
    columns: dict[str, set[str]] = {}
    for fields in texts:
        for name, text in fields.items():
            columns.setdefault(name, set()).update({text} - {_NULL})
    values = {name: _typed(column) for name, column in columns.items()}

    def with_fields(source: Source, fields: dict[str, str]) -> Source:
        ignore = source.options.ignore
        kept = {
            name: values[name][text]
            for name, text in fields.items()
            if text != _NULL and not any(matches(name, wanted) for wanted in ignore)
        }
        if held := kept.keys() & {NAMESPACE_KEY, source.options.namespace_column}:
            with naming(source.file.name):
                raise Invalid(
                    f"{held.pop()} is in a folder's name, from which namespaces are not read; "
                    "import the files of each such folder by themselves, and name their namespace"
                )
        for wanted in ignore:
            if any(matches(name, wanted) for name in fields):
                source.note_match("ignore", wanted)
        in_file = tuple(wanted for wanted in ignore if wanted not in columns)
        return replace(source, fields=kept, options=replace(source.options, ignore=in_file))

    return list(map(with_fields, sources, texts)) if columns else sources


def _in_name(name: str) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return {unquote(key): unquote(text) for key, mark, text in pairs if key and mark}


def _typed(texts: set[str]) -> dict[str, Any]:
    if all(_INTEGER.fullmatch(text) or _FRACTION.fullmatch(text) for text in texts):
        return {text: float(text) if "." in text else int(text) for text in texts}
    if {text.lower() for text in texts} <= {"true", "false"}:
        return {text: text.lower() == "true" for text in texts}
    return {text: text for text in texts}
