"""schemathesis draws requests that fit the OpenAPI schema, and some that do not. None gets a 5xx.

FUZZ_EXAMPLES sets how many of each kind go to each route.
"""

import os

import numpy as np
import pytest
import requests
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.server import Server, ok

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))


@pytest.fixture(scope="module")
def idle_server(tmp_path_factory):
    """With no worker, so that the jobs that are asked for cost nothing."""
    with Server(tmp_path_factory.mktemp("fuzzed") / "data", background_worker=False) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


def is_a_long_wait(seconds):
    try:
        return 1 < float(seconds) <= 3600
    except (TypeError, ValueError, OverflowError):
        return False


def try_out(operation, mode, index, session):
    @settings(max_examples=EXAMPLES)
    @given(operation.as_strategy(mode), st.integers(0, 3))
    def send(case, dice):
        if "name" in (case.path_parameters or {}) and dice < 3:  # or nearly all would be 404s
            case.path_parameters["name"] = index.name
        if is_a_long_wait((case.query or {}).get("wait")):  # for a job that no worker will run
            case.query["wait"] = 0.01
        response = case.call(base_url=index.server.url, session=session)
        case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

    send()


def test_no_request_makes_the_server_fail(idle_server):
    schema = schemathesis.openapi.from_dict(ok(idle_server.http.get("/openapi.json")))
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 25
    with requests.Session() as session:
        session.trust_env = False
        for operation in operations:
            index = idle_server.create(2)
            index.add(np.arange(1, 41).reshape(20, 2), metadata=[{"": n} for n in range(20)])
            try_out(operation, schemathesis.GenerationMode.POSITIVE, index, session)
            if "requestBody" in operation.definition.raw or operation.query:
                try_out(operation, schemathesis.GenerationMode.NEGATIVE, index, session)
