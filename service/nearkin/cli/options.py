"""The options that several commands share."""

import inspect
import json
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.client.answers import Metric
from nearkin.client.options import KeepVectors, Partition, Rotation
from nearkin.errors import Invalid

DataDir = Annotated[
    Path | None, typer.Option(help="Where the files are kept.", show_default="./nearkin-data")
]
IndexName = Annotated[str, typer.Argument(metavar="INDEX", help="An index or an alias.")]
InputFiles = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="Files, folders or patterns, or - for standard input."),
]
FilterText = Annotated[
    str | None,
    typer.Option("--filter", metavar="JSON", help="""Only rows like '{"pos": "noun"}'."""),
]
Namespace = Annotated[
    str | None, typer.Option(metavar="NAME", help="A namespace, in place of the default one.")
]
Using = Annotated[
    str | None, typer.Option(metavar="NAME", help="A named vector, in place of the unnamed one.")
]
Wait = Annotated[bool, typer.Option(help="Follow the job to its end, or only print it.")]
Timeout = Annotated[float | None, typer.Option(min=0, help="Give up waiting after these seconds.")]
TargetRecall = Annotated[
    float | None, typer.Option(help="The recall that searches must reach; 0.95 in a new index.")
]
AutoTrain = Annotated[bool | None, typer.Option(help="Train whenever the rows call for it.")]


def export_settings(**flags: object) -> None:
    """Child processes read their settings from the environment, so flags go there."""
    given = {name: value for name, value in flags.items() if value is not None}
    os.environ.update({f"NEARKIN_{name.upper()}": str(value) for name, value in given.items()})


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a parameter whose type is a dataclass stand for its fields, each a flag."""
    flags: list[inspect.Parameter] = []
    groups: dict[str, type] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group
        else:
            flags.append(parameter)
    for group in groups.values():
        flags += inspect.signature(group).parameters.values()

    @wraps(command)
    def run(**values: Any) -> None:
        with ExitStack() as stack:
            for name, group in groups.items():
                fields = inspect.signature(group).parameters
                values[name] = group(**{field: values.pop(field) for field in fields})
                if hasattr(group, "close"):
                    stack.callback(values[name].close)
            command(**values)

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


@dataclass
class Flags:
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def _in_panel(panel: str) -> Callable[..., Any]:
    return lambda help, *names: typer.Option(*names, help=help, rich_help_panel=panel)


_new, _file, _training, _effort = map(_in_panel, ["A new index", "The file", "Training", "Effort"])


@dataclass
class IndexFlags(Flags):
    metric: Annotated[Metric | None, _new("cosine, unless a file says otherwise.")] = None
    target_recall: Annotated[float | None, _new("What searches must reach; 0.95.")] = None
    keep_vectors: Annotated[KeepVectors | None, _new("Kept beside the codes; float32.")] = None
    auto_train: Annotated[bool | None, _new("Train whenever the rows call for it; on.")] = None
    text_field: Annotated[list[str] | None, _new("Index its words; may be repeated.")] = None
    language: Annotated[str | None, _new("By which words are stemmed; none.")] = None
    dense: Annotated[list[str] | None, _new("A named vector, as image=512 or image=512,dot.")] = (
        None
    )
    sparse: Annotated[list[str] | None, _new("A sparse vector's name; may be repeated.")] = None
    sparse_idf: Annotated[list[str] | None, _new("The same, weighted by rarity.")] = None
    metadata: Annotated[str | None, _new("A JSON object, about the index itself.")] = None

    def given(self) -> dict[str, Any]:
        """As the index's settings."""
        given = super().given()
        if "text_field" in given:
            given["text_fields"] = given.pop("text_field")
        if self.metadata is not None:
            given["metadata"] = parse_object(self.metadata, "--metadata")
        for flag, idf in (("sparse", False), ("sparse_idf", True)):
            for name in given.pop(flag, ()):
                given.setdefault("vectors", {})[name] = {"sparse": True, "idf": idf}
        for text in given.pop("dense", ()):
            if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,9})(?:,(\w+))?", text)):
                raise Invalid(
                    f"--dense takes NAME=DIMENSION or NAME=DIMENSION,METRIC, not {text!r}"
                )
            metric = {"metric": found[3]} if found[3] else {}
            given.setdefault("vectors", {})[found[1]] = {"dimension": int(found[2]), **metric}
        return given


@dataclass
class FileFlags(Flags):
    format: Annotated[str | None, _file("Such as parquet or csv, if the extension is not.")] = None
    id_column: Annotated[str | None, _file("By default id or _id; '' numbers the rows.")] = None
    vector_column: Annotated[str | None, _file("A name, a.path, dim_* or range (x..z).")] = None
    metadata_column: Annotated[str | None, _file("A column of objects: the rows' fields.")] = None
    namespace_column: Annotated[str | None, _file("A column of the rows' namespaces.")] = None
    ignore: Annotated[list[str] | None, _file("A column to leave out; may be repeated.")] = None
    text_column: Annotated[list[str] | None, _file("CSV: keep as text; may be repeated.")] = None
    header: Annotated[bool | None, _file("CSV: whether the first row names the columns.")] = None
    delimiter: Annotated[str | None, _file("CSV: what separates the fields.")] = None
    decimal: Annotated[str | None, _file("CSV: the decimal mark, '.' or ','.")] = None
    encoding: Annotated[str | None, _file("CSV and JSON: the encoding, if not UTF-8.")] = None
    escapes: Annotated[bool | None, _file("TSV: whether backslashes are Postgres's.")] = None


@dataclass
class TrainingFlags(Flags):
    quantizer: Annotated[str | None, _training("Such as opq, pq, additive or binary.")] = None
    rotation: Annotated[Rotation | None, _training("What is applied before slicing.")] = None
    subquantizers: Annotated[int | None, _training("Slices, up to the dimension.")] = None
    bits: Annotated[int | None, _training("Bits for each slice, 1 to 8.")] = None
    code_bytes: Annotated[int | None, _training("A budget per row, in place of those two.")] = None
    partition: Annotated[Partition | None, _training("How rows are put into cells.")] = None
    spill: Annotated[bool | None, _training("Store each row in a second list too.")] = None
    lists: Annotated[int | None, _training("The number of cells.")] = None
    seed: Annotated[int | None, _training("The same seed and data give the same model.")] = None


@dataclass
class EffortFlags(Flags):
    target_recall: Annotated[float | None, _effort("In place of the index's target.")] = None
    exact: Annotated[bool, _effort("Score every row on its stored vector.", "--exact")] = False
    nprobe: Annotated[int | None, _effort("Probe at least this many lists.")] = None
    rerank: Annotated[int | None, _effort("Rescore this many rows; 0 for none.")] = None


def parse_filter(text: str | None) -> dict[str, Any] | None:
    return (
        None if text is None else parse_object(text, "--filter", "; join the conditions with $and")
    )


def parse_object(text: str, flag: str, advice: str = "") -> dict[str, Any]:
    """`advice` says what to do about a key that is repeated."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise Invalid(f"{flag} repeats a key{advice}")
        return fields

    try:
        parsed = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise Invalid(f"""{flag} takes a JSON object, such as '{{"pos": "noun"}}', not: {text}""")
    return parsed
