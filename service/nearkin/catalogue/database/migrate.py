"""Brings the database's tables up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from nearkin.catalogue.database import OWN_SCHEMA, Database
from nearkin.catalogue.tables import garbage
from nearkin.errors import Misconfigured


def _migrations_folder() -> Path:
    """The wheel carries a copy inside the package; a checkout has the original at its top."""
    package = Path(__file__).parents[2]
    shipped = package / "migrations"
    return shipped if shipped.is_dir() else package.parents[1] / "alembic"


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(_migrations_folder()).replace("%", "%%"))
    return config


def _is_current(connection: Connection) -> bool:
    known = [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]
    current = MigrationContext.configure(connection).get_current_revision()
    has_table = inspect(connection).has_table
    if has_table("alembic_version") and not has_table(garbage.name):
        raise Misconfigured(f"the database has another program's alembic_version; {OWN_SCHEMA}")
    if current is not None and current not in known:
        raise Misconfigured(
            f"the database is at revision {current}, which this Nearkin does not know; "
            "upgrade Nearkin"
        )
    return current == known[0]


def migrate(database: Database) -> None:
    with database.write() as connection:
        database.lock_schema(connection)
        if not _is_current(connection):
            if not inspect(connection).has_table(garbage.name):
                database.require_unicode(connection)
            config = _config()
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def require_migrated(database: Database) -> None:
    with database.read() as connection:
        if not _is_current(connection):
            raise Misconfigured(
                "the database is empty, or an older Nearkin wrote it; use that version, or start "
                "this one's server on it first"
            )
