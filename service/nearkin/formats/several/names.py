"""Which files hold rows, and in what order they are read. It goes by their names alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import translate
from pathlib import PurePosixPath

from nearkin.errors import Invalid
from nearkin.formats.options import FORMATS

# What Spark, Hugging Face, autofaiss, clip-retrieval and file managers leave beside the data.
_BY_PRODUCTS = (
    *("_success", "_metadata", "_common_metadata", "_started_*", "_committed_*", "*.crc"),
    *("*.md", "*.py", "*.yaml", "*.yml"),
    *("dataset_info.json", "dataset_infos.json", "index_infos.json", "*.index"),
    *(".gitattributes", ".ds_store", "._*", "thumbs.db", "desktop.ini"),
)
_BY_PRODUCT = re.compile("|".join(map(translate, _BY_PRODUCTS)))
_DIGITS = re.compile(r"([0-9]{1,30})")


def is_hidden(name: str) -> bool:
    """Whether Spark would skip this name. One such as `_year=2024` is a partition's."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def natural(name: str) -> list[str | int]:
    """A key by which part-2 comes before part-10."""
    return [int(text) if at % 2 else text for at, text in enumerate(_DIGITS.split(name))]


def in_folder(names: Iterable[str]) -> list[str]:
    """Of the paths within a folder, those that hold rows, in natural order."""
    names = list(names)
    if any("_delta_log" in name.split("/") for name in names):
        raise Invalid(
            "this is a Delta table, whose files still hold rows that were deleted from it; write "
            "the table as plain Parquet"
        )
    shown = (name for name in names if not any(map(is_hidden, name.split("/"))))
    return sorted((name for name in shown if not is_by_product(name)), key=natural)


def is_by_product(name: str) -> bool:
    path = PurePosixPath(name.lower())
    stem, *endings = path.name.split(".")
    if stem in ("readme", "license"):
        return not set(endings).intersection(FORMATS)  # license.csv is a table
    return bool(_BY_PRODUCT.match(path.name)) or path.match("stats/*.json")


def as_listed(names: Sequence[str]) -> list[str]:
    """Of files that were named one by one, or by a shell's pattern, those that hold rows.

    They keep their order, except that a shell puts part-10 before part-2, which is undone.
    """
    if len(names) > 1:
        names = [name for name in dict.fromkeys(names) if not is_by_product(name)]
    series = defaultdict[str, list[str]](list)
    for name in names:
        series[_DIGITS.sub("0", name)].append(name)
    in_place_of: dict[str, str] = {}
    for alike in series.values():
        if len(set(map(len, alike))) > 1:
            in_place_of.update(zip(alike, sorted(alike, key=natural), strict=True))
    return [in_place_of.get(name, name) for name in names]


def split_number(name: str) -> tuple[str, int | None]:
    """ids_3.npy is number 3 of the series `ids`. So is ids-00003-of-00008.npy."""
    stem = re.sub(r"[-_]of[-_][0-9]+$", "", PurePosixPath(name).name.partition(".")[0])
    found = re.fullmatch(r"(|.*?)[-_ ]?([0-9]{1,30})", stem)
    return (found[1], int(found[2])) if found else (stem, None)
