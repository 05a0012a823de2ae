"""`nearkin samples`, `nearkin train` and `nearkin compare`."""

from typing import Annotated, Any

import typer

from nearkin.cli.commands.transfer import gathered, index_for_files
from nearkin.cli.options import (
    FileFlags,
    IndexFlags,
    IndexName,
    InputFiles,
    TrainingFlags,
    Using,
    Wait,
    grouped,
)
from nearkin.cli.remote import Remote
from nearkin.cli.terminal import progress_bar
from nearkin.cli.views import comparison_view, counted, index_view, job_view

samples = typer.Typer(help="Upload vectors to train on, ahead of the rows.", no_args_is_help=True)


@samples.command("add")
@grouped
def add_samples(
    name: IndexName,
    given: InputFiles,
    new: IndexFlags,
    reading: FileFlags,
    remote: Remote,
    using: Using = None,
) -> None:
    """Add a file's vectors to the samples. Creates the index if need be."""
    with (
        gathered(given) as files,
        index_for_files(remote, name, files, new, reading, using) as index,
        progress_bar("Sending") as bar,
    ):
        total = index.import_samples(files, progress=bar.move, using=using, **reading.given())
    remote.answer({"samples": total}, f"{name} now has {counted(total, 'sample')}.")


@samples.command("delete")
@grouped
def delete_samples(name: IndexName, remote: Remote, using: Using = None) -> None:
    """Delete the samples, so that training reads the rows. The model stays."""
    remote.client.index(name).delete_samples(using=using)
    remote.answer({"samples": 0}, f"{name} now has no samples.")


@grouped
def train(
    name: IndexName, flags: TrainingFlags, remote: Remote, using: Using = None, wait: Wait = True
) -> None:
    """Train now, on the samples or else the rows. What is left out is chosen for you."""
    index = remote.client.index(name)
    job = index.train(wait=False, using=using, **flags.given())
    if wait:
        remote.answer(remote.follow(job), index_view(index.describe()))
    else:
        remote.show_job(job)


@grouped
def compare(
    name: IndexName,
    remote: Remote,
    candidates: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="CANDIDATE",
            help="A quantizer, training options, or both: pq, code_bytes=16, opq,bits=4.",
            show_default="the server's choice",
        ),
    ] = None,
    using: Using = None,
    wait: Wait = True,
) -> None:
    """Measure several ways to train on the index's data, and change nothing."""
    options = [_parse_candidate(text) for text in candidates or []]
    job = remote.client.index(name).compare(options or None, wait=False, using=using)
    job = remote.follow(job) if wait else job
    remote.answer(job, comparison_view(job.result["candidates"]) if job.result else job_view(job))


_BOOLEANS = {"true": True, "false": False}


def _parse_candidate(text: str) -> Any:
    options: dict[str, str | int | bool] = {}
    for part in text.replace(",", " ").split():
        key, _, value = part.rpartition("=")
        key = key.lstrip("-").replace("-", "_") or "quantizer"
        if key in options:
            raise typer.BadParameter(f"{text!r} gives {key} twice; put a space between candidates")
        options[key] = int(value) if value.isdecimal() else _BOOLEANS.get(value, value)
    return options
