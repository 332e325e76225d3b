"""Serves the console's files, and the API beside them."""

from collections.abc import Callable
from pathlib import Path

from werkzeug import Request, Response
from werkzeug.exceptions import MethodNotAllowed, NotFound
from werkzeug.utils import redirect

from lakefall.web.access import refuse_other_sites
from lakefall.web.backend import Backend, Visitor
from lakefall.web.dispatch import dispatch
from lakefall.web.responses import as_json, safely
from lakefall.web.routes import openapi_document

_STATIC = Path(__file__).with_name("static")
# Windows' registry may give other types, and a browser runs a module only under the right one.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def serve_console(
    request: Request,
    root: str,
    admit: Callable[[], Visitor],
    backend_for: Callable[[Visitor], Backend],
) -> Response:
    """The files and `openapi.json` are the same for every project, so they skip `admit`."""
    path = request.path.removeprefix(root)
    if path.startswith("/api/") and path != "/api/openapi.json":
        refuse_other_sites(request)
        visitor = admit()
        return safely(lambda: dispatch(backend_for(visitor), request), visitor.sees_values)
    if request.method not in ("GET", "HEAD"):
        raise MethodNotAllowed(["GET", "HEAD"])
    if not path:
        return redirect(f"{root}/")
    if path == "/api/openapi.json":
        return as_json(openapi_document(root), 200)
    files = {f"/{file.name}": file for file in _STATIC.iterdir() if file.suffix in _TYPES}
    if file := files.get("/index.html" if path == "/" else path):
        return Response(file.read_bytes(), mimetype=_TYPES[file.suffix])
    raise NotFound
