"""The endpoint hook's request, and the checks that its answer must pass."""

from collections import Counter
from collections.abc import Sequence
from ipaddress import ip_address

from google.protobuf.message import DecodeError

from xds.model.resource import Resource, version_of
from xds.protocol import discovery_pb2, hook_pb2
from xds.render.wire import nested

_LOWEST_PRIORITY = 128  # Envoy's own limit
_SOCKET_PATH_BYTES = 107


class WrongAnswer(Exception):
    pass


def hook_request(own: Resource, traits: Sequence[tuple[str, str]]) -> bytes:
    node = discovery_pb2.Node()
    for field, value in traits:
        match field.split(".", 1):
            case ["metadata", key]:
                node.metadata.fields[key].string_value = value
            case ["locality", part]:
                setattr(node.locality, part, value)
            case _:
                setattr(node, field, value)
    return nested(1, own.body) + nested(2, node.SerializeToString(deterministic=True))


def hook_result(own: Resource, answer: bytes) -> Resource:
    try:
        response = hook_pb2.Response.FromString(answer)
    except DecodeError:
        raise WrongAnswer("not a PostEndpointModifyResponse") from None
    if not response.HasField("load_assignment"):
        return own
    body = response.load_assignment
    check_assignment(own.name, body)
    return Resource(own.name, version_of(body), body)


def check_assignment(name: str, body: bytes) -> None:
    """Raises WrongAnswer for an assignment that Envoy or gRPC would reject, or crash on."""
    try:
        assignment = hook_pb2.Assignment.FromString(body)
    except DecodeError:
        raise WrongAnswer("not a ClusterLoadAssignment") from None
    if assignment.cluster_name != name:
        raise WrongAnswer(f"cluster_name is {assignment.cluster_name!r}")
    policy = assignment.policy
    if policy.HasField("overprovisioning_factor") and not policy.overprovisioning_factor.value:
        raise WrongAnswer("overprovisioning_factor is 0")

    groups = assignment.endpoints
    priorities = sorted({group.priority for group in groups})
    if priorities != list(range(min(len(priorities), _LOWEST_PRIORITY + 1))):
        raise WrongAnswer(f"priorities must run 0, 1, 2... up to 128, not {priorities[:10]}")
    places = {(g.priority, g.locality.region, g.locality.zone, g.locality.sub_zone) for g in groups}
    if len(places) < len(groups):
        raise WrongAnswer("a locality appears twice in one priority")
    addresses = [_address(member.endpoint.address) for g in groups for member in g.lb_endpoints]
    if len(set(addresses)) < len(addresses):
        raise WrongAnswer("an address appears twice")
    _check_weights(groups)


def _check_weights(groups: Sequence[hook_pb2.LocalityEndpoints]) -> None:
    of_localities: Counter[int] = Counter()
    of_endpoints: Counter[int] = Counter()
    for group in groups:
        weights = [
            member.load_balancing_weight.value if member.HasField("load_balancing_weight") else 1
            for member in group.lb_endpoints
        ]
        # A locality with no weight at all gets no traffic.
        if 0 in weights or not group.load_balancing_weight.value:
            raise WrongAnswer("every locality needs a weight, and no weight may be 0")
        of_localities[group.priority] += group.load_balancing_weight.value
        of_endpoints[group.priority] += sum(weights)
    if any(total >> 32 for total in (*of_localities.values(), *of_endpoints.values())):
        raise WrongAnswer("the weights of a priority do not fit in 32 bits")


def _address(address: hook_pb2.Address) -> object:
    if 0 < len(address.pipe.path.encode()) <= _SOCKET_PATH_BYTES:
        return address.pipe.path
    host, port = address.socket_address.address, address.socket_address.port_value
    if not 0 < port < 1 << 16:
        raise WrongAnswer(f"{port} is not a port")
    try:
        return (ip_address(host), port)
    except ValueError:
        raise WrongAnswer(f"{host[:100]!r} is not an IP address") from None
