"""Keeping other sites' pages from using a server on this machine, as the user's browser would let them."""

import ipaddress
import os
import socket
from collections.abc import Mapping

ALLOWED_HOSTS = "SEQYARD_ALLOWED_HOSTS"


def why_foreign_page(headers: Mapping[str, str]) -> str | None:
    """A sentence if another site's page sent the request. Following a link from one is allowed."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site == "same-origin":  # The browser's own word, which holds behind a proxy that changes Host
        return None
    if origin is None:
        is_foreign = site in ("cross-site", "same-site") and headers.get("sec-fetch-mode") != "navigate"
    else:
        is_foreign = origin.lower().partition("://")[2] != headers.get("host", "?").lower()
    return "this server does not answer the pages of other sites." if is_foreign else None


class HostNames:
    """The names that a request's `Host` may have.

    A site can point its own name at this machine (DNS rebinding), and its pages then pass as the server's
    own. It cannot do that with an IP address or with one of these names.
    """

    def __init__(self, listening_on: str) -> None:
        listed = os.environ.get(ALLOWED_HOSTS, "").split(",")
        self._names = set(map(_name, [*listed, "localhost", socket.gethostname(), listening_on]))

    def why_refused(self, headers: Mapping[str, str]) -> str | None:
        name = _name(headers.get("host", "localhost"))
        if name in self._names or name.endswith(".localhost") or _is_address(name):
            return None
        return (
            f"this server does not answer to the name {name[:100]!a}. Use its IP address or localhost, or "
            f"start it with that name in {ALLOWED_HOSTS}."
        )


def _name(host: str) -> str:
    """Without its port, or the brackets of an IPv6 address."""
    host = host.strip().lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
