"""The client stands apart from the server, and in step with it."""

import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

from nearkin.api.bodies import wire
from nearkin.client import answers, options
from nearkin.engine import descriptions, keys
from nearkin.indexes.recall import Recall
from nearkin.quantize.options import TrainingOptions


def loaded_by(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_it_loads_none_of_the_server():
    loaded = loaded_by("from nearkin import Client")
    ours = {name.split(".")[1] for name in loaded if name.startswith("nearkin.")}
    assert ours == {"client", "errors", "ports"}
    assert not loaded & {"fastapi", "langchain_core", "pyarrow", "pydantic", "sqlalchemy"}


def test_the_engine_loads_no_client_and_no_http():
    loaded = loaded_by("import nearkin.engine")
    assert not loaded & {"nearkin.client", "nearkin.api", "fastapi", "httpx", "starlette"}


def test_opening_a_store_loads_nothing_slow_that_it_does_not_need():
    loaded = loaded_by("import nearkin; nearkin.open().close()")
    assert not loaded & {"nearkin.api", "fastapi", "h5py", "psycopg", "pyarrow", "ray", "typer"}


def test_importing_everything_leaves_the_built_in_open():
    names = {}
    exec("from nearkin import *", names)
    assert names.keys() == {"__builtins__", "AsyncClient", "Client"}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (answers.IndexInfo, descriptions.Index),
        (answers.Model, descriptions.Model),
        (answers.LiveRecall, descriptions.LiveRecall),
        (answers.UpkeepError, descriptions.UpkeepError),
        (answers.Job, descriptions.Job),
        (answers.Schema, descriptions.Schema),
        (answers.NewKey, keys.NewKey),
        (answers.Hit, wire.Hit),
        (answers.Row, wire.Item),
        (answers.Explanation, wire.Explanation),
        (answers.Recall, Recall),
        (options.TrainingOptions, TrainingOptions),
    ],
)
def test_it_has_the_servers_fields(ours, theirs):
    fields = getattr(theirs, "model_fields", None) or theirs.__struct_fields__
    assert set(get_type_hints(ours)) == set(fields)


@pytest.mark.parametrize("option", ["rotation", "partition"])
def test_it_offers_every_choice_of_the_servers(option):
    ours, theirs = (
        set(get_args(get_args(get_type_hints(kind)[option])[0]))
        for kind in (options.TrainingOptions, TrainingOptions)
    )
    assert ours >= theirs > set()
