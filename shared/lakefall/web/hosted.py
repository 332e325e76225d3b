"""The API and the console in a Function App."""

from collections.abc import Callable
from urllib.parse import urlsplit

from azure.functions import HttpRequest, HttpResponse
from werkzeug import Request, Response
from werkzeug.exceptions import NotFound, Unauthorized
from werkzeug.utils import redirect

from lakefall.api import Lakefall
from lakefall.operations.dispatch import Dispatcher
from lakefall.web.access import KEY_HOLDER, is_enabled, signed_in
from lakefall.web.serving import safely, serve_api, serve_console
from lakefall.web.shapes import Backend

_ROOT = "/console"


def handle(lakefall: Lakefall, request: HttpRequest, dispatcher: Dispatcher) -> HttpResponse:
    """Answers under `/api/`. The Functions host has already checked the key."""
    backend = Backend(lakefall, dispatcher, "", KEY_HOLDER)
    return _respond(request, lambda asked: serve_api(backend, asked), sees_values=True)


def handle_console(
    lakefall: Lakefall, request: HttpRequest, dispatcher: Dispatcher
) -> HttpResponse:
    """Answers under `/console/`, to people whom Entra has signed in."""

    def answer(asked: Request) -> Response:
        if not is_enabled(lakefall.env):
            raise NotFound
        # Not from `asked`: WSGI gives a header spelled with underscores the same name.
        if visitor := signed_in(request.headers.get("x-ms-client-principal", "")):
            backend = Backend(lakefall, dispatcher, _ROOT, visitor)
            return serve_console(asked, _ROOT, lambda: backend)
        if asked.path.rstrip("/") == _ROOT:
            return redirect(f"/.auth/login/aad?post_login_redirect_uri={_ROOT}/")
        raise Unauthorized("you are not signed in; load the page again")

    return _respond(request, answer)


def _respond(
    request: HttpRequest, answer: Callable[[Request], Response], sees_values: bool = False
) -> HttpResponse:
    """Translates to and from werkzeug. The SDK's `WsgiMiddleware` raises on any 5xx answer."""

    def translated() -> Response:
        url = urlsplit(request.url)
        asked = Request.from_values(
            path=url.path,
            base_url=f"{url.scheme}://{url.netloc}",
            query_string=url.query,
            method=request.method,
            headers=list(request.headers.items()),
            data=request.get_body(),
        )
        return answer(asked)

    response = safely(translated, sees_values)
    return HttpResponse(
        response.get_data(),
        status_code=response.status_code,
        headers=dict(response.headers),
        mimetype=response.mimetype,
    )
