"""The versions of SQLite that Nearkin runs on. Python uses the system's, which may be old.

RHEL 8 has 3.26, so the catalogue's SQL has no RETURNING, and nothing else that is newer.
"""

import sqlite3
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

from nearkin.errors import Misconfigured


def require_supported() -> None:
    if sqlite3.sqlite_version_info < (3, 26):
        raise Misconfigured(
            f"Nearkin needs SQLite 3.26 or newer, and this Python has {sqlite3.sqlite_version}; "
            "use a Python that brings its own, as uv's and conda's do, or set NEARKIN_DATABASE_URL "
            "to Postgres"
        )


def allow_long_lists(engine: Engine) -> None:
    """Before 3.32 a statement may have only 999 variables, which a list of indexes can exceed."""
    if sqlite3.sqlite_version_info < (3, 32):
        engine.dialect.statement_compiler = _ListsAsLiterals


class _ListsAsLiterals(SQLiteCompiler):
    def visit_bindparam(self, bindparam: Any, *rest: Any, **options: Any) -> Any:
        if bindparam.expanding:
            options["literal_execute"] = True
        return super().visit_bindparam(bindparam, *rest, **options)  # type: ignore[no-untyped-call]
