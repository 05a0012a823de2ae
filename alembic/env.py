"""Runs migrations on the connection that `nearkin.catalogue.database.migrate` hands over.

From the command line (`alembic revision --autogenerate`), it opens the configured store instead.
"""

from alembic import context
from sqlalchemy import Connection

from nearkin.catalogue.tables import metadata
from nearkin.indexes.store import Store
from nearkin.settings import Settings


def run(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, render_as_batch=True)
    context.run_migrations()


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    with Store(Settings.from_environment()).database.write() as opened:
        run(opened)
