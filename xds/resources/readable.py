"""An encoded resource as JSON values, for people."""

import re
from base64 import b64encode
from importlib import import_module

from envoy_data_plane.google.protobuf import Any, Empty
from envoy_data_plane.message_pool import default_message_pool

from xds.model.resource import ResourceType

_TYPE_URL = re.compile(rb"type\.googleapis\.com/[\w.]+")


class _Opaque(Empty):
    """A packed message for which `envoy-data-plane` has no class."""

    def to_dict(self, **_: object) -> str:  # type: ignore[override]
        return b64encode(bytes(self)).decode()


def readable(kind: ResourceType, body: bytes) -> dict[str, object]:
    # A packed message is decoded by its class, which is known once its renderer is imported.
    import_module("xds.resources.catalog")
    import_module("envoy_data_plane.envoy.config.endpoint.v3")
    classes = default_message_pool.url_to_type
    unknown = {url.decode() for url in _TYPE_URL.findall(body)} - classes.keys()
    classes.update(dict.fromkeys(unknown, _Opaque))
    try:
        return Any(type_url=kind, value=body).to_dict()
    finally:
        for url in unknown:
            del classes[url]
