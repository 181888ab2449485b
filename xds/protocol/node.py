"""A proxy, from the Node of its first request."""

from ipaddress import ip_address

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from xds.model.limits import Limits, Malformed, OverLimit
from xds.model.location import Location
from xds.model.proxy import Audience, Binding, Proxy
from xds.model.ref import Ref
from xds.protocol import discovery_pb2 as wire

_METADATA_KEYS = 64


def read_proxy(data: bytes, limits: Limits) -> Proxy:
    try:
        node = wire.Node.FromString(data)
    except DecodeError as error:
        raise Malformed(f"node: {error}") from None
    metadata = {
        key: text
        for key, value in node.metadata.fields.items()
        if (text := _text(value)) and len(key) + len(text) <= limits.name_length
    }
    locality = node.locality
    stated = {
        "id": node.id,
        "cluster": node.cluster,
        "user_agent_name": node.user_agent_name,
        "locality.region": locality.region,
        "locality.zone": locality.zone,
        "locality.sub_zone": locality.sub_zone,
    }
    for field, text in stated.items():
        if len(text) > limits.name_length:
            raise OverLimit("names", f"node.{field} is over {limits.name_length} characters")

    namespace, slash, name = node.cluster.partition("/")
    audience = Audience(
        gateway=Ref("Gateway", namespace, name) if slash else None,
        location=Location(
            locality.region, locality.zone, locality.sub_zone, metadata.get("node_name", "")
        ),
        binding=replace(_binding(metadata), buffers_bodies=_is_before(node, 1, 40)),
        proxyless=node.user_agent_name.startswith("gRPC"),
    )
    kept = tuple(sorted(metadata.items())[:_METADATA_KEYS])
    return Proxy(node.id, node.cluster, node.user_agent_name, audience, kept)


def _is_before(node: wire.Node, major: int, minor: int) -> bool:
    """Whether the node is an Envoy that states an earlier version."""
    version = node.user_agent_build_version.version
    return (0, 0) < (version.major_number, version.minor_number) < (major, minor)


def _text(value: wire.Value) -> str:
    """Returns a metadata value as text. YAML turns an unquoted name such as 1 into a number."""
    match value.WhichOneof("kind"):
        case "number_value":
            return str(value.number_value).removesuffix(".0")
        case "bool_value":
            return str(value.bool_value).lower()
        case _:
            return value.string_value


def _binding(metadata: dict[str, str]) -> Binding:
    address, offset = metadata.get("zonewise_bind", ""), metadata.get("zonewise_port_offset", "0")
    try:
        address = address and str(ip_address(address))
    except ValueError:
        raise Malformed(f"node.metadata.zonewise_bind: {address!r} is not an IP address") from None
    try:
        if abs(int(offset)) < 65535:
            return Binding(address, int(offset), metadata.get("zonewise_ecds") == "true")
    except ValueError:
        pass
    raise Malformed(f"node.metadata.zonewise_port_offset: {offset!r} is not a port offset")
