"""Answers as JSON, and failures as problem+json."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

import msgspec
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from lakefall.core.errors import LakefallError, NotFound, SettingsError, TransientError, UsageError
from lakefall.core.logs import log
from lakefall.web.access import VALUES

PROBLEM_JSON = "application/problem+json"
# The first that fits. Wrong settings are the server's fault, not the request's.
_STATUSES = ((NotFound, 404), (SettingsError, 500), (UsageError, 409), (TransientError, 503))
# What is said in place of an error's message, which may quote rows.
_SUMMARIES = {
    404: "there is no such pipeline, table, path or id",
    409: "the request does not fit the present state",
    500: "the settings, the database or storage failed",
    503: "this is a fault that passes; try again",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Problem:
    """RFC 9457."""

    status: int
    title: str
    detail: str


def as_json(value: object, status: int, media_type: str = "application/json") -> Response:
    return Response(msgspec.json.encode(value), status, content_type=media_type)


def safely(answer: Callable[[], Response], sees_values: bool = False) -> Response:
    """What `answer` gives, or the problem that it raises, with the headers of every response."""
    try:
        response = answer()
    except HTTPException as error:
        response = _problem(error.code or 500, error.description or "")
        response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
    except LakefallError as error:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
        summary = f"{_SUMMARIES[status]} (the details need the role {VALUES})"
        response = _problem(status, str(error) if sees_values else summary)
        if status >= 500:
            log("request_failed", logging.ERROR, error)
    except Exception as error:
        log("request_failed", logging.ERROR, error)
        response = _problem(500, f"an unexpected {type(error).__name__}; the log says where")
    response.headers.update(_HEADERS)
    return response


def _problem(status: int, detail: str) -> Response:
    return as_json(Problem(status, HTTPStatus(status).phrase, detail), status, PROBLEM_JSON)
