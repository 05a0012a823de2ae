"""`nearkin jobs`."""

from typing import Annotated

import typer

from nearkin.cli.options import Timeout, grouped
from nearkin.cli.remote import Remote
from nearkin.cli.views import jobs_view
from nearkin.client.answers import State

jobs = typer.Typer(help="Watch and cancel background work.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="JOB", help="Its id.")]


@jobs.command("list")
@grouped
def list_jobs(
    remote: Remote,
    index: Annotated[str | None, typer.Argument(help="Only this index's.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as train or import.")] = None,
    state: State | None = None,
    automatic: Annotated[
        bool | None, typer.Option(help="Only upkeep, or only what was asked for.")
    ] = None,
    limit: int = 20,
) -> None:
    """List jobs, newest first."""
    found = remote.client.jobs(index, kind=kind, state=state, automatic=automatic, limit=limit)
    remote.answer({"jobs": found}, jobs_view(found))


@jobs.command()
@grouped
def show(id: JobId, remote: Remote) -> None:
    """Show a job's progress, result or error."""
    remote.show_job(remote.client.job(id))


@jobs.command()
@grouped
def wait(id: JobId, remote: Remote, timeout: Timeout = None) -> None:
    """Follow a job to its end, and fail if it does."""
    remote.show_job(remote.follow(remote.client.job(id), timeout))


@jobs.command()
@grouped
def cancel(id: JobId, remote: Remote) -> None:
    """Cancel a job. Its index stays as it was.

    An automatic job starts again later, if the index still needs it. To keep a training from
    doing so, turn off the index's automatic training.
    """
    remote.show_job(remote.client.cancel(id))
