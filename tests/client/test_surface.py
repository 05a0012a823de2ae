"""The client stands apart from the server, and in step with it."""

import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

from nearkin.api.bodies import schemas, wire
from nearkin.client import answers, options
from nearkin.quantize.options import TrainingOptions


def loaded_by(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_it_loads_none_of_the_server():
    loaded = loaded_by("from nearkin import Client")
    ours = {name.split(".")[1] for name in loaded if name.startswith("nearkin.")}
    assert ours == {"client", "errors"}
    assert not loaded & {"fastapi", "langchain_core", "pyarrow", "pydantic", "sqlalchemy"}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (answers.IndexInfo, schemas.Index),
        (answers.Model, schemas.Model),
        (answers.LiveRecall, schemas.LiveRecall),
        (answers.UpkeepError, schemas.UpkeepError),
        (answers.Job, schemas.Job),
        (answers.Hit, wire.Hit),
        (answers.Row, wire.Item),
        (answers.Explanation, wire.Explanation),
        (answers.Recall, wire.Recall),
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
