"""An S3 bucket, with obstore's errors translated. It is configured by the usual AWS_ variables."""

import logging
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from nearkin.arrays import chunks
from nearkin.errors import Misconfigured, Unavailable
from nearkin.storage.files.base import MissingFile

logger = logging.getLogger(__name__)

_PART_BYTES = 2**23
_PARTS_AT_ONCE = 8
_SMALL_BYTES = 2**18  # an upload that is as quick as any other request
_ANSWER_SECONDS = 10  # how long the store may be silent
_PART_SECONDS = 120  # how long a part may take: 4.5 Mbit/s carries all those that go at once
# Long enough to sit out a restart of the object store.
_RETRY_SECONDS = 15
_SILENT_SECONDS = 1
_SILENT = (
    "the object store is unavailable: it does not answer; check that it is up, and AWS_REGION or "
    "AWS_ENDPOINT_URL. On a very slow link, raise AWS_TIMEOUT"
)
_KEY_ERRORS = "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"
_CLIENT_OPTIONS = (
    *("timeout", "connect_timeout", "read_timeout", "pool_idle_timeout", "pool_max_idle_per_host"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes"),
    *("allow_http", "allow_invalid_certificates", "user_agent", "default_content_type"),
    *("http1_only", "http2_only", "http2_keep_alive_interval", "http2_keep_alive_timeout"),
    *("http2_keep_alive_while_idle", "http2_max_frame_size", "randomize_addresses"),
)
_ENDPOINTS = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"


class S3:
    """The objects under one prefix of a bucket."""

    def __init__(self, url: str) -> None:
        endpoint = urlsplit(next(filter(None, map(os.environ.get, _ENDPOINTS)), ""))
        is_aws = not endpoint.geturl() or ".amazonaws.com" in (endpoint.hostname or "")
        if not is_aws and endpoint.scheme not in ("http", "https"):
            raise Misconfigured("AWS_ENDPOINT_URL must start with https:// or http://")
        _check_credentials(is_aws)
        self._silent_at = -float("inf")
        ours = {"allow_http": endpoint.scheme == "http", "timeout": f"{_PART_SECONDS}s"}
        # Any options that obstore is given replace all those of the environment.
        theirs = {key: os.environ.get(f"AWS_{key.upper()}") for key in _CLIENT_OPTIONS}
        for_uploads = ours | {key: value for key, value in theirs.items() if value}
        # Only an upload is rightly met with silence, for as long as it is being sent.
        for_others = {"read_timeout": f"{_ANSWER_SECONDS}s"} | for_uploads
        # Retries end at a time from the first attempt's start, which must outlast a slow part.
        self._store = _open_client(url, for_others, _RETRY_SECONDS)
        self._downloads = _open_client(url, for_others, _PART_SECONDS + _RETRY_SECONDS)
        self._uploads = _open_client(url, for_uploads, _PART_SECONDS + _RETRY_SECONDS)

    def put(self, path: str, content: Path | bytes) -> None:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        store = self._store if size <= _SMALL_BYTES else self._uploads
        with self._asking(path):
            store.put(path, content, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)

    def size(self, path: str) -> int:
        with self._asking(path):
            return self._store.head(path)["size"]

    def read(self, path: str, size: int) -> Iterator[memoryview]:
        """Downloads an object in parts, each with a timeout and retries of its own."""

        def get(part: slice) -> memoryview:
            with self._asking(path):
                return memoryview(self._downloads.get_range(path, start=part.start, end=part.stop))

        parts = list(chunks(size, _PART_BYTES))
        with ThreadPoolExecutor(_PARTS_AT_ONCE, "download") as pool:
            for some in chunks(len(parts), _PARTS_AT_ONCE):
                yield from pool.map(get, parts[some])

    def names(self, folder: str | None) -> set[str]:
        with self._asking(folder or ""):
            listed = self._store.list_with_delimiter(folder)["objects"]
        return {entry["path"].rpartition("/")[2] for entry in listed}

    def delete(self, paths: list[str]) -> None:
        """Deletes objects with one request each, since not every store has S3's bulk delete."""

        def delete_one(path: str) -> None:
            with suppress(MissingFile), self._asking(path):
                self._store.delete(path)

        with ThreadPoolExecutor(_PARTS_AT_ONCE, "delete") as pool:
            list(pool.map(delete_one, paths))

    @contextmanager
    def _asking(self, path: str) -> Iterator[None]:
        """Translates a call's errors. Just after the store was silent, calls fail at once."""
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


def _check_credentials(is_aws: bool) -> None:
    """With none in the environment, the client asks for the role of this machine or container."""
    given = os.environ.get
    has_own = given("AWS_ACCESS_KEY_ID") or (
        given("AWS_WEB_IDENTITY_TOKEN_FILE") and given("AWS_ROLE_ARN")
    )
    if given("AWS_PROFILE"):
        if not has_own:
            raise Misconfigured(
                "AWS_PROFILE is set, but Nearkin reads no profiles; set AWS_REGION and the keys "
                "that `aws configure export-credentials --format env` prints, or unset it to use "
                "this machine's role"
            )
        logger.warning("AWS_PROFILE is not read; the keys and the region are the environment's")
    if not (is_aws or has_own):  # only AWS would honour that role
        raise Misconfigured(
            "AWS_ENDPOINT_URL is set, and there are no keys for it; set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY"
        )


def _open_client(url: str, options: Any, retry_seconds: int) -> S3Store:
    second = timedelta(seconds=1)
    try:
        return S3Store.from_url(
            url,
            disable_bulk_delete=True,
            client_options=options,
            retry_config={
                "max_retries": _RETRY_SECONDS,  # which ends it sooner if they fail at once
                "retry_timeout": retry_seconds * second,
                "backoff": {"init_backoff": second / 2, "max_backoff": second, "base": 4},
            },
        )
    except (BaseError, ValueError) as error:
        raise Misconfigured(f"{url} cannot be used: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
