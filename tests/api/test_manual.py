"""The reference pages name every setting, route and metric that there is, and no other."""

import re
from pathlib import Path

from nearkin.settings import Settings
from tests.support.server import ok

DOCS = Path(__file__).parents[2] / "docs"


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
    served = {(m.upper(), p.replace("/v1/indexes/{name}", "I")) for p in paths for m in paths[p]}
    assert listed("api.md", r"`(GET|POST|PUT|PATCH|DELETE) ([^`?]+)") == served


def test_metrics(keyed):
    served = set(re.findall(r"# TYPE (\w+)", keyed.http.get("/metrics").text))
    assert listed("operating.md", r"\| `(nearkin_\w+)` \|") == served
