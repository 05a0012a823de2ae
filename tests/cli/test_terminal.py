"""The command as a process, on a terminal."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import numpy as np
import pytest

from tests.support.server import Index

HOSTILE = "[/bold][red]:smile: \x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202eend"
SHOWN = r"[/bold][red]:smile: \x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202eend"
STYLES = re.compile(r"\x1b\[[\d;]*m")


class Terminal:
    def __init__(self, line, **variables):
        self._screen, device = pty.openpty()
        self.text = ""
        self.process = subprocess.Popen(
            [sys.executable, "-m", "nearkin", *line.split()],
            env=os.environ | {"TERM": "xterm", "COLUMNS": "300"} | variables,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
        )
        os.close(device)

    def read_until(self, wanted=None):
        with suppress(OSError):  # how a terminal says that its program has ended
            while not (wanted and wanted in self.text) and (more := os.read(self._screen, 2**16)):
                self.text = STYLES.sub("", self.text + more.decode(errors="replace"))
        assert not wanted or wanted in self.text, self.text

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.terminate()
        self.read_until()
        self.process.wait()
        os.close(self._screen)


def test_users_text_stays_text(nearkin, server, name):
    nearkin(f"indexes create {name} --dimension 2")
    Index(server, name).add([[1, 0]], [HOSTILE], [{HOSTILE: HOSTILE, "other": ["naïve 日本"]}])
    with Terminal(f"search {name} --vector 1,0") as terminal:
        terminal.read_until('["naïve 日本"]')
    assert terminal.text.count(SHOWN) == 3
    assert not re.search("[\x1b\x07\x9b\u202e]", terminal.text)

    assert nearkin(f"search {name} --vector 1,0 --json")["hits"][0]["id"] == HOSTILE
    assert SHOWN in nearkin(f"import {name} '{HOSTILE}'", status=2).stderr
    with Terminal(f"search {name} --vector 1,0", PYTHONIOENCODING="latin-1") as narrow:
        narrow.read_until(r"\u65e5\u672c")


def test_interrupting_a_wait_leaves_the_job_and_says_so(nearkin, start_server):
    idle = start_server(background_worker=False)
    idle.create(4, "idle").add_samples(np.random.default_rng(0).normal(size=(300, 4)))
    with Terminal(f"train idle --url {idle.url}") as terminal:
        terminal.read_until("0%")
        terminal.process.send_signal(signal.SIGINT)
    assert terminal.process.returncode == 130
    assert "Traceback" not in terminal.text
    (job,) = re.findall(r"nearkin jobs cancel (\w+)", terminal.text)
    nearkin(f"jobs wait {job} --timeout 0 --url {idle.url}", status=6)
    assert nearkin(f"jobs cancel {job} --url {idle.url} --json")["state"] == "cancelled"
    assert "cancelled" in nearkin(f"jobs wait {job} --url {idle.url}", status=1).stderr


def test_the_demo_does_the_whole_job_and_leaves_nothing(nearkin, tmp_path):
    real = {"NEARKIN_DATABASE_URL": f"sqlite:///{tmp_path}/real", "NEARKIN_DATA_DIR": "real"}
    with Terminal("demo", TMPDIR=str(tmp_path), **real) as terminal:
        terminal.read_until("Ctrl-C")
        (url,) = re.findall(r"console is at (\S+)", terminal.text)
        (index,) = httpx.get(f"{url}/v1/indexes", trust_env=False).json()["indexes"]
        terminal.process.send_signal(signal.SIGINT)
    assert terminal.process.returncode == 0
    assert (index["count"], index["unindexed"]) == (8000, 0)
    assert "Training" in terminal.text
    assert "moonlight.n" in terminal.text
    default, higher = map(float, re.findall(r"Recall@10 is (\S+)", terminal.text))
    assert default >= 0.94 and higher >= 0.98  # the targets, less the error of a random sample
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)
