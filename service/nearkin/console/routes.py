"""Serves the console's files. They hold no data, so they need no key."""

from functools import partial
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

_FOLDER = Path(__file__).with_name("static")
_FILES = {"/": "index.html"} | {f"/console/{file.name}": file.name for file in _FOLDER.iterdir()}

OPEN_PATHS = frozenset({*_FILES, "/docs"})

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


def add_console(app: FastAPI) -> None:
    files = StaticFiles(directory=_FOLDER)

    def serve(name: str, request: Request) -> Response:
        response = files.file_response(_FOLDER / name, (_FOLDER / name).stat(), request.scope)
        response.headers.update(_HEADERS)
        return response

    for path, name in _FILES.items():
        app.add_route(path, partial(serve, name), include_in_schema=False)
    app.add_route("/docs", lambda _: RedirectResponse("./#/reference"), include_in_schema=False)
