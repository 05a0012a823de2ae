"""An S3 bucket, with obstore's errors translated. It is configured by the usual AWS_ variables."""

import logging
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from nearkin.arrays import chunks
from nearkin.errors import Misconfigured, Unavailable
from nearkin.storage.files.base import MissingFile

logger = logging.getLogger(__name__)

_PART_BYTES = 2**23
_PARTS_AT_ONCE = 8
# Long enough to sit out a restart of the object store.
_RETRY_SECONDS = 15
_SILENT_SECONDS = 1
_SILENT = (
    "the object store is unavailable: it does not answer; check that it is up, and AWS_REGION or "
    "AWS_ENDPOINT_URL"
)
_KEY_ERRORS = "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"
_CREDENTIALS = "AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"


class S3:
    """The objects under one prefix of a bucket."""

    def __init__(self, url: str) -> None:
        endpoint = urlsplit(
            os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        )
        is_aws = not endpoint.geturl() or ".amazonaws.com" in (endpoint.hostname or "")
        if not is_aws and endpoint.scheme not in ("http", "https"):
            raise Misconfigured("AWS_ENDPOINT_URL must start with https:// or http://")
        # With no keys the client would ask for this machine's role, which only AWS would honour.
        if not is_aws and not any(map(os.environ.get, _CREDENTIALS)):
            raise Misconfigured(
                "AWS_ENDPOINT_URL is set, and there are no keys for it; set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY"
            )
        self._silent_at = -float("inf")
        try:
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": endpoint.scheme == "http"},
                retry_config={
                    "max_retries": 100,
                    "retry_timeout": timedelta(seconds=_RETRY_SECONDS),
                    "backoff": {"max_backoff": timedelta(seconds=1)},
                },
            )
        except (BaseError, ValueError) as error:
            raise Misconfigured(f"{url} cannot be used: {_first_line(error)}") from None

    def put(self, path: str, content: Path | bytes) -> None:
        with self._asking(path):
            self._store.put(path, content, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)

    def size(self, path: str) -> int:
        with self._asking(path):
            return self._store.head(path)["size"]

    def read(self, path: str, size: int) -> Iterator[memoryview]:
        """In parts, each with a timeout and retries of its own."""

        def get(part: slice) -> memoryview:
            with self._asking(path):
                return memoryview(self._store.get_range(path, start=part.start, end=part.stop))

        parts = list(chunks(size, _PART_BYTES))
        with ThreadPoolExecutor(_PARTS_AT_ONCE, "download") as pool:
            for some in chunks(len(parts), _PARTS_AT_ONCE):
                yield from pool.map(get, parts[some])

    def names(self, folder: str | None) -> set[str]:
        with self._asking(folder or ""):
            listed = self._store.list_with_delimiter(folder)["objects"]
        return {entry["path"].rpartition("/")[2] for entry in listed}

    def delete(self, paths: list[str]) -> None:
        if paths:
            with self._asking(paths[0]):
                self._store.delete(paths)

    @contextmanager
    def _asking(self, path: str) -> Iterator[None]:
        """Those who queued behind a call that found no store do not each wait as long again."""
        if time.monotonic() - self._silent_at < _SILENT_SECONDS:
            raise Unavailable(_SILENT)
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            # The rest of a message may quote hosts and the key's id, which are not for clients.
            code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", str(error))) else None
            if isinstance(error, FileNotFoundError) and code in (None, "NoSuchKey"):
                raise MissingFile.named(path.rpartition("/")[2]) from None
            if code in _KEY_ERRORS or isinstance(
                error, PermissionDeniedError | UnauthenticatedError
            ):
                raise Unavailable(
                    f"the object store refused the keys ({code or 'forbidden'}); check "
                    "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and what they are allowed"
                ) from None
            if code == "NoSuchBucket":
                raise Unavailable(
                    "the bucket in NEARKIN_STORAGE_URL does not exist (NoSuchBucket); create it"
                ) from None
            logger.warning("the object store failed: %s", _first_line(error))
            if code:
                raise Unavailable(f"the object store is unavailable: it answered {code}") from None
            self._silent_at = time.monotonic()
            raise Unavailable(_SILENT) from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
