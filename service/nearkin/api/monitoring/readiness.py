"""Whether this process can serve. Anyone may ask, so the answer says little and costs little."""

import asyncio
import logging
import os

from nearkin.api.shared_folder import shared_folder
from nearkin.catalogue.database import REPLACED
from nearkin.errors import NearkinError, Unavailable
from nearkin.indexes.store import Store

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3
_FAILING_MARK = "worker-is-failing"

_is_worker_failing = False


def note_worker_failing(is_failing: bool) -> None:
    """Records whether the server's own worker keeps failing. A file tells its other processes."""
    global _is_worker_failing
    _is_worker_failing = is_failing
    if (folder := shared_folder()) and is_failing:
        (folder / _FAILING_MARK).touch()
    elif folder:
        (folder / _FAILING_MARK).unlink(missing_ok=True)


def _has_failing_worker() -> bool:
    folder = shared_folder()
    return (folder / _FAILING_MARK).exists() if folder else _is_worker_failing


class Readiness:
    def __init__(self, store: Store) -> None:
        self._store, self.is_stopping = store, False
        self._look: asyncio.Future[str | None] | None = None

    async def check(self) -> None:
        """Raises Unavailable unless ready. Callers share a check, so a hang ties up one thread."""
        if self.is_stopping:
            raise Unavailable("the server is shutting down")
        if self._look is None or self._look.done():
            self._look = asyncio.get_running_loop().run_in_executor(None, self._find_problem)
        try:
            problem = await asyncio.wait_for(asyncio.shield(self._look), _PATIENCE_SECONDS)
        except TimeoutError:
            problem = f"the database or the disk has not answered in {_PATIENCE_SECONDS} seconds"
        if problem:
            raise Unavailable(problem)

    def _find_problem(self) -> str | None:
        if not (self._store.files.is_there() and self._store.database.is_in_place()):
            return REPLACED
        if not os.access(self._store.settings.data_dir, os.W_OK):
            return "the data folder cannot be written to"
        try:
            self._store.database.peek("")
        except NearkinError as error:  # whose message may name hosts and users
            logger.warning("not ready: %s", error)
            return "the database is unavailable; the server's log says why"
        if _has_failing_worker():
            return "the worker keeps failing, so no write is flushed; the server's log says why"
        return None
