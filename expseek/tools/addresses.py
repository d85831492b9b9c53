"""Decides which network addresses `visit` may connect to."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from expseek.errors import InputError

_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # Older Pythons call most of it global.


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or ip in _PROTOCOL_ASSIGNMENTS)


def checked_addresses(host: str, port: int, allowed_hosts: Sequence[str]) -> list[str]:
    """The IP addresses to connect to. Looking the host up again would allow DNS rebinding."""
    try:
        records = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError("there is no such host") from None
    addresses = list(dict.fromkeys(str(record[4][0]) for record in records))
    allowed = (urlsplit(f"//{entry}") for entry in allowed_hosts)
    is_allowed = any(entry.hostname == host and entry.port in (None, port) for entry in allowed)
    if not is_allowed and not all(map(is_public, addresses)):
        raise InputError(f"refused: {host} is a private address that --allow-host does not name")
    return addresses
