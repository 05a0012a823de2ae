"""Opens the database that the settings name."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import URL, exc, make_url

from nearkin.catalogue.database import Database
from nearkin.catalogue.database.sqlite import SQLITE_FILE, Sqlite
from nearkin.errors import Misconfigured
from nearkin.settings import Settings
from nearkin.storage.files.base import Files


def open_database(settings: Settings, files: Files, on_restart: Callable[[], None]) -> Database:
    def has_files() -> bool:
        return files.is_remote or files.is_there()

    if not settings.database_url:
        return Sqlite(settings.data_dir / SQLITE_FILE, has_files)
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        from nearkin.catalogue.database.postgres import Postgres  # which loads its driver

        return Postgres(url, has_files, on_restart)
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return Sqlite(Path(url.database), has_files)
    raise Misconfigured(
        "NEARKIN_DATABASE_URL must look like postgresql://user:password@host/database or "
        "sqlite:///path/to/file"
    )
