import json
import re

import pytest

from tests.support.server import ok

TAKE_NO_BODY = {"cancel_job", "compact"}


@pytest.fixture(scope="module")
def schema(server):
    return ok(server.http.get("/openapi.json"))


def is_described(part):
    return bool(part.get("content")) and all(kind["schema"] for kind in part["content"].values())


def test_every_route_describes_its_request_its_answer_and_its_errors(schema):
    operations = [(m, o) for methods in schema["paths"].values() for m, o in methods.items()]
    assert len({operation["operationId"] for _, operation in operations}) == len(operations) > 20
    for method, operation in operations:
        name, responses = operation["operationId"], operation["responses"]
        if method in ("post", "put", "patch") and name not in TAKE_NO_BODY:
            assert is_described(operation["requestBody"]), name
        assert any(status.startswith("2") for status in responses), name
        for status, response in responses.items():
            assert is_described(response) == (status != "204"), (name, status)
            if not status.startswith("2"):
                error = response["content"]["application/json"]["schema"]
                assert error == {"$ref": "#/components/schemas/Error"}, (name, status)


def test_every_reference_resolves_and_every_component_is_used(schema):
    references = set(re.findall(r'"\$ref": "([^"]*)"', json.dumps(schema)))
    assert references == {f"#/components/schemas/{n}" for n in schema["components"]["schemas"]}


def test_a_request_keeps_its_defaults_where_generators_do_not_take_them_for_required(schema):
    components = schema["components"]["schemas"]
    assert components["Search"]["properties"]["k"] == {
        "anyOf": [{"type": "integer", "minimum": 1, "default": 10}]
    }
    for name in ("Search", "QueryPart", "NewIndex", "NamedVector"):
        assert not any("default" in field for field in components[name]["properties"].values())


def test_every_field_has_a_type(schema):
    for name, component in schema["components"]["schemas"].items():
        for field, shape in component["properties"].items():
            assert shape.keys() & {"type", "anyOf", "$ref", "enum"}, (name, field)
