"""The reference pages name every setting, route and metric that there is, and no other."""

import re
from pathlib import Path

from nearkin.settings import Settings
from tests.docs.pages import examples_of
from tests.support.server import ok

DOCS = Path(__file__).parents[2] / "docs"
ROUTE = r"`(GET|POST|PUT|PATCH|DELETE) ([^`?]+)"


def listed(page, pattern):
    return set(re.findall(pattern, (DOCS / page).read_text()))


def test_settings_and_their_numeric_defaults():
    documented = dict(listed("settings.md", r"\| `NEARKIN_(\w+)` \|([^|]*)\|"))
    assert documented.keys() == set(map(str.upper, Settings.model_fields))
    for name, field in Settings.model_fields.items():
        if type(field.default) in (int, float):
            number, _, unit = documented[name.upper()].strip(" `").partition(" ")
            assert float(number) * {"": 1, "MiB": 2**20, "GiB": 2**30}[unit] == field.default, name


def test_routes(keyed):
    paths = ok(keyed.http.get("/openapi.json"))["paths"]
    served = {(method.upper(), path) for path in paths for method in paths[path]}
    pages = "api.md", "keys.md"
    assert {route for page in pages for route in listed(page, ROUTE)} == served

    shown = set()
    for section in "".join((DOCS / page).read_text() for page in pages).split("\n### ")[1:]:
        if route := re.match(rf".*\n\n{ROUTE}", section):
            requests = [example.code for example in examples_of(section) if example.output]
            if route.groups() in map(route_called_by, requests):
                shown.add(route.groups())
    assert shown == served, "each route needs a section with a request and its answer"


def route_called_by(command):
    """The method and the path of the first curl request in it, as the schema writes them."""
    named = re.search(r"-X (\w+)", command)
    method = named[1] if named else "POST" if re.search(" -d | --data", command) else "GET"
    path = re.search(r"localhost:8000([\w/-]+)|$", command)[1] or ""
    for kind, parameter in [
        ("indexes", "{name}"),
        ("jobs", "{id}"),
        ("aliases", "{alias}"),
        ("keys", "{id}"),
    ]:
        path = re.sub(f"(?<=^/v1/{kind}/)[^/]+", parameter, path)
    return method, path


def test_metrics(keyed):
    served = set(re.findall(r"# TYPE (\w+)", keyed.http.get("/metrics").text))
    assert listed("operating.md", r"\| `(nearkin_\w+)` \|") == served
