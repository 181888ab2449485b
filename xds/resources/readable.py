"""An encoded resource as JSON values, for people."""

from importlib import import_module

from envoy_data_plane.google.protobuf import Any

from xds.model.resource import ResourceType


def readable(kind: ResourceType, body: bytes) -> dict[str, object]:
    # A packed message is decoded by its class, which is known once its renderer is imported.
    import_module("xds.resources.catalog")
    import_module("envoy_data_plane.envoy.config.endpoint.v3")
    return Any(type_url=kind, value=body).to_dict()
