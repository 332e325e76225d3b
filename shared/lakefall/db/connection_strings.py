"""Reads ODBC connection strings, and keeps their secrets out of messages."""

import re

_ATTRIBUTE = re.compile(r"(?:([^=;]*)=)?\s*(?:\{((?:[^}]|\}\})*)\}|([^;]*))")
_NOT_SECRET = re.compile(
    r"driver|dsn|server|port|database|encrypt|trustservercertificate|trusted_connection"
    r"|.*timeout|bigint|stepapi"
)
_SERVER = re.compile(r"server(name|node)?|host(name)?|addr(ess)?|system|account")
_WITHIN_SERVER = re.compile(r"port(number)?|dbq|sid|service_?name|httppath|catalog|schema")


def attributes(connection_string: str) -> list[tuple[str, str]]:
    """Each keyword, in lower case, and its value."""
    found = _ATTRIBUTE.findall(connection_string)
    return [(key.strip().lower(), (braced or plain).strip()) for key, braced, plain in found]


def without_secrets(message: str, connection_string: str) -> str:
    """Masks each value of the connection string that is not known to be harmless."""
    values = [text for key, text in attributes(connection_string) if not _NOT_SECRET.fullmatch(key)]
    secrets = {each for value in values if value for each in (value, value.replace("}}", "}"))}
    for secret in sorted(secrets, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message


def address(connection_string: str, reported_server: str) -> list[str]:
    """The server as it is dialled, which stays the same when a replica takes over.

    A DSN hides that, so there the name that the server reports stands in for it.
    """
    given = attributes(connection_string)
    servers = [value for keyword, value in given if _SERVER.fullmatch(keyword)] or [reported_server]
    plain = [re.sub(r"^tcp:|,1433$", "", server.lower().replace(" ", "")) for server in servers]
    return plain + sorted(value for keyword, value in given if _WITHIN_SERVER.fullmatch(keyword))
