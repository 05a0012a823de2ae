"""Shortens the wait for a Postgres connection that has gone silent."""

from nearkin.catalogue.database import postgres_connections

_CONNECT = postgres_connections._connect


def lose_patience(monkeypatch):
    """Allows a second of silence, until a new connection is made: a healthy one may be slow."""

    def connect_patiently(*arguments):
        monkeypatch.setattr(postgres_connections, "SILENCE_SECONDS", 60)
        return _CONNECT(*arguments)

    monkeypatch.setattr(postgres_connections, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(postgres_connections, "_connect", connect_patiently)
