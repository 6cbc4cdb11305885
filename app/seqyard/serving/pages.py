"""The two pages, whose files are in `page/`."""

from collections.abc import Awaitable, Callable
from importlib import resources

from fastapi import APIRouter, Response

_FOLDER = resources.files("seqyard.serving") / "page"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    # The pages load nothing from outside, and no other site may frame them.
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'self'",
    "Cache-Control": "no-cache",  # The scripts of two releases must not be mixed.
}
PAGE_FILES = {"/": "index.html", "/docs": "docs.html"} | {
    f"/page/{file.name}": file.name for file in _FOLDER.iterdir() if file.name.endswith((".css", ".js"))
}


def page_routes() -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    for path, name in PAGE_FILES.items():
        routes.add_api_route(path, _sending(name))
    return routes


def _sending(name: str) -> Callable[[], Awaitable[Response]]:
    async def send() -> Response:
        return Response((_FOLDER / name).read_bytes(), 200, _HEADERS, _TYPES[name.rpartition(".")[2]])

    return send
