"""Which files hold rows, and in what order they are read. It goes by their names alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import translate
from itertools import takewhile
from pathlib import PurePosixPath

from nearkin.errors import Invalid
from nearkin.formats.options import ALIASES, FORMATS

DELTA_LOG = "_delta_log"  # the folder that makes the one around it a Delta table
# What Spark, Hugging Face, autofaiss and file managers leave beside the data.
_BY_PRODUCTS = (
    *("_success", "_metadata", "_common_metadata", "_started_*", "_committed_*", "*.crc"),
    *("*.md", "*.py", "*.yaml", "*.yml"),
    *("dataset_info.json", "dataset_infos.json", "index_infos.json", "*.index"),
    *(".gitattributes", ".ds_store", "._*", "thumbs.db", "desktop.ini"),
)
_BY_PRODUCT = re.compile("|".join(map(translate, _BY_PRODUCTS)))
_CLIP_VECTORS = ("img_emb", "text_emb")  # the folders that clip-retrieval writes them to
_DATA_ENDINGS = {*FORMATS, *ALIASES} - {"txt"}
_DIGITS = re.compile(r"([0-9]{1,30})")
_WORD = re.compile(r"[0-9]{1,30}|[^\W\d_]+")


def is_hidden(name: str) -> bool:
    """Whether Spark would skip this name. One such as `_year=2024` is a partition's."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def natural(name: str) -> list[str | int]:
    """A key by which part-2 comes before part-10."""
    return [int(text) if at % 2 else text for at, text in enumerate(_DIGITS.split(name))]


def in_folder(names: Iterable[str]) -> list[str]:
    """Of the paths within a folder, those that hold rows, in natural order."""
    names = list(names)
    _refuse_delta_table(names)
    shown = (name for name in names if not any(map(is_hidden, name.split("/"))))
    return sorted((name for name in shown if not is_by_product(name)), key=natural)


def delta_refusal() -> Invalid:
    return Invalid(
        f"this is a Delta table, as its {DELTA_LOG} shows, so Parquet files at any depth in it may "
        "still hold rows that were deleted; write the table as plain Parquet, outside this folder, "
        "or, if the files are not the table's, move them out of it"
    )


def _refuse_delta_table(names: Iterable[str]) -> None:
    if any(DELTA_LOG in name.split("/") for name in names):
        raise delta_refusal()


def is_by_product(name: str) -> bool:
    path = PurePosixPath(name.lower())
    if "_temporary" in path.parts:  # what Spark's failed and repeated tasks wrote
        return True
    stem, *endings = path.name.split(".")
    if stem in ("readme", "license"):
        return _DATA_ENDINGS.isdisjoint(endings)  # license.csv is a table
    return bool(_BY_PRODUCT.match(path.name))


def _without_clip_stats(names: Sequence[str]) -> list[str]:
    """Leaves out clip-retrieval's reports. Any other folder called `stats` may hold rows."""
    paths = {name: PurePosixPath(name) for name in names}
    folders = {path.parent for path in paths.values()}
    stats = {folder.parent / "stats" for folder in folders if folder.name in _CLIP_VECTORS}
    return [
        name for name, path in paths.items() if path.suffix != ".json" or path.parent not in stats
    ]


def as_listed(names: Sequence[str]) -> list[str]:
    """Of files that were named one by one, or by a shell's pattern, those that hold rows.

    They keep their order, except that a shell puts part-10 before part-2, which is undone.
    """
    if len(names) > 1:
        _refuse_delta_table(names)
        names = _without_clip_stats(
            [name for name in dict.fromkeys(names) if not is_by_product(name)]
        )
    series = defaultdict[str, list[str]](list)
    for name in names:
        series[_DIGITS.sub("0", name)].append(name)
    in_place_of: dict[str, str] = {}
    for alike in series.values():
        if len(set(map(len, alike))) > 1:
            in_place_of.update(zip(alike, sorted(alike, key=natural), strict=True))
    return [in_place_of.get(name, name) for name in names]


def split_number(name: str) -> tuple[str, int | None]:
    """A file's series and its number in it.

    ids_3.npy is number 3 of the series `ids`. So is ids-00003-of-00008.npy.
    """
    stem = re.sub(r"[-_]of[-_][0-9]+$", "", PurePosixPath(name).name.partition(".")[0])
    found = re.fullmatch(r"(|.*?)[-_ ]?([0-9]{1,30})", stem)
    return (found[1], int(found[2])) if found else (stem, None)


def partners(vectors: Sequence[str], tables: Sequence[str]) -> list[int]:
    """For each file of vectors, the position of its table, of which there are as many.

    Two go together if the same words set them apart, as with train.npy and train_ids.csv. The rest
    go in their order, unless their names speak against it.
    """
    waiting = defaultdict[tuple[str, ...], list[int]](list)
    for at, words in reversed(list(enumerate(_own_words(tables)))):
        waiting[words].append(at)
    found = [waiting[words].pop() if waiting[words] else None for words in _own_words(vectors)]
    rest = iter(sorted(set(range(len(tables))).difference(found)))
    order = [next(rest) if at is None else at for at in found]
    has_names_alike = set(found) != {None}
    for name, at, by_name in zip(vectors, order, found, strict=True):
        own, other = split_number(name)[1], split_number(tables[at])[1]
        is_left_over = has_names_alike and by_name is None
        if is_left_over if None in (own, other) else own != other:
            raise Invalid(
                f"{name} would go with {tables[at]}, whose name or number differs; add the file "
                "that is missing, or name them alike"
            )
    return order


def _own_words(names: Sequence[str]) -> list[tuple[str, ...]]:
    """The words and numbers of each path, less those with which all of them start and end."""
    stems = (PurePosixPath(name.casefold().removesuffix(".gz")).with_suffix("") for name in names)
    words = [tuple(word.lstrip("0") for word in _WORD.findall(str(stem))) for stem in stems]
    start = _shared_start(words)
    end = _shared_start([own[start:][::-1] for own in words])
    return [own[start : len(own) - end] for own in words]


def _shared_start(words: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda alike: len(set(alike)) == 1, zip(*words, strict=False))))
