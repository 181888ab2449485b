"""Certificates that the server holds, and those that it is to issue."""

from msgspec import Struct

from xds.model.ref import Ref


class Bundle(Struct, frozen=True):
    """A certificate with its key and its CA, as PEM."""

    cert: bytes = b""
    key: bytes = b""
    ca: bytes = b""

    def __repr__(self) -> str:
        return "Bundle(...)"  # keeps the key out of logs


class Issuing(Struct, frozen=True):
    authority: Ref  # the Secret with the CA
    server_names: tuple[str, ...]
    clients: dict[Ref, tuple[str, ...]] = {}  # the DNS names for each Secret
    days: int = 90
