"""A host and a port, as given on the command line."""

from ipaddress import ip_address

from msgspec import Struct


class Address(Struct, frozen=True):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads HOST:PORT, with an IPv6 host in brackets. No host means every address."""
        host, colon, port = text.rpartition(":")
        bare_ipv6 = ":" in host and not host.startswith("[")
        if not colon or bare_ipv6 or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    @property
    def loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class PortError(Exception):
    def __init__(self, address: Address, cause: str) -> None:
        super().__init__(f"cannot listen on {address}: {cause}")
