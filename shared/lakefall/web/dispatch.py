"""Takes a request to its route, once its parameters have been checked."""

from collections.abc import Mapping
from typing import Any, get_origin, get_type_hints

import msgspec
from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, Forbidden, UnsupportedMediaType
from werkzeug.routing import Map, Rule

from lakefall.web.access import OPERATOR, VALUES
from lakefall.web.actions import Started
from lakefall.web.backend import Backend
from lakefall.web.disclosure import is_listed, without_values
from lakefall.web.health import Health
from lakefall.web.responses import as_json
from lakefall.web.routes import ROUTES, Route
from lakefall.web.shapes import Ask

MAX_BODY_BYTES = 100_000
# The Functions host reads its key from the first two, and the local console from the last.
_HOST_PARAMETERS = ("code", "clientId", "token")
_URLS = Map(
    [Rule(f"/api/{route.path}", methods=[route.method], endpoint=route) for route in ROUTES],
    merge_slashes=False,
).bind("")


def dispatch(backend: Backend, request: Request) -> Response:
    route, in_path = _URLS.match(request.path.removeprefix(backend.root), request.method)
    if route.method != "GET" and not backend.visitor.may_act:
        raise Forbidden(f"this needs the role {OPERATOR}")
    whole = backend.visitor.sees_values or route.settings_only
    if not whole and not is_listed(route.gives):
        raise Forbidden(f"this shows rows' values, so it needs the role {VALUES}")
    try:
        ask = _read(route, request, in_path)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadRequest(str(error)) from error
    answer = route.function(backend, ask)
    if answer is None:
        return Response(b"", route.status)
    status = 503 if isinstance(answer, Health) and not answer.ok else route.status
    response = as_json(answer if whole else without_values(answer), status)
    if isinstance(answer, Started):
        response.location = answer.status_url
    return response


def _read(route: Route, request: Request, in_path: Mapping[str, Any]) -> Ask:
    query = {name: values for name, values in request.args.lists() if name not in _HOST_PARAMETERS}
    if not route.has_body:
        lists = [k for k, hint in get_type_hints(route.takes).items() if get_origin(hint) is list]
        given = {k: v if k in lists or len(v) > 1 else v[0] for k, v in query.items()}
        return msgspec.convert({**given, **in_path}, route.takes, strict=False)
    if query:
        raise BadRequest(f"send {', '.join(query)} in the JSON body, not in the URL")
    if not request.is_json:
        raise UnsupportedMediaType("send JSON, with Content-Type: application/json")
    request.max_content_length = MAX_BODY_BYTES
    return msgspec.json.decode(request.get_data(), type=route.takes)
