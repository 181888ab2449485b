"""Service ports as backends: their names, and the backups that their policies give them."""

import re

from xds.graph.view import View
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service, ServicePort, SlicePort
from xds.kube.policy import GROUP, BackupRef
from xds.model.backend import BackendName
from xds.model.ref import Ref
from xds.model.upstream import Backup, Upstream
from xds.translate.backends.describe import Unresolved, describe, resolve_backend
from xds.translate.backends.endpoints import find_port, get_service, port_called, slices_of
from xds.translate.backends.listed import backend_object
from xds.translate.grants import permitted
from xds.translate.policies.locality import policies_on

_SERVICE_PORT = re.compile(r"([^/:]+)/([^/:]+):(?:([0-9]{1,5})|([^/:]+))")


def service_upstream(view: View, name: str) -> Upstream | None:
    """What `namespace/name:port` stands for: that port, or a missing Service's backups."""
    match = _SERVICE_PORT.fullmatch(name)
    if match is None:
        return None
    namespace, service_name, number, port_name = match.groups()
    ref = Ref("Service", namespace, service_name)
    wanted = int(number) if number else port_name
    port = view.derive(port_called, ref, wanted)
    if port is not None:
        return Upstream(name, BackendName(ref, port))
    missing = BackendName(ref, wanted)
    if view.get(Service, namespace, service_name) or not own_backups(view, missing)[0]:
        return None
    return Upstream(name, missing)


def service_port_names(view: View) -> list[str]:
    """Every Service port once, as `namespace/name:port`."""
    return sorted({name for ref in service_refs(view) for name in view.derive(names_of_ports, ref)})


def backup_tiers(view: View, upstream: Upstream) -> tuple[tuple[tuple[Backup, ...], ...], str]:
    """An upstream's backups tier by tier, and the object that named them."""
    if upstream.backups is not None:
        return upstream.backups, str(upstream.owner)
    own, origin = view.derive(own_backups, upstream.primary)
    return ((own,) if own else ()), origin


def tiers_of(view: View, upstream: Upstream) -> list[list[BackendName]]:
    backups = [[backup.name for backup in tier] for tier in backup_tiers(view, upstream)[0]]
    # The owner takes the place of a primary at weight 0, and of a callout's several primaries.
    if backups and upstream.primary.ref == upstream.owner:
        return backups
    return [[upstream.primary], *backups]


def own_backups(view: View, primary: BackendName) -> tuple[tuple[Backup, ...], str]:
    """The one tier of backups that a policy gives a Service, and the name of that policy."""
    for policy in policies_on(view, primary.ref):
        refs = policy.spec.failover.backend_refs
        if refs is not None:
            found = ((resolve_backup(view, policy.ref, ref, primary), ref) for ref in refs)
            valid = (Backup(x, ref.weight) for x, ref in found if isinstance(x, BackendName))
            return tuple(valid), str(policy.ref)
    return (), ""


def resolve_backup(
    view: View, policy: Ref, backup: BackupRef, primary: BackendName
) -> BackendName | Unresolved:
    """The backend that a policy's backup names. With no port it takes the primary's port name."""
    target = Ref(backup.kind, backup.namespace or policy.namespace, backup.name)
    if not permitted(view, GROUP, policy, backup.group, target):
        return Unresolved("RefNotPermitted", f"no ReferenceGrant allows a reference to {target}")
    wanted: int | str | None = backup.port
    if wanted is None:
        service = get_service(view, primary.ref)
        port = find_port(service.spec.ports, primary.port, primary.protocol) if service else None
        wanted = port.name if port else primary.port
    found = resolve_backend(view, backup.group, target, wanted, primary.protocol)
    if isinstance(found, BackendName) and view.derive(_clash, primary, found):
        return Unresolved("UnsupportedProtocol", f"{target} has another appProtocol")
    return found


def _clash(view: View, primary: BackendName, backup: BackendName) -> bool:
    """Whether a backup speaks another protocol than its primary. A missing primary has none."""
    exists = backend_object(view, primary.ref) or get_service(view, primary.ref)
    return (
        bool(exists) and view.derive(describe, primary).http2 != view.derive(describe, backup).http2
    )


def service_refs(view: View) -> set[Ref]:
    refs = {service.ref for service in view.all(Service)}
    if not view.settings.live_cluster:
        for slice_ in view.all(EndpointSlice):
            if name := slice_.metadata.labels.get(SERVICE_NAME_LABEL):
                refs.add(Ref("Service", slice_.metadata.namespace, name))
    return refs


def names_of_ports(view: View, ref: Ref) -> frozenset[str]:
    service = view.get(Service, ref.namespace, ref.name)
    ports: list[ServicePort | SlicePort] = (
        [*service.spec.ports]
        if service
        else [p for s in slices_of(view, ref) for p in s.ports or ()]
    )
    return frozenset(f"{ref.path}:{p.port}" for p in ports if p.port and p.protocol == "TCP")
