"""What we ask Envoy Gateway to change, and the names on which its proxies and we agree."""

from msgspec import Struct

from xds.model.address import Address
from xds.model.ref import Ref

OPT_IN_LABEL = "zonewise.dev/routing"
TOKEN_AUDIENCE = "zonewise"
# The cluster in a proxy's bootstrap through which it asks for endpoints: us, else Envoy Gateway.
SOURCE_CLUSTER = "zonewise_endpoint_source"


class Patching(Struct, frozen=True):
    """How the server writes patch policies."""

    server: Address  # where Envoy Gateway's proxies find us
    owner: str = ""  # the ClusterRole with which Kubernetes deletes the policies


class ClusterPatch(Struct, frozen=True):
    """One of Envoy Gateway's clusters, whose endpoints are to come from us."""

    name: str
    measures: bool  # it is to time its requests
    ejects: bool  # it is to get outlier detection, since Envoy Gateway gives it none


class PatchPolicy(Struct, frozen=True):
    """An EnvoyPatchPolicy: for the clusters of one Service, or with none for the whole Gateway."""

    gateway: Ref
    clusters: tuple[ClusterPatch, ...] = ()
    route_configurations: tuple[str, ...] = ()
