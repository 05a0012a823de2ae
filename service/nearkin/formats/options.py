"""What a user can say about a file."""

from dataclasses import dataclass
from pathlib import Path

from nearkin.errors import Invalid

FORMATS = ("npy", "parquet", "jsonl", "json", "csv", "tsv", "fvecs", "bvecs", "hdf5")
_ALIASES = {"ndjson": "jsonl", "pq": "parquet", "h5": "hdf5", "txt": "csv", "tab": "tsv"}
_TEXTS = ("csv", "tsv", "jsonl", "json")
_TAKEN_BY = {
    "id_column": (*_TEXTS, "parquet", "hdf5"),
    "vector_column": (*_TEXTS, "parquet", "hdf5"),
    "metadata_column": (*_TEXTS, "parquet"),
    "namespace_column": (*_TEXTS, "parquet"),
    "ignore": (*_TEXTS, "parquet"),
    "text_column": ("csv", "tsv"),
    "escapes": ("csv", "tsv"),
    "header": ("csv", "tsv"),
    "delimiter": ("csv", "tsv"),
    "decimal": ("csv", "tsv"),
    "encoding": _TEXTS,
}


def _canonical(name: str) -> str:
    kind, gz, rest = name.lower().lstrip(".").partition(".gz")
    kind = _ALIASES.get(kind, kind)
    if rest or kind not in (_TEXTS if gz else FORMATS):
        raise Invalid(
            f"{name[:40]!r} is not a known format; set format to one of {', '.join(FORMATS)}, "
            "with .gz after a text format if it is gzipped"
        )
    return kind + gz


def format_of(path: Path) -> str:
    """By the file's extension."""
    return _canonical("".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]))


@dataclass(frozen=True)
class FileOptions:
    """What is left out is worked out from the file. An empty column name means "none"."""

    format: str
    id_column: str | None = None
    vector_column: str | None = None
    metadata_column: str | None = None
    ignore: tuple[str, ...] = ()
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    text_column: tuple[str, ...] = ()
    escapes: bool | None = None
    namespace_column: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", _canonical(self.format))
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        for name, kinds in _TAKEN_BY.items():
            value = getattr(self, name)
            if (value or value is False) and self.kind not in kinds:
                raise Invalid(f"{name} applies only to {', '.join(kinds)}, not to {self.kind}")
        if self.delimiter and self.delimiter not in list("\t ,;|:^~\x1f\x01"):
            raise Invalid(
                f"delimiter is {self.delimiter!r}; it must be tab, space or one of ,;|:^~"
            )
        if self.decimal and self.decimal not in (".", ","):
            raise Invalid(f"decimal is {self.decimal!r}; it must be '.' or ','")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise Invalid(f"encoding is {self.encoding!r}, which is not a known one") from None

    @property
    def kind(self) -> str:
        return self.format.removesuffix(".gz")

    @property
    def is_gzipped(self) -> bool:
        return self.format.endswith(".gz")
