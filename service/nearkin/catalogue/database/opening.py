"""Opens the database that the settings name."""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, exc, make_url

from nearkin.catalogue.database import Database
from nearkin.catalogue.database.sqlite import SQLITE_FILE, Sqlite
from nearkin.errors import Misconfigured
from nearkin.settings import Settings
from nearkin.storage.files.base import Files

_HOST = r"(\[[^]]+]|[\w.%-]+)(?::(\d+))?"
# libpq's list of hosts, which SQLAlchemy takes only among the options.
_HOST_LIST = re.compile(rf"[^/]*//(?:[^/]*@)?(?P<hosts>{_HOST}(?:,{_HOST})+)(?:/[^@?]*)?(?:\?.*)?")


def open_database(settings: Settings, files: Files, on_restart: Callable[[], None]) -> Database:
    def has_files() -> bool:
        return files.is_remote or files.is_there()

    if isinstance(place := locate_database(settings), Path):
        return Sqlite(place, has_files)
    from nearkin.catalogue.database.postgres import Postgres  # which loads its driver

    return Postgres(place, settings.database_connections, has_files, on_restart)


def locate_database(settings: Settings) -> Path | URL:
    """SQLite's file, or Postgres's URL."""
    if not settings.database_url:
        return settings.data_dir / SQLITE_FILE
    try:
        url = _parse_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return Path(url.database)
    raise Misconfigured(
        "NEARKIN_DATABASE_URL must look like postgresql://user:password@host/database or "
        "sqlite:///path/to/file"
    )


def _parse_url(text: str) -> URL:
    if not (found := _HOST_LIST.fullmatch(text)):
        return make_url(text)
    listed = re.findall(_HOST, found["hosts"])
    hosts = ",".join(unquote(host.strip("[]")) for host, _ in listed)
    url = make_url(text[: found.start("hosts")] + text[found.end("hosts") :])
    return url.update_query_dict({"host": hosts, "port": ",".join(port for _, port in listed)})
