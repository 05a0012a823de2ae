"""Whether this process can serve. Anyone may ask, so the answer says little and costs little."""

import asyncio
import logging

from nearkin.catalogue.database import REPLACED
from nearkin.errors import NearkinError, Unavailable
from nearkin.indexes.store import Store

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3


class Readiness:
    def __init__(self, store: Store) -> None:
        self._store, self.is_stopping = store, False
        self._look: asyncio.Future[str | None] | None = None

    async def check(self) -> None:
        """Those who ask at once share one look, so a database that hangs ties up one thread."""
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
        try:
            self._store.database.peek("")
        except NearkinError as error:  # whose message may name hosts and users
            logger.warning("not ready: %s", error)
            return "the database is unavailable; the server's log says why"
        return None
