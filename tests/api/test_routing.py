"""The route table: what a declaration must say, and that each route can be reached."""

import re

import pytest

from nearkin.api.admission.access import Access
from nearkin.api.app import ROUTE_TABLE
from nearkin.api.routing import Options, Routes
from nearkin.engine.store_requests import NewIndex


def test_no_route_hides_another():
    for route in ROUTE_TABLE.routes:
        path = re.sub(r"{\w+}", "any", route.path)
        assert ROUTE_TABLE.find(route.method, path, path.encode())[0] is route


def test_only_the_console_shares_a_name_in_the_metrics():
    names = [route.name for route in ROUTE_TABLE.routes if route.access is not Access.CONSOLE]
    assert len(set(names)) == len(names) > 25


def test_a_route_must_say_who_may_call_it():
    with pytest.raises(TypeError, match="access"):
        Routes("new").add("GET", "/novelty", lane="read")


def test_a_declaration_that_does_not_fit_its_function_is_refused():
    def with_model(body: NewIndex): ...

    async def with_parameter(limit: int): ...

    for endpoint, declared, cause in [
        (with_model, {}, "Options"),
        (with_parameter, {"body": Options()}, "Options"),
        (with_parameter, {"direct": True}, "URL parameters"),
    ]:
        with pytest.raises(TypeError, match=cause):
            Routes("new").add("POST", "/novelty", Access.ADMIN, lane=None, **declared)(endpoint)
