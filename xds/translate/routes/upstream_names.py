"""The names of routes' upstreams, which decide what shares a cluster.

HTTPRoutes, or GRPCRoutes, that mean the same backend, backups and settings give an upstream the
same name. A TCP, TLS or UDP route has upstreams of its own, whose names no edit changes.
"""

from hashlib import blake2b
from urllib.parse import quote

from msgspec.json import encode
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.policy import LocalityPolicySpec, RetrySpec
from xds.model.backend import BackendName
from xds.model.ref import Ref
from xds.translate.policies.locality import policies_on

SHARED_PREFIXES = {"HTTPRoute": "http", "GRPCRoute": "grpc"}
_NO_SETTINGS = LocalityPolicySpec(target_refs=())


def upstream_name(
    view: View, route: Ref, primary: BackendName, backups: object, backups_only: bool = False
) -> str:
    """`backups` stands for those that the rule gives the primary, and is None if it gives none."""
    prefix = SHARED_PREFIXES.get(route.kind)
    if prefix is None:
        # A backendRef can hold any text, but a `#` would mark a member of the cluster.
        name = f"{route.kind.lower()}/{route.path}/{primary}".replace("#", "%23")
        return f"{name}/backups" if backups_only else name
    name = f"{prefix}/{replace(primary, ref=_escaped(primary.ref))}"
    settings = view.derive(_cluster_policies, route)
    if backups is None and not settings and not backups_only:
        return name
    # Cryptographic, so that nobody can write a route whose backups take the place of another's.
    digest = blake2b(encode((backups, backups_only, settings)), digest_size=8)
    return f"{name}~{digest.hexdigest()}"


def primary_key(primary: Ref) -> str:
    """What `primary_key_in` finds in the names of a primary's shared upstreams."""
    return _escaped(primary).path


def primary_key_in(name: str) -> str:
    return "/".join(name.partition("~")[0].partition(":")[0].split("/")[-2:])


def _escaped(ref: Ref) -> Ref:
    """A backendRef can hold any text, and so the marks that divide a name."""
    namespace, name = (
        quote(text, safe="", errors="replace").replace("~", "%7E")
        for text in (ref.namespace, ref.name)
    )
    return Ref(ref.kind, namespace, name)


def _cluster_policies(view: View, route: Ref) -> tuple[LocalityPolicySpec, ...]:
    """What a route's own policies say, but for retries, which Envoy has on the route."""
    specs = (replace(p.spec, target_refs=(), retry=RetrySpec()) for p in policies_on(view, route))
    return tuple(spec for spec in specs if spec != _NO_SETTINGS)
