"""Resources as `proxy-config` prints them."""

from envoy_data_plane.envoy.config.core.v3 import TypedExtensionConfig
from envoy_data_plane.google.protobuf import Any

from xds.model.resource import ResourceType
from xds.resources.readable import readable


def test_a_message_with_no_class_is_shown_encoded():
    url = "type.googleapis.com/example.v1.Unheard"
    body = bytes(TypedExtensionConfig("mine", Any(type_url=url, value=b"\x08\x01")))
    shown = readable(ResourceType.FILTER, body)
    assert (shown["name"], shown["typedConfig"]) == ("mine", {"@type": url, "value": "CAE="})
