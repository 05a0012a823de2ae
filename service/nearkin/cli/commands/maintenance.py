"""Commands that work on the data folder and the database themselves, rather than through a server.

Each finds them as `nearkin serve` would, and exits with 1 if any damage remains.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli.options import DataDir, export_settings
from nearkin.cli.terminal import show
from nearkin.errors import Damaged, Invalid

if TYPE_CHECKING:
    from nearkin.maintenance.check import Report
    from nearkin.settings import Settings


def check(
    data_dir: DataDir = None,
    repair: Annotated[
        bool, typer.Option(help="Rebuild damaged codes, models and lookups from the rows.")
    ] = True,
) -> None:
    """Verify every file and log entry, and rebuild what can be derived. A server may be running."""
    from nearkin.maintenance.check import check_store
    from nearkin.maintenance.opening import existing_store

    with existing_store(_settings(data_dir)) as store:
        report = check_store(store, repair)
    remedy = "copy the files named from a backup that has them, or restore one"
    _conclude(report, "The store is sound.", remedy if repair else "try again without --no-repair")


def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the store as it is at one moment, and verify the copy. A server may be running."""
    from nearkin.maintenance.backup import back_up
    from nearkin.maintenance.opening import existing_store

    with existing_store(_settings(data_dir)) as store:
        report = back_up(store, folder)
    _conclude(report, f"Backed up to {folder}.", f"the rest is in {folder}; run `nearkin check`")


def restore(
    folder: Annotated[Path, typer.Argument(help="What `nearkin backup` wrote.")],
    data_dir: DataDir = None,
    index: Annotated[
        str | None, typer.Option(help="Add just this index to a store, which may be in use.")
    ] = None,
    new_name: Annotated[str | None, typer.Option("--as", help="Another name for it.")] = None,
) -> None:
    """Bring back a whole backup into an empty store, or one of its indexes into any store."""
    from nearkin.maintenance import backup
    from nearkin.maintenance.check import Report
    from nearkin.maintenance.index_restore import restore_index
    from nearkin.maintenance.opening import existing_store

    settings = _settings(data_dir)
    if index is not None:
        with existing_store(settings) as store:
            report = Report([restore_index(folder, index, store, new_name)], strays=[])
    elif new_name is not None:
        raise Invalid("--as names one index; say which with --index")
    else:
        report = backup.restore(folder, settings)
    _conclude(
        report,
        f"Restored to {settings.storage_url or settings.data_dir}.",
        "the rest is restored; run `nearkin check`",
    )


def _settings(data_dir: Path | None) -> "Settings":
    from nearkin.settings import Settings

    export_settings(data_dir=data_dir)
    return Settings.from_environment()


def _conclude(report: "Report", success: str, remedy: str) -> None:
    for verdict in report.verdicts:
        state = "damaged" if verdict.problems else "repaired" if verdict.repairs else "sound"
        show(f"{verdict.index.name}: {verdict.index.live_rows:,} rows, {state}")
        for line in (*verdict.repairs, *verdict.problems):
            show(f"  {line}")
    for name in report.strays:
        show(f"The file {name!r} is not the store's, and was left alone.")
    if damaged := [verdict.index.name for verdict in report.verdicts if verdict.problems]:
        raise Damaged(f"damage remains in {', '.join(damaged)}; {remedy}")
    show(success)
