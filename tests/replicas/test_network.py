"""An object store behind a poor network, or one that has only part of S3's API."""

import logging
import os
from contextlib import contextmanager

import pytest

from nearkin.errors import Misconfigured, Unavailable
from nearkin.storage.files import s3 as s3_client
from tests.support.relay import Relay

LARGE, SMALL = os.urandom(2**19), b"small"


@pytest.fixture
def through(s3, monkeypatch):
    @contextmanager
    def relay(**options):
        with Relay(s3.ports["s3.port"], **options) as running:
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{running.port}")
            yield running

    return relay


def read(client, path):
    return b"".join(client.read(path, client.size(path)))


def test_a_request_that_gets_no_answer_is_sent_again(s3, through, monkeypatch):
    monkeypatch.setenv("AWS_READ_TIMEOUT", "1500ms")
    unanswered = [b"/large HTTP", b"/small HTTP", b"HEAD /", b"range: bytes=0-"]

    def once_each(piece):
        if found := [mark for mark in unanswered if mark in piece[:2000]]:
            unanswered.remove(found[0])
            return b""
        return None

    with through(screen=once_each):
        client = s3_client.S3(s3.new_url())
        client.put("large", LARGE)
        client.put("small", SMALL)
        assert (read(client, "large"), read(client, "small")) == (LARGE, SMALL)
    assert unanswered == []


def test_a_slow_transfer_may_outlast_the_wait_for_an_answer(s3, through, monkeypatch):
    monkeypatch.setattr(s3_client, "_ANSWER_SECONDS", 2)
    with through(bytes_per_second=2**20):
        client = s3_client.S3(s3.new_url())
        client.put("file", content := 5 * LARGE)
        assert read(client, "file") == content


def test_the_users_own_timeout_counts_and_is_named(s3, through, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "100ms")
    monkeypatch.setattr(s3_client, "_RETRY_SECONDS", 0)
    with through(bytes_per_second=2**20), pytest.raises(Unavailable, match="AWS_TIMEOUT"):
        s3_client.S3(s3.new_url()).put("file", LARGE)


def test_files_are_removed_from_a_store_with_no_bulk_delete(s3, through):
    """Such a store may also say that a file was never there, which S3 does not."""

    def answer(status, code):
        body = b"<Error><Code>%s</Code></Error>" % code
        head = b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: %d" % (status, len(body))
        return b"%s\r\n\r\n%s" % (head, body)

    def screen(piece):
        if b"?delete" in piece:
            return answer(400, b"NotImplemented")
        return answer(404, b"NoSuchKey") if b"/absent HTTP" in piece else None

    with through(screen=screen):
        client = s3_client.S3(s3.new_url())
        for name in "abc":
            client.put(name, SMALL)
        client.delete(["absent", "a", "b"])
        assert client.names(None) == {"c"}


def test_a_profile_is_never_passed_over_in_silence(s3, monkeypatch, caplog):
    monkeypatch.setenv("AWS_PROFILE", "work")
    with caplog.at_level(logging.WARNING):
        s3_client.S3(s3.new_url())
    assert "AWS_PROFILE" in caplog.text
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(Misconfigured, match="aws configure export-credentials"):
        s3_client.S3(s3.new_url())


def test_the_endpoint_may_be_given_for_s3_alone(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://127.0.0.1:1")
    assert s3_client.S3(s3.new_url()).names(None) == set()
