"""The addresses that a Backend or an ExternalName Service may name."""

import re
from ipaddress import IPv6Address, ip_address, ip_network

from xds.model.backend import Endpoint

_HOST_NAME = re.compile(r"(?!-)[a-z0-9_-]{1,63}(\.(?!-)[a-z0-9_-]{1,63})*\.?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_MAX_SOCKET_PATH = 107  # sun_path, less its terminator

_LOCAL_NETWORKS = (
    ip_network("0.0.0.0/8"),  # Linux connects 0.0.0.0 to the host itself
    ip_network("127.0.0.0/8"),
    ip_network("169.254.0.0/16"),
    ip_network("::/96"),  # unspecified, loopback, and the obsolete IPv4-compatible form
    ip_network("fe80::/10"),
    ip_network("fd00:ec2::/32"),  # where EC2 has its link-local services in IPv6
)
_LOCAL_DOMAINS = (".localhost", ".localdomain", ".metadata.google.internal")


def canonical_ip(text: str) -> str | None:
    """The one spelling of an IP address, so that no other hides a local one."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        return None if address.scope_id else str(address.ipv4_mapped or address)
    return str(address)


def is_host_name(text: str) -> bool:
    """Whether a text is a host name. Resolvers take one like 127.1 or 0x7f.1 for an address."""
    last = text.rstrip(".").rpartition(".")[2]
    return len(text) <= 253 and bool(_HOST_NAME.fullmatch(text)) and not _NUMBER.fullmatch(last)


def is_socket_path(text: str) -> bool:
    fits = len(text.encode(errors="replace")) <= _MAX_SOCKET_PATH
    return fits and text.isprintable() and len(text) > 1 and text[0] in "/@"


def is_local(endpoint: Endpoint) -> bool:
    """Whether an address is on the proxy's own host or link. DNS is not asked."""
    if not endpoint.port:
        return True
    if endpoint.named:
        name = endpoint.address.rstrip(".")
        # A name with no dot comes from the proxy's hosts file or search path.
        return "." not in name or f".{name}".endswith(_LOCAL_DOMAINS)
    address = ip_address(endpoint.address)
    return any(address in network for network in _LOCAL_NETWORKS)
