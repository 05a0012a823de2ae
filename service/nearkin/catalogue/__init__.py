"""The catalogue: all that a store keeps in SQL, behind typed records and functions.

`Database.read` and `Database.write` begin a transaction. Other packages only pass its connection
back to the functions here, so they choose where a transaction ends and write no SQL.
"""

from sqlalchemy import Connection

from nearkin.catalogue.tables import new_id

__all__ = ["Connection", "new_id"]
