"""Serves the console's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

import nearkin.console
from nearkin.api.admission.access import Access
from nearkin.api.routing import Routes

routes = Routes("console")

_FOLDER = Path(nearkin.console.__file__).with_name("static")
_FILES = {f"/console/{file.relative_to(_FOLDER)}": file for file in _FOLDER.rglob("*.*")}
_FILES["/"] = _FOLDER / "index.html"
_static = StaticFiles(directory=_FOLDER)

# Trusted types, with no policy allowed, make the browser refuse to parse any string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new
}


def console(request: Request) -> Response:
    if request.scope["path"] == "/docs":
        return RedirectResponse("./#/reference")
    file = _FILES[request.scope["path"]]
    response = _static.file_response(file, file.stat(), request.scope)
    response.headers.update(_HEADERS)
    return response


for path in (*_FILES, "/docs"):
    routes.add("GET", path, Access.CONSOLE, lane=None)(console)
