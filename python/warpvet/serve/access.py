"""Who may ask. The server runs whatever code it is sent."""

import base64
import hmac
import ipaddress
import os
import urllib.parse
from collections.abc import Mapping

from warpvet._native import UsageError
from warpvet.serve import Refusal

TOKEN_VARIABLE = "WARPVET_TOKEN"
_SHORTEST_TOKEN = 16


def is_loopback(host: str | None) -> bool:
    """No other name is looked up, since what it stands for can change."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def take_token(host: str) -> str | None:
    """Out of the environment, which kernels inherit."""
    token = os.environ.pop(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise UsageError(f"the server runs the code that it is sent, so listening on {host!r} needs {TOKEN_VARIABLE}")
    if token and len(token) < _SHORTEST_TOKEN:
        raise UsageError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters")
    return token or None


def admit(headers: Mapping[str, str], token: str | None) -> None:
    if token is not None:
        if not hmac.compare_digest(_offered(headers.get("Authorization", "")), os.fsencode(token)):
            raise Refusal(401, "give the token as a bearer token, or as the password of basic authentication")
    elif not is_loopback(_host_in(headers.get("Host", ""))):
        # A web page can point a name of its own at this machine's loopback.
        raise Refusal(403, "with no token, the server answers only to localhost or a loopback address")


def _host_in(header: str) -> str | None:
    try:
        return urllib.parse.urlsplit(f"//{header}").hostname
    except ValueError:
        return None


def _offered(header: str) -> bytes:
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("utf-8", "surrogateescape")
    try:
        # KernelGYM's client sets no header, but its URL may hold a password.
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
