"""The example, without its model. `.ci/test_package.py` runs it with the real one."""

import runpy
import socket
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "semantic_search.py"


@pytest.mark.parametrize("command", ["add", "ask"])
def test_with_no_server_it_says_so_before_downloading_the_model(monkeypatch, command):
    libraries = Mock()
    for name in ("onnxruntime", "huggingface_hub", "tokenizers"):
        monkeypatch.setitem(sys.modules, name, libraries)
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), command, "notes"])
    monkeypatch.setattr("sys.excepthook", sys.excepthook)  # typer replaces it
    monkeypatch.setattr("time.sleep", lambda _: None)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NEARKIN_PORT", str(not_listening.getsockname()[1]))
        with pytest.raises(SystemExit, match=r"could not connect to .*start `nearkin serve`"):
            runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert libraries.mock_calls == []
