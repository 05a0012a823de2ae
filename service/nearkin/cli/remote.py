"""What every command that talks to a server has: a client, a way to answer, and ways to wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

import msgspec
import typer
from rich.console import RenderableType

from nearkin.cli.terminal import note, progress_bar, show, show_json
from nearkin.cli.views import index_view, job_view
from nearkin.client import Client, IndexInfo, Job

_LABELS = {
    "train": "Training",
    "compare": "Comparing",
    "import": "Importing",
    "compact": "Compacting",
}


@dataclass
class Remote:
    url: Annotated[
        str | None,
        typer.Option(
            help="The server, or NEARKIN_URL. Only that one gets NEARKIN_API_KEY.",
            show_default="http://127.0.0.1:8000",
        ),
    ] = None
    as_json: Annotated[bool, typer.Option("--json", help="Answer in JSON.")] = False

    def __post_init__(self) -> None:
        self.client = Client(self.url, timeout=3600)  # a large file of samples is read meanwhile

    def close(self) -> None:
        self.client.close()

    def answer(self, result: object, *view: RenderableType) -> None:
        if self.as_json:
            show_json(msgspec.to_builtins(result))
        else:
            show(*view)

    def show_index(self, index: IndexInfo) -> None:
        self.answer(index, index_view(index))

    def show_job(self, job: Job) -> None:
        self.answer(job, job_view(job))

    def follow(self, job: Job, timeout: float | None = None) -> Job:
        with _stoppable(f"`nearkin jobs cancel {job.id}` stops it"), progress_bar("Queued") as bar:
            return self.client.wait(job, timeout, lambda now: bar.move(now.progress, _label(now)))

    def follow_upkeep(
        self,
        name: str,
        enough: Callable[[IndexInfo], object] | None = None,
        timeout: float | None = None,
    ) -> IndexInfo:
        """Shows the index's jobs until there are none, and fails if its upkeep does.

        `enough` is for a command whose own work is done, and which only stays to watch. It ends
        the wait early, and so does failed upkeep, which the index then shows.
        """

        def watch(index: IndexInfo) -> object:
            if running := self.client.jobs(name, state="running"):
                bar.move(running[-1].progress, _label(running[-1]))
            return enough and (enough(index) or (index.last_error and index.last_error.retry_at))

        with _stoppable("`nearkin jobs list` shows it"), progress_bar("Queued") as bar:
            return self.client.index(name).settle(timeout, watch)


def _label(job: Job) -> str:
    return "Queued" if job.state == "queued" else _LABELS.get(job.kind, "Tidying")


@contextmanager
def _stoppable(remedy: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(f"The work goes on in the server; {remedy}.")
        raise
