"""What a user can say about a file."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from nearkin.errors import Invalid

FORMATS = (
    *("npy", "parquet", "jsonl", "json", "csv", "tsv", "fvecs", "bvecs", "hdf5"),
    *("npz", "vec", "tar"),
)
MATRICES = ("npy", "fvecs", "bvecs")  # which hold nothing but vectors
TABLES = ("csv", "tsv", "jsonl", "json", "parquet")
ALIASES = {"ndjson": "jsonl", "pq": "parquet", "h5": "hdf5", "txt": "csv", "tab": "tsv"}
_TEXTS = ("csv", "tsv", "jsonl", "json", "vec")
_TAKEN_BY = {
    "id_column": (*TABLES, "hdf5", "npz"),
    "vector_column": (*TABLES, "hdf5", "npz"),
    "metadata_column": TABLES,
    "namespace_column": (*TABLES, "npz"),
    "ignore": (*TABLES, "npz"),
    "text_column": ("csv", "tsv"),
    "escapes": ("csv", "tsv"),
    "header": ("csv", "tsv"),
    "delimiter": ("csv", "tsv"),
    "decimal": ("csv", "tsv"),
    "encoding": _TEXTS,
}


def _canonical(name: str) -> str:
    inner, _, last = name.lower().lstrip(".").rpartition(".")
    if inner and last == "tar" and "tar" not in inner:
        return f"{_canonical(inner)}.tar"
    kind, gz, rest = name.lower().lstrip(".").partition(".gz")
    kind = ALIASES.get(kind, kind)
    if rest or kind not in (_TEXTS if gz else FORMATS):
        raise Invalid(
            f"{name[:40]!r} is not a known format; set format to one of {', '.join(FORMATS)}, "
            "with .gz after a text format if it is gzipped"
        )
    return kind + gz


def format_of(path: Path) -> str:
    """A file's format, by its extension."""
    if not path.suffix:
        raise Invalid(f"nothing says what the file is; set format to one of {', '.join(FORMATS)}")
    return _canonical("".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]))


@dataclass(frozen=True)
class FileOptions:
    """How to read a file.

    What is left out is worked out from the file. An empty column name means that no column has that
    role.
    """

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
    filename: str | None = None  # by which refusals call it

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", _canonical(self.format))
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        if self.kind != "tar":
            self._check_taken_by([self.kind])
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

    def _check_taken_by(self, kinds: Collection[str]) -> None:
        for name, takers in _TAKEN_BY.items():
            value = getattr(self, name)
            if (value or value is False) and not set(kinds).intersection(takers):
                raise Invalid(
                    f"{name} applies only to {', '.join(takers)}, not to {', '.join(sorted(kinds))}"
                )

    def for_each(self, formats: Collection[str]) -> dict[str, "FileOptions"]:
        """An archive's options, for each format in it. Every option must apply to one."""
        kinds = {format: format.removesuffix(".gz") for format in formats}
        self._check_taken_by(set(kinds.values()))

        def own(format: str) -> FileOptions:
            taken = (name for name, takers in _TAKEN_BY.items() if kinds[format] in takers)
            return FileOptions(format, **{name: getattr(self, name) for name in taken})

        return {format: own(format) for format in formats}

    @property
    def kind(self) -> str:
        return "tar" if self.format.endswith(".tar") else self.format.removesuffix(".gz")

    @property
    def member_format(self) -> str | None:
        """The format of every file in an archive, as in csv.tar. None if their names say."""
        return self.format.removesuffix(".tar") if self.format.endswith(".tar") else None

    @property
    def is_plain_text(self) -> bool:
        return self.format in _TEXTS

    @property
    def is_gzipped(self) -> bool:
        return self.format.endswith(".gz")
