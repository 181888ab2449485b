"""What one proxy has been sent. The JSON of these values is the answer of `/proxy-config`."""

from enum import StrEnum

from msgspec import Struct

from xds.model.resource import ResourceType


class Delivery(StrEnum):
    ACKNOWLEDGED = "acknowledged"
    SENT = "sent"  # and not yet answered
    REJECTED = "rejected"
    WAITING = "not sent yet"
    MISSING = "does not exist"  # the proxy asks for it


class SentResource(Struct, frozen=True):
    type: ResourceType
    name: str
    version: str
    state: Delivery
    body: bytes = b""  # only on request, and never a secret's


class ProxyConfig(Struct, frozen=True):
    proxy: str
    resources: tuple[SentResource, ...]
    notes: tuple[str, ...]
